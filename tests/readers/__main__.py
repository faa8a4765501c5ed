"""Fuzzes the readers of files, with the programs that `make fuzz` builds."""

import argparse
import sys

from conftest import BUILD  # first, since it puts the build's package on the path

# isort: split
from readers.campaign import campaign, sow
from readers.seeds import SEEDS


def main():
    parser = argparse.ArgumentParser(prog="python -m readers", description=__doc__)
    parser.add_argument("readers", nargs="*", metavar="READER", default=list(SEEDS), help=", ".join(SEEDS))
    parser.add_argument("--seconds", type=int, default=600, help="of processor time, for each reader")
    parser.add_argument("--seeds", type=int, default=250, help="the most from each source")
    arguments = parser.parse_args()
    failed = False
    for reader in arguments.readers:
        corpus = BUILD / f"fuzz/corpus-{arguments.seeds}" / reader
        if not corpus.exists():
            sow(reader, corpus, arguments.seeds)
        outcome = campaign(BUILD / f"fuzz/tests/readers/fuzz_{reader}", corpus, arguments.seconds)
        print(f"{reader}: at least {outcome.runs} runs, {outcome.faults} faults", flush=True)
        failed |= bool(outcome.faults) or not outcome.runs
    sys.exit(failed)


main()
