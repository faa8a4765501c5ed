"""Helpers for tests that build ONNX models."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime


def parse(opset, graph):
    """A model from a graph in ONNX's text syntax: "(inputs) => (outputs) <initializers> { nodes }"."""
    opsets = f'["" : {opset}, "com.microsoft" : 1]' if "com.microsoft" in graph else f'["" : {opset}]'
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: {opsets}> case {graph}")


def frozen(model, feed):
    """A copy of the model in which the inputs in `feed` are constants."""
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    del copy.graph.input[:]
    copy.graph.input.extend(port for port in model.graph.input if port.name not in feed)
    copy.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in feed.items())
    return copy


def session_of(model):
    """ONNX Runtime, as plain as it gets."""
    onnxruntime.set_default_logger_severity(4)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def assert_same(actual, expected, rtol=1e-4, atol=1e-4):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if actual.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
        return
    # Narrow floats are rounded at different steps by different implementations.
    rounding = {"float16": 2**-9, "bfloat16": 2**-6}.get(actual.dtype.name, 0)
    np.testing.assert_allclose(actual.astype("f8"), expected.astype("f8"), rtol + rounding, atol + rounding)


def assert_all_same(actual, expected):
    for one, wanted in zip(actual, expected, strict=True):
        assert_same(one, wanted)
