"""Runs each test that takes a `target` for the CPU and for CUDA.

CUDA is the stand-in of tests/cuda, unless --gpu asks for the real one. On the stand-in only a fixed sample of
a test's CUDA cases is quick, and the rest are `full`.
"""

import ctypes
import os
import re
import sysconfig
import zlib
from pathlib import Path

import pytest

QUICK_ONE_IN = 24
WHEELS = Path(sysconfig.get_path("purelib"), "nvidia")
REAL_NVRTC = WHEELS / "cu13" / "lib" / "libnvrtc.so.13"


def add_options(parser):
    parser.addoption("--gpu", action="store_true", help="run only the CUDA tests, on a GPU")
    parser.addoption("--gpu-one-in", type=int, default=1, metavar="N", help="a sample of those with a target")


def is_irrelevant(config, path):
    """A machine with a GPU need not have the packages that the other tests import."""
    if not config.getoption("gpu") or not path.match("test_*.py"):
        return False
    return not re.search(r"def test_\w+\([^)]*\b(target|cuda|gpu)\b", path.read_text())


def is_sampled(item, one_in):
    return zlib.crc32(item.name.encode()) % one_in == 0


def select(config, items):
    on_gpu, kept, dropped = config.getoption("gpu"), [], []
    for item in items:
        is_case = hasattr(item, "callspec") and item.callspec.params.get("target") == "cuda"
        if on_gpu:
            wanted = (
                is_sampled(item, config.getoption("gpu_one_in")) if is_case else "cuda" in item.fixturenames
            )
        else:
            wanted = "gpu" not in item.fixturenames
            if is_case and not is_sampled(item, QUICK_ONE_IN):
                item.add_marker(pytest.mark.full)
        (kept if wanted else dropped).append(item)
    config.hook.pytest_deselected(items=dropped)
    items[:] = kept


def use_stand_in(folder, monkeypatch):
    """For this process, where PyTorch may have loaded the real libraries, and for those that it starts."""
    ctypes.CDLL(folder / "libcuda.so.1")
    monkeypatch.setenv("PLIANT_NVRTC", str(folder / "libnvrtc.so.13"))
    monkeypatch.setenv("PLIANT_CUBLASLT", str(folder / "libcublasLt.so.13"))
    monkeypatch.setenv("PLIANT_CUDNN", str(folder / "libcudnn.so.9"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder), prepend=os.pathsep)


def use_wheels(monkeypatch):
    """A GPU's machine may have cuBLASLt and cuDNN only as wheels, where the command does not look."""
    for variable, name in ("PLIANT_CUBLASLT", "libcublasLt.so.1?"), ("PLIANT_CUDNN", "libcudnn.so.9"):
        for path in WHEELS.glob(f"*/lib/{name}"):
            monkeypatch.setenv(variable, os.getenv(variable, str(path)))
