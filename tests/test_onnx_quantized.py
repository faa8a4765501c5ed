"""The small types against ml_dtypes, and quantised graphs against ONNX Runtime."""

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization

import pliant
from measures import relative_error
from onnx_testing import assert_same, frozen, parse

SMALL_FLOATS = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float4_e2m1fn"]


def cast_model(dtype):
    number = onnx.helper.np_dtype_to_tensor_dtype(dtype)
    name = onnx.TensorProto.DataType.Name(number).lower()
    nodes = f"y = Cast<to = 1>(codes)  z = Cast<to = {number}, saturate = 0>(x)"
    return parse(25, f"({name}[n] codes, float[m] x) => (y, z) {{ {nodes} }}")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", [*SMALL_FLOATS, "int4", "uint4", "int2", "uint2"])
def test_every_code_and_every_tie_run_and_folded(name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    bits = (ml_dtypes.finfo if "float" in name else ml_dtypes.iinfo)(dtype).bits
    codes = np.arange(2**bits, dtype=np.uint8).view(dtype)
    values = np.unique(codes.astype("f4"))
    ties = (values[1:] + values[:-1]) / 2
    x = np.concatenate([values, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
    feed = {"codes": codes, "x": np.concatenate([x, 4 * values]) if "float" in name else x}
    model = cast_model(dtype)
    for y, z in (pliant.compile(model).run(feed), pliant.compile(frozen(model, feed)).run({})):
        assert z.dtype == dtype
        np.testing.assert_array_equal(y, codes.astype("f4"))
        np.testing.assert_array_equal(z.astype("f4"), feed["x"].astype(dtype).astype("f4"))


def test_the_command_takes_and_gives_small_types(command, tmp_path):
    onnx.save(cast_model(np.dtype(ml_dtypes.int4)), tmp_path / "model.onnx")
    np.save(tmp_path / "codes.npy", np.array([-8, -1, 7], ml_dtypes.int4))
    np.save(tmp_path / "x.npy", np.array([-3, 5], "f4"))
    command("run", "model.onnx", "codes=codes.npy", "x=x.npy", cwd=tmp_path)
    assert np.load(tmp_path / "y.npy").tolist() == [-8, -1, 7]
    assert np.load(tmp_path / "z.npy").view(ml_dtypes.int4).tolist() == [-3, 5]


@pytest.mark.parametrize(("bits", "zeros"), [(4, None), (4, "u1"), (4, "f4"), (8, "u1"), (2, None)])
def test_matmul_n_bits(bits, zeros):
    random, (depth, width, blocks) = np.random.default_rng(0), (70, 5, 3)
    weights = {
        "b": random.integers(256, size=(width, blocks, 4 * bits), dtype="u1"),
        "scales": random.random(width * blocks, "f4"),
    }
    if zeros:
        count = blocks if zeros == "f4" else -(-blocks * bits // 8)
        weights["zeros"] = random.integers(256, size=width * count).astype(zeros)
    attributes = f"K = {depth}, N = {width}, bits = {bits}, block_size = 32"
    node = f"y = com.microsoft.MatMulNBits<{attributes}>(a, {', '.join(weights)})"
    model = frozen(parse(21, f"(float[2,n,{depth}] a) => (y) {{ {node} }}"), weights)
    feed = {"a": random.standard_normal((2, 3, depth), "f4")}
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)[0]
    assert relative_error(pliant.compile(model).run(feed)[0], expected) < 1e-5


def test_four_bit_weights_stay_packed(tmp_path):
    weights = {"b": np.ones((1024, 32, 16), "u1"), "scales": np.ones((1024, 32), "f4")}
    node = "y = com.microsoft.MatMulNBits<K = 1024, N = 1024, block_size = 32>(a, b, scales)"
    pliant.compile(frozen(parse(21, f"(float[n,1024] a) => (y) {{ {node} }}"), weights)).save(tmp_path / "m")
    assert (tmp_path / "m").stat().st_size < 1.25 * sum(array.nbytes for array in weights.values())


class Samples(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.feeds = iter(feeds)

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize("kind", ["dynamic", "QDQ", "QOperator"])
def test_graphs_from_the_quantiser_of_onnx_runtime(kind, tmp_path):
    random = np.random.default_rng(0)
    shapes = {"w": (6, 2, 3, 3), "bias": (6,), "v": (7, 5)}
    nodes = "h = Conv<pads = [1, 1, 1, 1], group = 2>(x, w, bias)  y = MatMul(h, v)"
    model = parse(21, f"(float[n,4,m,7] x) => (float[n,6,m,5] y) {{ {nodes} }}")
    model = frozen(model, {name: random.standard_normal(shape, "f4") for name, shape in shapes.items()})
    feeds = [{"x": random.standard_normal((n, 4, m, 7), "f4")} for n, m in ((1, 1), (3, 9))]
    path = tmp_path / "quantized.onnx"
    if kind == "dynamic":
        quantization.quantize_dynamic(model, path, weight_type=quantization.QuantType.QUInt8)
    else:
        form = quantization.QuantFormat[kind]
        quantization.quantize_static(model, path, Samples(feeds), quant_format=form, per_channel=True)
    compiled, oracle = pliant.compile(path), onnxruntime.InferenceSession(path)
    for feed in feeds:
        assert_same(compiled.run(feed)[0], oracle.run(None, feed)[0])
    assert compiled(np.zeros((0, 4, 2, 7), "f4")).shape == (0, 6, 2, 5)
