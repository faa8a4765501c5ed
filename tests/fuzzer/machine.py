"""What this machine can run."""

from pathlib import Path


def runnable_cpus():
    """Values for --cpu."""
    features = Path("/proc/cpuinfo").read_text().split()
    levels = {"portable": "sse2", "avx2": "avx2", "avx512": "avx512vl"}
    return tuple(name for name, feature in levels.items() if feature in features)
