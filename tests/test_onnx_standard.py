"""The node tests of the onnx package, and the backend that runs them."""

import random

import numpy as np
import onnx
import pytest

import onnx_coverage
import onnx_ops
import pliant
from onnx_testing import parse
from pliant import onnx_backend

SLICE = 100


def test_a_slice():
    names = onnx_coverage.outcomes(random.Random(0).sample(onnx_coverage.all_cases(), SLICE))
    assert len(names[onnx_coverage.PASSED]) >= 0.9 * SLICE


@pytest.mark.full
def test_the_coverage_page_is_true():
    assert onnx_coverage.PAGE.read_text() == onnx_coverage.page(), "run tools/onnx_coverage.py"


def test_the_documented_ops_are_those_of_the_tables():
    assert onnx_ops.PAGE.read_text().endswith(onnx_ops.section()), "run tools/onnx_ops.py"


def test_the_backend_compiles_for_an_axis_that_the_compiler_refuses():
    model = parse(18, "(float[2,3] x, int64[1] axes) => (y) { y = ReduceSum(x, axes) }")
    with pytest.raises(pliant.CompileError, match="'axes' has to be constant"):
        pliant.compile(model)
    prepared, x = onnx_backend.prepare(model), np.ones((2, 3), "f4")
    assert prepared.run([x, np.array([0])])["y"].tolist() == [[2, 2, 2]]
    assert prepared.run({"x": x, "axes": np.array([1])})[0].tolist() == [[3], [3]]


def test_the_backend_runs_a_node_and_overrides_an_initializer():
    assert onnx_backend.run_node(onnx.helper.make_node("Neg", ["x"], ["y"]), [np.arange(2)])[0].tolist() == [
        0,
        -1,
    ]
    prepared = onnx_backend.prepare(parse(18, "(float x, float w) => (y) <float w = {2}> { y = Mul(x, w) }"))
    assert prepared.run([np.float32(3)])[0] == 6
    assert prepared.run({"x": np.float32(3), "w": np.float32(5)})[0] == 15
    assert not onnx_backend.supports_device("CUDA")
