"""Large graphs compile in proportion to their size, and compute the right thing."""

import numpy as np
import onnxruntime
import pytest

import pliant
import scale
from onnx_testing import assert_same

# Each of these nodes puts hard questions to the prover.
NODES = dict.fromkeys(scale.SHAPES, 600) | {
    "broadcasts": 20,
    "data_sizes": 100,
    "ragged_concat": 200,
}


def source_length(shape, nodes):
    return len(pliant.compile(scale.build(shape, nodes), emit="source"))


@pytest.mark.parametrize("shape", scale.SHAPES)
def test_source_grows_linearly(shape):
    assert source_length(shape, NODES[shape]) < 3 * source_length(shape, NODES[shape] // 2)


@pytest.mark.full
@pytest.mark.parametrize("shape", ["chain", "diamonds", "inputs", "shifts", "slices", "wide_sum"])
def test_a_hundred_thousand_nodes(shape):
    assert source_length(shape, 100_000) < 12 * source_length(shape, 10_000)


@pytest.mark.parametrize(
    ("shape", "nodes"),
    [
        ("data_sizes", 36),
        pytest.param("ragged_concat", 70, marks=pytest.mark.full),
        ("broadcasts", 8),
        ("views", 12),
        ("layers", 240),
    ],
)
def test_named_sizes_and_long_plans_compute_what_they_should(shape, nodes):
    model, numbers = scale.build(shape, nodes), np.random.default_rng(0)
    compiled = pliant.compile(model)
    choices = {"broadcasts": [1, 1, 3], "data_sizes": [50]}.get(shape, [2, 3, 5])
    feed = {
        port.name: numbers.uniform(
            0, 60, [size if isinstance(size, int) else numbers.choice(choices) for size in port.shape]
        ).astype("f4")
        for port in compiled.inputs
    }
    (expected,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)
    assert expected.size
    assert_same(compiled.run(feed)[0], expected)
