"""Compiles random graphs, and compares them with the interpreter and with ONNX Runtime."""

import argparse
import shutil
import sys
from pathlib import Path

import numpy as np

from conftest import BUILD  # first, since it puts the build's package on the path

# isort: split
from fuzzer.checks import Setup
from fuzzer.fuzz import fuzz
from fuzzer.machine import runnable_cpus


def seeds(text):
    first, _, end = text.partition("..")
    return range(int(first), int(end or int(first) + 1))


def main():
    parser = argparse.ArgumentParser(prog="python -m fuzzer", description=__doc__)
    parser.add_argument("seeds", type=seeds, nargs="+", help="a seed, or FIRST..END")
    parser.add_argument(
        "--option", action="append", default=[], metavar="NAME=VALUE", help="such as target=cuda"
    )
    parser.add_argument("--cc", action="append", help="a C compiler; by default gcc and clang")
    parser.add_argument("--sanitized", type=Path, metavar="COMMAND", help="a pliant built with sanitizers")
    parser.add_argument("--tolerance", type=float, default=0, help="the least, for a lower precision")
    parser.add_argument("--no-build", action="store_true", help="only interpret, before and after the passes")
    parser.add_argument("--no-shrink", action="store_true")
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="for the models and inputs that fail")
    arguments = parser.parse_args()

    options = dict(option.split("=", 1) for option in arguments.option)
    compilers = tuple(arguments.cc or filter(shutil.which, ["gcc", "clang"]))
    cpus = runnable_cpus() if options.get("target", "cpu") == "cpu" else ()
    setup = Setup(BUILD / "interpret", arguments.sanitized, compilers, cpus, options, arguments.tolerance)
    count = failures = 0
    for seed in (seed for some in arguments.seeds for seed in some):
        count += 1
        if failure := fuzz(seed, setup, not arguments.no_shrink, not arguments.no_build):
            case, report = failure
            failures += 1
            print(report, flush=True)
            if arguments.save:
                arguments.save.mkdir(exist_ok=True)
                (arguments.save / f"{seed}.onnx").write_bytes(case.model().SerializeToString())
                np.savez(arguments.save / f"{seed}.npz", **case.feeds()[0])
        if count % 100 == 0:
            print(f"{failures} of {count} graphs failed so far", file=sys.stderr)
    print(f"{failures} of {count} graphs failed")
    return failures > 0


sys.exit(main())
