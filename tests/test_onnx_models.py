"""Detection, speech and quantised models with their real weights, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest

import onnx_models
import pliant
import zoo
from measures import relative_error

pytestmark = [pytest.mark.full, pytest.mark.filterwarnings("ignore")]


@pytest.mark.parametrize("name", [name for name in onnx_models.FEEDS if name != "kokoro"])
def test_matches_onnx_runtime(name):
    model, oracle = pliant.compile(zoo.onnx_file(name)), onnx_models.oracle_for(name)
    for feed in onnx_models.FEEDS[name]():
        for actual, expected in zip(model.run(feed), oracle.run(None, feed), strict=True):
            assert relative_error(actual, expected) < 1e-4


def test_kokoro_on_both_sides_of_its_phases():
    """It takes the phases of bins that hold only rounding error, which are as good as random numbers."""
    source = onnx.load(zoo.onnx_file("kokoro"))
    graph = source.graph
    spectrum = next(node.output[0] for node in graph.node if node.op_type == "STFT")
    polar = "/decoder/decoder/generator/Concat_3_output_0"
    for node in graph.node:
        node.input[:] = ["given" if name == polar else name for name in node.input]
    graph.input.append(onnx.helper.make_tensor_value_info("given", onnx.TensorProto.FLOAT, [1, 22, "frames"]))
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in (spectrum, polar))
    model = pliant.compile(source)

    whole = onnx.load(zoo.onnx_file("kokoro"))
    whole.graph.output.extend(graph.output[1:])
    oracle = onnxruntime.InferenceSession(whole.SerializeToString())
    for feed in onnx_models.FEEDS["kokoro"]():
        expected = oracle.run(None, feed)
        actual = model.run(feed | {"given": expected[2]})
        assert relative_error(actual[0], expected[0]) < 1e-4
        # The source is a sine of thousands of radians, which magnifies the last bits of the pitch.
        assert relative_error(actual[1], expected[1]) < 3e-2
        assert np.isfinite(actual[2]).all()


def test_quantised_minilm():
    source = zoo.onnx_file("minilm-quantized")
    model = pliant.compile(source)
    feed = zoo.request(model, 2, 9, np.random.default_rng(0), padded=True)
    expected = onnxruntime.InferenceSession(source).run(None, feed)[0]
    # A last bit before a quantisation can be a whole step after it.
    assert relative_error(model.run(feed)[0], expected) < 0.02
