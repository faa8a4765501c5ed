"""Runs one fuzzer for an amount of processor time, which means the same on a busy machine."""

import hashlib
import os
import random
import re
import resource
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from conftest import BUILD
from readers.seeds import SEEDS

LONGEST_FILE = 1 << 15
ROUND_FILES, ROUND_SECONDS = 40, 30
# The sanitizers make a compile many times slower, so the plain command judges one that seems to hang.
SUSPECT_SECONDS, SLOWEST_SECONDS = 20, 20
OPTIONS = [
    f"-max_len={LONGEST_FILE}",
    f"-timeout={SUSPECT_SECONDS}",
    "-report_slow_units=999",
    "-rss_limit_mb=4096",
]
ENVIRONMENT = {"ASAN_OPTIONS": "allocator_may_return_null=1:malloc_context_size=2"}


@dataclass
class Outcome:
    runs: int = 0
    faults: int = 0


def seconds_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def sow(reader, corpus, most):
    files = [file for file in SEEDS[reader](most) if len(file) <= LONGEST_FILE]
    corpus.mkdir(parents=True)
    for file in files:
        (corpus / hashlib.sha1(file).hexdigest()).write_bytes(file)


def run_round(program, corpus, files, seconds, seed):
    """Returns how the fuzzer ended and what it printed. What it finds new joins the corpus."""
    with tempfile.TemporaryDirectory(dir=corpus.parent) as folder:
        for file in files:
            os.link(file, Path(folder, file.name))
        command = [
            "prlimit",
            f"--cpu={seconds}:",
            program,
            folder,
            f"-artifact_prefix={corpus}-",
            f"-seed={seed}",
            *OPTIONS,
        ]
        process = subprocess.run(command, stderr=subprocess.PIPE, env=os.environ | ENVIRONMENT)
        for file in Path(folder).iterdir():
            file.replace(corpus / file.name)
    return process.returncode, process.stderr.decode(errors="replace")


def dismiss_if_only_slow(corpus, log):
    slow = re.search(r"written to (.*-timeout-(\w+))", log)
    plain = ["prlimit", f"--cpu={SLOWEST_SECONDS}", BUILD / "pliant", "compile", "--emit", "source"]
    if not slow or subprocess.run([*plain, slow[1]], capture_output=True).returncode not in (0, 1):
        return False
    Path(slow[1]).unlink()
    (corpus / slow[2]).unlink(missing_ok=True)
    return True


def campaign(program, corpus, seconds):
    """Each round takes a few files, so that it starts quickly, and a fault ends only that round."""
    outcome, end = Outcome(), seconds_of_children() + seconds
    draws = random.Random(0)
    while (left := end - seconds_of_children()) > 0:
        files = sorted(corpus.iterdir())
        files = draws.sample(files, min(ROUND_FILES, len(files)))
        status, log = run_round(
            program, corpus, files, min(ROUND_SECONDS, int(left) + 1), draws.getrandbits(31)
        )
        outcome.runs += max(map(int, re.findall(r"^#(\d+)\t", log, re.MULTILINE)), default=0)
        if status != -signal.SIGXCPU and not dismiss_if_only_slow(corpus, log):
            outcome.faults += 1
            print(*re.findall(r"(?:SUMMARY|Test unit written).*", log) or [log], sep="\n", flush=True)
    return outcome
