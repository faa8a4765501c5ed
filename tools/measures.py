"""How the tests and the benchmarks compare results and times."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

Feed = dict[str, Any]
Runner = Callable[[Feed], Any]
# Long enough for one contender's threads to stop spinning before the next one starts.
PAUSE_SECONDS = 0.25


def relative_error(got: Any, want: Any) -> float:
    assert got.shape == want.shape, f"shape {got.shape}, expected {want.shape}"
    want = np.asarray(want, np.float64)
    return float(np.linalg.norm(np.asarray(got, np.float64) - want) / np.linalg.norm(want))


def time_in_turns(
    runners: Mapping[str, Runner], feeds: Sequence[Feed], rounds: int
) -> dict[str, list[float]]:
    """Each runner's seconds per request, in each round. A first round warms them up and is dropped."""
    seconds: dict[str, list[float]] = {name: [] for name in runners}
    for turn in range(rounds + 1):
        for name in list(runners)[:: -1 if turn % 2 else 1]:
            time.sleep(PAUSE_SECONDS)
            run = runners[name]
            run(feeds[-1])
            start = time.perf_counter()
            for feed in feeds:
                run(feed)
            seconds[name].append((time.perf_counter() - start) / len(feeds))
    return {name: times[1:] for name, times in seconds.items()}


def speedup(ours: Sequence[float], theirs: Sequence[float]) -> float:
    """The median ratio of neighbouring rounds, which holds still while the machine's speed drifts."""
    return statistics.median(peer / own for own, peer in zip(ours, theirs, strict=True))
