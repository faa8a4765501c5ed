"""Runs one fuzzer for an amount of processor time, which means the same on a busy machine."""

import hashlib
import os
import random
import re
import resource
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from conftest import BUILD
from readers.seeds import SEEDS

LONGEST_FILE = 1 << 15
ROUND_FILES, ROUND_SECONDS = 60, 30
# The sanitizers make a compile some thirty times slower, so the plain command judges one that seems to hang.
SUSPECT_SECONDS, SLOWEST_SECONDS = 10, 20
ENVIRONMENT = {"ASAN_OPTIONS": "allocator_may_return_null=1:malloc_context_size=2"}


@dataclass
class Outcome:
    runs: int = 0
    faults: list[str] = field(default_factory=list)


def seconds_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def sow(reader, corpus, most):
    files = [file for file in SEEDS[reader](most) if len(file) <= LONGEST_FILE]
    corpus.mkdir(parents=True)
    for file in files:
        (corpus / hashlib.sha1(file).hexdigest()).write_bytes(file)


def run_round(program, corpus, files, options):
    """Returns what the fuzzer printed. What it finds new joins the corpus."""
    with tempfile.TemporaryDirectory(dir=corpus.parent) as folder:
        for file in files:
            os.link(file, Path(folder, file.name))
        options = {"max_len": LONGEST_FILE, "timeout": SUSPECT_SECONDS, "rss_limit_mb": 4096, **options}
        options |= {"artifact_prefix": f"{corpus}-", "print_final_stats": 1}
        command = [program, folder, *(f"-{name}={value}" for name, value in options.items())]
        process = subprocess.run(command, stderr=subprocess.PIPE, env=os.environ | ENVIRONMENT)
        for file in Path(folder).iterdir():
            file.replace(corpus / file.name)
    return process.returncode, process.stderr.decode(errors="replace")


def is_false_alarm(log):
    slow = re.search(r"written to (.*-timeout-\w+)", log)
    limit = ["prlimit", f"--cpu={SLOWEST_SECONDS}", BUILD / "pliant", "compile", "--emit", "source"]
    return slow and subprocess.run([*limit, slow[1]], capture_output=True).returncode in (0, 1)


def campaign(program, corpus, seconds, numbers=random):
    """Each round takes a few files, so that it starts quickly, and a fault ends only that round."""
    outcome, end = Outcome(), seconds_of_children() + seconds
    while (left := end - seconds_of_children()) > 0:
        files = sorted(corpus.iterdir())
        files = numbers.sample(files, min(ROUND_FILES, len(files)))
        options = {"max_total_time": min(ROUND_SECONDS, int(left) + 1), "seed": numbers.randrange(1, 2**31)}
        status, log = run_round(program, corpus, files, options)
        outcome.runs += sum(map(int, re.findall(r"number_of_executed_units: (\d+)", log)))
        if status and not is_false_alarm(log):
            outcome.faults.append(
                "\n".join(re.findall(r"(?:SUMMARY|Test unit written).*", log)) or log[-2000:]
            )
            print(outcome.faults[-1], flush=True)
    return outcome
