"""PyTorch's own samples of its ops. Pliant may refuse an op, but is never wrong."""

import collections
import random

import pytest

import opinfo

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("name", random.Random(0).sample(sorted(opinfo.OPS), 12))
def test_a_slice_of_the_ops(name):
    verdict = opinfo.judge(name, 2)
    assert verdict.kind != "wrong", verdict.detail
    assert verdict.kind != "refused" or "ops that are not supported" in verdict.detail


@pytest.mark.full
def test_most_ops_match_and_the_rest_are_refused():
    verdicts = dict(opinfo.judge_all(list(opinfo.OPS), 3))
    assert {name: verdict.detail for name, verdict in verdicts.items() if verdict.kind == "wrong"} == {}
    counts = collections.Counter(verdict.kind for verdict in verdicts.values())
    assert counts["matches"] >= 0.8 * (counts["matches"] + counts["refused"]) > 400
