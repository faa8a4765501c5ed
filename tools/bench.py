"""Times Pliant beside its peers on streams of requests whose shapes change on every call.

Each contender serves from a process of its own, and they take turns. A share of a ceiling counts the work
as the model is written, so it passes 100% where Pliant does less: no padding, Winograd, 16-bit weights.
All is fp32, but for the sections `bf16` and `quantized`.
"""

import argparse
import itertools
import multiprocessing
import os
import re
import statistics
import tempfile
import time
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

import startup
from contenders import CONTENDERS, Settings
from measures import Feed, Runner, relative_error, speedup
from reference import CHECKED_REQUESTS, Ceilings, compute_reference
from streams import SECTIONS, STREAMS

STARTUP = {"compile": startup.time_compiles, "load": startup.time_loads}
USUAL_PEERS = ["ort", "openvino", "eager", "inductor"]
PAUSE_SECONDS = 0.25  # for one contender's threads to stop spinning before the next one starts
WARMING_SECONDS = 0.03  # for its own to wake, and be spread over the cores
SHORTEST_TURN_SECONDS = 0.05  # a short stream is repeated
LONGEST_TURN_SECONDS = 3  # a contender that takes longer has only one turn
PROCESSES = multiprocessing.get_context("forkserver")


def memory_megabytes(kind: str) -> float:
    return int(re.findall(rf"{kind}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1e3


class Server:
    """What a contender's process holds."""

    run: Runner
    feeds: list[Feed]
    memory_before: float

    @classmethod
    def start(cls, contender: str, name: str, file: Path | None, settings: Settings) -> list[Any]:
        cls.feeds = STREAMS[name].requests()
        cls.memory_before = memory_megabytes("VmRSS")
        cls.run = CONTENDERS[contender].load(file, STREAMS[name], settings)
        outputs = [np.asarray(cls.run(feed)).copy() for feed in cls.feeds[:CHECKED_REQUESTS]]
        for feed in cls.feeds[CHECKED_REQUESTS:]:
            cls.run(feed)
        return outputs

    @classmethod
    def take_turn(cls) -> tuple[float, float]:
        """The seconds that all the requests take, and the peak of memory so far."""
        run, start = cls.run, time.perf_counter()
        for feed in itertools.cycle(reversed(cls.feeds)):
            run(feed)
            if time.perf_counter() - start > WARMING_SECONDS:
                break
        passes, start = 0, time.perf_counter()
        while (seconds := time.perf_counter() - start) < SHORTEST_TURN_SECONDS:
            for feed in cls.feeds:
                run(feed)
            passes += 1
        return seconds / passes, memory_megabytes("VmHWM") - cls.memory_before


def prepare(contender: str, name: str, settings: Settings) -> Path | None:
    return CONTENDERS[contender].prepare(STREAMS[name].workload, settings)


def new_process() -> Executor:
    return ProcessPoolExecutor(1, PROCESSES)


def run_apart(function: Any, *arguments: Any) -> Any:
    with new_process() as process:
        return process.submit(function, *arguments).result()


@dataclass
class Entrant:
    title: str
    process: Executor
    error: float
    seconds: list[float] = field(default_factory=list)  # for all the requests, in each round
    megabytes: float = 0


def take_turns(entrants: list[Entrant], rounds: int) -> None:
    for turn in range(rounds):
        for entrant in entrants[:: -1 if turn % 2 else 1]:
            if entrant.seconds and entrant.seconds[0] > LONGEST_TURN_SECONDS:
                continue
            time.sleep(PAUSE_SECONDS)
            seconds, entrant.megabytes = entrant.process.submit(Server.take_turn).result()
            entrant.seconds.append(seconds)


def time_stream(name: str, peers: list[str], rounds: int, settings: Settings) -> float | None:
    """Prints the stream's table. Returns Pliant's ratio to the fastest peer that gets the right answer."""
    stream = STREAMS[name]
    if stream.precision != "fp32":
        settings = replace(settings, precision=stream.precision)
    print(f"\n{name}" + (f" ({stream.workload.note})" if stream.workload.note else ""), flush=True)
    reference = run_apart(compute_reference, name)
    entrants = {}
    with ExitStack() as processes:
        for contender in ("pliant", *(stream.peers or peers)):
            title, process = CONTENDERS[contender].title, processes.enter_context(new_process())
            try:
                file = run_apart(prepare, contender, name, settings)
                outputs = process.submit(Server.start, contender, name, file, settings).result()
                error = max(map(relative_error, outputs, reference.outputs))
                entrants[contender] = Entrant(title, process, error)
            except Exception as failure:
                print(f"  {title:14} does not take it: {' '.join(str(failure).split())[:160]}")
        take_turns(list(entrants.values()), rounds)

    ours = entrants.get("pliant")
    if not ours:
        return None
    ratios = {}
    for entrant in entrants.values():
        seconds, ratio = (
            statistics.median(entrant.seconds) / stream.length,
            speedup(ours.seconds, entrant.seconds),
        )
        cells = (
            f"{1e3 * seconds:10.4g} ms{ratio:8.2f}x   error {entrant.error:7.1e}{entrant.megabytes:7.0f} MB"
        )
        print(f"  {entrant.title:14}{cells}{'' if entrant.error < stream.tolerance else '   inaccurate'}")
        if entrant is not ours and entrant.error < stream.tolerance:
            ratios[entrant.title] = ratio
    if not ratios:
        return None
    fastest = min(ratios, key=ratios.__getitem__)
    share = Ceilings(settings).describe(reference, statistics.median(ours.seconds) / stream.length)
    print(f"  {ratios[fastest]:.2f}x the fastest peer, {fastest}; {share}", flush=True)
    return ratios[fastest]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    names, peers = [*SECTIONS, *STARTUP, *STREAMS], list(CONTENDERS)[1:]
    parser.add_argument(
        "names",
        nargs="*",
        default=["main", "published", "bf16", "quantized", *STARTUP],
        help=", ".join(names),
    )
    parser.add_argument("--peers", nargs="+", choices=peers, default=USUAL_PEERS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--cpu", default="native", help="Pliant's instruction set; peers keep their best")
    parser.add_argument("--crossed", action="store_true", help="compile with --precision crossed")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(names):
        parser.error(f"no such benchmark: {', '.join(unknown)}; choose from {', '.join(names)}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    os.environ["TORCHINDUCTOR_VEC_ISA_OK"] = "1"  # or each load spends seconds on trying instruction sets
    os.environ |= {"HF_HUB_DISABLE_PROGRESS_BARS": "1", "TRANSFORMERS_VERBOSITY": "error"}
    PROCESSES.set_forkserver_preload(["reference", "transformers.modeling_utils"])
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(
            arguments.threads, arguments.cpu, Path(folder), "crossed" if arguments.crossed else "fp32"
        )
        for chosen in arguments.names:
            if chosen in STARTUP:
                print()
                STARTUP[chosen]()
                continue
            names = list(SECTIONS.get(chosen, [chosen]))
            results = [time_stream(name, arguments.peers, arguments.rounds, settings) for name in names]
            ratios = [ratio for ratio in results if ratio]
            if len(ratios) > 1:
                mean, count = statistics.geometric_mean(ratios), f"{len(ratios)} of {len(names)} streams"
                print(f"\n{chosen}, {count}: geometric mean {mean:.2f}x, least {min(ratios):.2f}x")


if __name__ == "__main__":
    main()
