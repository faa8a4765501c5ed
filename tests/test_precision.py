"""Products of bf16 and of quantised numbers, against float64 and ONNX Runtime, for each instruction set."""

import platform

import ml_dtypes
import numpy as np
import onnx
import pytest

import pliant
from onnx_testing import frozen, parse, session_of

OTHER_CPUS = ["x86-64-v3", "x86-64"] if platform.machine() == "x86_64" else []
PRODUCTS = [(0, 3, 4), (4, 0, 3), (3, 4, 0), (1, 1, 1), (2, 2, 5), (7, 33, 17), (13, 603, 70), (100, 70, 130)]
MATMUL = "(float[m,k] a, float[k,n] b) => (float[m,n] y) { y = MatMul(a, b) }"

everywhere = pytest.mark.parametrize(
    ("target", "cpu"),
    [
        ("cpu", "native"),
        ("cuda", None),
        *(pytest.param("cpu", cpu, marks=pytest.mark.full) for cpu in OTHER_CPUS),
    ],
    indirect=["target"],
)


def reals(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def codes(dtype, *shape):
    """Half of them are at the ends of their range, where a saturating instruction would go wrong."""
    limits = np.iinfo(dtype)
    wide = np.random.default_rng(shape).integers(limits.min - 128, limits.max + 128, shape)
    return np.asarray(wide.clip(limits.min, limits.max), dtype)


def rounded(x):
    return x.astype(ml_dtypes.bfloat16).astype(np.float64)


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    assert np.linalg.norm(actual - expected) <= 1e-5 * np.linalg.norm(expected)


def uses(kernel, model, **options):
    return kernel in pliant.compile(model, emit="source", **options)


def convolve(x, w, stride):
    padded = np.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::stride, ::stride]
    return np.einsum("bcyxij,fcij->bfyx", windows, w)


@everywhere
def test_bf16_rounds_the_operands_and_nothing_else(target, cpu):
    model = pliant.compile(parse(18, MATMUL), precision="bf16", target=target, cpu=cpu)
    for m, k, n in [*PRODUCTS, (2, 40001, 3)]:
        assert_close(model(reals(m, k), reals(k, n)), rounded(reals(m, k)) @ rounded(reals(k, n)))


def test_bf16_is_never_a_default():
    assert uses("multiply_pairs", parse(18, MATMUL), precision="bf16")
    assert not uses("multiply_pairs", parse(18, MATMUL))


@everywhere
def test_nan_stays_in_its_row_when_the_depth_is_odd(target, cpu):
    a, b = np.ones((3, 5), np.float32), np.ones((5, 4), np.float32)
    a[1, 0], a[2, 4] = np.nan, np.inf
    model = pliant.compile(frozen(parse(18, MATMUL), {"b": b}), precision="bf16", target=target, cpu=cpu)
    np.testing.assert_array_equal(model(a), np.repeat([[5], [np.nan], [np.inf]], 4, 1))


@pytest.mark.parametrize(("channels", "stride"), [(3, 2), (32, 2), (32, 1)])
@everywhere
def test_bf16_convolutions(channels, stride, target, cpu):
    weights = reals(37, channels, 3, 3)
    graph = f"""(float[n,{channels},h,w] x, float[37,{channels},3,3] f) => (float[n,37,?,?] y) {{
        r = Relu(x)  y = Conv<pads = [1, 1, 1, 1], strides = [{stride}, {stride}]>(r, f) }}"""
    model = pliant.compile(frozen(parse(18, graph), {"f": weights}), precision="bf16", target=target, cpu=cpu)
    for batch, height, width in [(0, 4, 4), (1, 1, 1), (2, 13, 9)]:
        x = reals(batch, channels, height, width)
        assert_close(model(x), convolve(rounded(np.maximum(x, 0)), rounded(weights), stride))


