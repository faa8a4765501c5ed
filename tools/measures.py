"""How the tests and the benchmarks compare results and times."""

import statistics
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Feed = dict[str, Any]
Runner = Callable[[Feed], Any]


def relative_error(got: Any, want: Any) -> float:
    assert got.shape == want.shape, f"shape {got.shape}, expected {want.shape}"
    want = np.asarray(want, np.float64)
    return float(np.linalg.norm(np.asarray(got, np.float64) - want) / np.linalg.norm(want))


def speedup(ours: Sequence[float], theirs: Sequence[float]) -> float:
    """The median ratio of neighbouring rounds, which holds still while the machine's speed drifts."""
    return statistics.median(peer / own for own, peer in zip(ours, theirs, strict=False))
