"""The node tests of the onnx package. Each gives the right answer or a refusal of a known kind."""

import functools
import random
import re
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

import onnx_ops
import pliant
from onnx_testing import assert_same, frozen

SLICE = 100
PARTS = 20
KNOWN_LIMITS = re.compile(
    "ops that are not supported|tensors are not supported|only tensors are supported"
    "|training is not supported|has to be constant"
)
# This one divides by the part of a window that hangs over the padding too. ONNX Runtime does not.
DISPUTED = {"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"}


@functools.cache
def all_cases():
    with warnings.catch_warnings(action="ignore"):
        return sorted(
            (case for case in collect_testcases() if case.name not in DISPUTED), key=lambda c: c.name
        )


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def compile_for(model, feed):
    """Where an input decides an axis or a rank, compiles for the values of the integer inputs."""
    try:
        return pliant.compile(model), feed
    except pliant.Error as error:
        if not re.search("has to be constant|the rank depends on", str(error)):
            raise
    fixed = {name: np.asarray(x) for name, x in feed.items() if x.dtype.kind in "bi" or not x.shape}
    return pliant.compile(frozen(model, fixed)), {name: feed[name] for name in feed.keys() - fixed}


def passes(case):
    """False if the model is refused."""
    for inputs, outputs in case.data_sets:
        feed = {port.name: as_array(x) for port, x in zip(case.model.graph.input, inputs, strict=True)}
        try:
            compiled, feed = compile_for(case.model, feed)
        except pliant.Error as error:
            if KNOWN_LIMITS.search(str(error)):
                return False
            raise
        for actual, expected in zip(compiled.run(feed), outputs, strict=True):
            assert_same(actual, as_array(expected), case.rtol, max(case.atol, 1e-5))
    return True


def share_passed(cases):
    passed = 0
    for case in cases:
        try:
            passed += passes(case)
        except Exception as error:
            error.add_note(f"in {case.name}")
            raise
    return passed / len(cases)


def test_a_slice():
    assert share_passed(random.Random(0).sample(all_cases(), SLICE)) >= 0.6


@pytest.mark.full
@pytest.mark.parametrize("part", range(PARTS))
def test_all(part):
    assert share_passed(all_cases()[part::PARTS]) >= 0.6


def test_the_documented_ops_are_those_of_the_tables():
    assert onnx_ops.PAGE.read_text().endswith(onnx_ops.section()), "run tools/onnx_ops.py"
