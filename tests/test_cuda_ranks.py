"""Several ranks on the stand-ins for CUDA and NCCL."""

import numpy as np
import pytest

import test_collectives as dense
import test_ragged as ragged
import test_sharding as sharding
from ranks_testing import started_ranks

CHECKED = """
input x: f32[n]
check i < n: x[i] >= 0, "negative at {}", i
y = all_reduce(x)
output y
"""


def check_collectives(ranks):
    groups = [[2, 0, 1]]
    calls, runs = dense.CALLS[4:], [dense.feeds_of(groups, [shape]) for shape in ((3, 6), (0, 3), (6, 3))]
    dense.assert_plain(calls, groups, runs, ranks.run(dense.text_of(calls, groups), runs, target="cuda"))


def check_ragged(ranks):
    groups, random = [[0, 2], [3, 1]], np.random.default_rng(0)
    runs = [ragged.random_feeds(random, groups, updates) for updates in (0, 1, 3)]
    for feeds, results in zip(runs, ranks.run(ragged.text_of(groups), runs, target="cuda"), strict=True):
        for outputs, expected in zip(results, ragged.plain(groups, feeds), strict=True):
            np.testing.assert_array_equal(outputs[0], expected, strict=True)


def check_failures(ranks):
    ones = {"x": np.ones(3, "f4")}
    failed, worked = ranks.run(CHECKED, [[ones, {"x": np.float32([1, 1, -1])}], [ones, ones]], target="cuda")
    assert failed[0] == failed[1] and failed[0].startswith("rank 1") and failed[0].endswith("negative at 2")
    assert [outputs[0].tolist() for outputs in worked] == [[2, 2, 2]] * 2
    (failed,) = ranks.serve([ranks.compile(CHECKED, 2, target="cuda")] * 2, [[ones, ones]], device=[0, 9])
    assert failed[0] == failed[1] and failed[0].startswith("rank 1: there is no CUDA device 9")


def check_sharding(ranks):
    feeds = [{"ids": np.arange(n) * 7 % 101} for n in (5, 0)]
    sharding.check_sharded(ranks, sharding.TRANSFORMER, 2, feeds, target="cuda")


def test_device_tensors_cross_ranks(cuda, request, tmp_path):
    """One test, since starting the ranks takes longest."""
    if request.config.getoption("gpu"):
        pytest.skip("NCCL takes only one rank for each GPU")
    with started_ranks(tmp_path) as ranks:
        for check in (check_collectives, check_ragged, check_failures, check_sharding):
            check(ranks)