def test_tensors_of_bf16_take_the_same_path():
    graph = "(bfloat16[m,33] a, bfloat16[33,17] b) => (bfloat16[m,17] y) { y = MatMul(a, b) }"
    a, b = (codes(np.int8, *shape).astype(ml_dtypes.bfloat16) for shape in [(7, 33), (33, 17)])
    model = frozen(parse(18, graph), {"b": b})
    assert uses("multiply_pairs", model)
    np.testing.assert_array_equal(rounded(pliant.compile(model)(a)), rounded(rounded(a) @ rounded(b)))


@everywhere
def test_vectors_convert_as_single_elements_do(target, cpu):
    types = ["bf16", "u8", "i8", "u16", "i16", "i32"]
    x = np.float32([0, -0.0, 0.9, -1.5, 1 + 2**-8, 1 + 3 * 2**-8, 127.5, 128, 255.9, 256, -129, 4e4, -7e4])
    x = np.concatenate([x, np.float32([2**31, -(2**31), 2**31 - 128, 3.4e38, np.inf, -np.inf, np.nan, 77])])
    lines = "".join(f"v{name}[i < n] = {name}(x[i])\nw{name}[i < n] = f32(v{name}[i])\n" for name in types)
    ports = "".join(f"output v{name}\noutput w{name}\n" for name in types)
    outputs = pliant.compile(f"input x: f32[n]\n{lines}{ports}".encode(), target=target, cpu=cpu).run(
        {"x": x}
    )
    for narrow, wide in zip(outputs[::2], outputs[1::2], strict=True):
        expected = rounded(x)
        if narrow.dtype.kind in "iu":
            limits = np.iinfo(narrow.dtype)
            expected = np.trunc(np.nan_to_num(x.astype(np.float64))).clip(limits.min, limits.max)
        np.testing.assert_array_equal(narrow.astype(np.float64), expected)
        np.testing.assert_array_equal(wide, expected.astype(np.float32))


@pytest.mark.parametrize(("left", "right"), [("uint8", "int8"), ("int8", "uint8")])
@everywhere
def test_integer_products_are_exact(left, right, target, cpu):
    model = parse(
        18,
        f"""({left}[m,k] a, {right}[k,n] b, {left} za, {right}[n] zb) => (int32[m,n] y) {{
        y = MatMulInteger(a, b, za, zb) }}""",
    )
    assert uses("multiply_quads", model)
    compiled = pliant.compile(model, target=target, cpu=cpu)
    for m, k, n in PRODUCTS:
        a, b, za, zb = codes(left, m, k), codes(right, k, n), np.array(9, left), codes(right, n)
        np.testing.assert_array_equal(compiled(a, b, za, zb), (a.astype(int) - 9) @ (b.astype(int) - zb))


@pytest.mark.parametrize(("name", "channels", "stride"), [("uint8", 3, 2), ("int8", 32, 1)])
@everywhere
def test_convolutions_between_dequantisations_pad_with_the_zero(name, channels, stride, target, cpu):
    graph = f"""({name}[n,{channels},h,w] x, int8[21,{channels},3,3] f, float[21] sf, int8[21] zf)
        => (float[n,21,?,?] y) <float sx = {{0.25}}, {name} zx = {{19}}> {{
        rx = DequantizeLinear(x, sx, zx)  rf = DequantizeLinear<axis = 0>(f, sf, zf)
        y = Conv<pads = [1, 1, 1, 1], strides = [{stride}, {stride}]>(rx, rf) }}"""
    f, scales, zeros = codes(np.int8, 21, channels, 3, 3), reals(21), codes(np.int8, 21)
    model = frozen(parse(18, graph), {"f": f, "sf": scales, "zf": zeros})
    assert uses("multiply_quads", model)
    compiled = pliant.compile(model, target=target, cpu=cpu)
    weights = (f.astype(float) - zeros.reshape(-1, 1, 1, 1)) * scales.reshape(-1, 1, 1, 1)
    for batch, height, width in [(0, 4, 4), (1, 1, 1), (2, 13, 9)]:
        x = codes(name, batch, channels, height, width)
        assert_close(compiled(x), convolve((x.astype(float) - 19) / 4, weights, stride))


