"""Helpers for tests that are written in the text form."""

import re

import numpy as np

import pliant
from conftest import BUILD
from fuzzer.engines import interpret

DTYPES = {"f32": "f4", "i64": "i8", "bool": "?"}


def emitted(stage, text, **options):
    return pliant.compile(text.encode(), emit=stage, **options)


def random_feed(text, size):
    """Inputs for the text, in which every free dimension has this size."""
    numbers = np.random.default_rng(size)
    return {
        name: numbers.uniform(
            0 if dtype == "i64" else -1, 1, [int(n) if n.isdigit() else size for n in sizes]
        ).astype(DTYPES[dtype])
        for name, dtype, shape in re.findall(r"input (\w+): (\w+)\[(.*?)\]", text)
        for sizes in [re.findall(r"\w+", shape)]
    }


def optimized(text, sizes=(0, 5)):
    """The definitions that the passes leave, which must compute what the text does."""
    feeds = [random_feed(text, size) for size in sizes]
    before, after = (
        interpret(BUILD / "interpret", text, stage, feeds)[1] for stage in ("imported", "optimized")
    )
    for expected, actual in zip(before, after, strict=True):
        assert not isinstance(expected, str) and not isinstance(actual, str), (expected, actual)
        for want, got in zip(expected, actual, strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)
    lines = emitted("graph", text).splitlines()
    return [line.split("  #")[0] for line in lines if re.match(r"(stored )?t\d+\b", line)]


def kernels(text, **options):
    """The name and the loops of each kernel."""
    return re.findall(
        r"^kernel (\w+):\n(.*?)\n\n", emitted("loops", text, **options), re.DOTALL | re.MULTILINE
    )