def test_a_scale_along_the_depth_stays_in_the_sum():
    graph = """(uint8[m,5] a, float[5] sa, int8[5,n] b, float sb) => (float[m,n] y) {
        ra = DequantizeLinear(a, sa)  rb = DequantizeLinear(b, sb)  y = MatMul(ra, rb) }"""
    a, scales, b = codes(np.uint8, 7, 5), reals(5), codes(np.int8, 5, 9)
    result = pliant.compile(parse(18, graph))(a, scales, b, np.array(2, np.float32))
    assert_close(result, (a * scales.astype(float)) @ b * 2)


@everywhere
def test_dynamic_quantisation_matches_onnx_runtime(target, cpu):
    graph = """(float[m,67] x, uint8[67,45] w) => (float[m,45] y) <uint8 zw = {131}> {
        q, scale, zero = DynamicQuantizeLinear(x)  sums = MatMulInteger(q, w, zero, zw)
        wide = Cast<to = 1>(sums)  y = Mul(wide, scale) }"""
    model = frozen(parse(18, graph), {"w": codes(np.uint8, 67, 45)})
    compiled, session = pliant.compile(model, target=target, cpu=cpu), session_of(model)
    assert compiled(reals(0, 67)).shape == (0, 45)
    for rows in (1, 5, 700):
        assert_close(compiled(reals(rows, 67)), session.run(None, {"x": reals(rows, 67)})[0])


@pytest.mark.parametrize(
    ("bits", "block", "depth", "has_zeros"),
    [(4, 32, 1056, False), (4, 16, 48, True), (8, 128, 256, True), (2, 64, 192, False), (4, 32, 41, True)],
)
@everywhere
def test_blocks_of_codes_stay_packed(bits, block, depth, has_zeros, target, cpu):
    columns, blocks = 83, -(-depth // block)
    weights = {"b": codes(np.uint8, columns, blocks, block * bits // 8), "scales": reals(columns * blocks)}
    if has_zeros:
        weights["zeros"] = codes(np.uint8, columns * -(-blocks * bits // 8))
    model = parse(
        18,
        f"""(float[m,{depth}] a) => (float[m,{columns}] y) {{ y = com.microsoft.MatMulNBits
        <K = {depth}, N = {columns}, bits = {bits}, block_size = {block}>(a, {", ".join(weights)}) }}""",
    )
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    model = frozen(model, weights)
    assert uses("multiply_codes", model) == (depth % 16 == 0)
    compiled, session = pliant.compile(model, target=target, cpu=cpu), session_of(model)
    assert compiled(reals(0, depth)).shape == (0, columns)
    for rows in (1, 11, 100):
        assert_close(compiled(reals(rows, depth)), session.run(None, {"a": reals(rows, depth)})[0])


def test_weights_quantised_alone_take_a_byte_each(tmp_path):
    graph = """(float[m,1024] a, int8[1024,256] b, float[256] scales) => (float[m,256] y) {
        w = DequantizeLinear(b, scales)  y = MatMul(a, w) }"""
    a, b, scales = reals(3, 1024), codes(np.int8, 1024, 256), reals(256)
    model = pliant.compile(frozen(parse(18, graph), {"b": b, "scales": scales}))
    assert_close(model(a), a @ (b * scales.astype(float)))
    model.save(tmp_path / "model.pliant")
    assert (tmp_path / "model.pliant").stat().st_size < 1.5 * b.size


@pytest.mark.parametrize("mask", [3, 15])
def test_codes_that_are_masked_out_of_signed_bytes_have_no_sign(mask):
    text = f"""
        input a: f32[m, 64]
        stored b[k < 64, n < 40] = i8(7*k + 11*n)
        w[k < 64, n < 40] = (f32(b[k, n] & {mask}) - 1) * 0.5
        y[i < m, n < 40] = sum(k < 64: a[i, k] * w[k, n])
        output y""".encode()
    assert uses("multiply_codes", text)
    weights = ((7 * np.arange(64)[:, None] + 11 * np.arange(40) & mask) - 1) * 0.5
    assert_close(pliant.compile(text)(reals(3, 64)), reals(3, 64) @ weights)
