"""Each CPU schedule against NumPy, at sizes on both sides of its tiles, strips and blocks."""

import numpy as np
import onnx
import pytest

import pliant
from onnx_testing import parse

MATRICES = [(0, 5), (5, 0), (1, 1), (3, 300), (67, 45), (130, 257), (2100, 70), (6, 4200)]
PRODUCTS = [(0, 3, 4), (4, 0, 3), (1, 1, 1), (7, 33, 17), (100, 70, 130), (800, 5, 64)]


def integers(*shape, dtype=np.float32):
    """Small enough that sums are exact in any order."""
    return np.random.default_rng(sum(shape)).integers(-9, 10, shape).astype(dtype)


def run_everywhere(model, *inputs):
    """The tests' sums are exact or ordered, so neither threads nor vector width may change a bit."""
    alone = pliant.compile(model, threads=1)(*inputs)
    np.testing.assert_array_equal(pliant.compile(model, threads=3, cpu="portable")(*inputs), alone)
    return alone


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("y = Transpose(x)", np.transpose),
        ("t = Transpose(x) y = Relu(t)", lambda x: np.maximum(x.T, 0)),
        (
            "t = Transpose(x) p = Constant<value_ints = [1, 2, 3, 0]>() y = Pad(t, p)",
            lambda x: np.pad(x.T, ((1, 3), (2, 0))),
        ),
        ("a = Constant<value_ints = [0]>() y = ReduceSum(x, a)", lambda x: x.sum(0, keepdims=True)),
        (
            "a = Constant<value_ints = [0]>() y = ReduceMax(x, a)",
            lambda x: x.max(0, keepdims=True, initial=-np.inf),
        ),
        (
            "a = Constant<value_ints = [1]>() y = ReduceMin(x, a)",
            lambda x: x.min(1, keepdims=True, initial=np.inf),
        ),
        ("a = Constant<value_int = 0>() y = CumSum(x, a)", lambda x: x.cumsum(0)),
        ("a = Constant<value_int = 1>() y = CumSum(x, a)", lambda x: x.cumsum(1)),
    ],
)
def test_maps_across_memory(nodes, expected):
    model = parse(18, f"(float[m,n] x) => (float[?,?] y) {{ {nodes} }}")
    for shape in MATRICES:
        np.testing.assert_array_equal(run_everywhere(model, integers(*shape)), expected(integers(*shape)))


@pytest.mark.parametrize("channels", [24, 48, 80, "c"])
def test_windows_over_channels_that_lie_last(channels):
    model = parse(
        18,
        f"""(float[1,h,w,{channels}] x) => (float[1,?,?,?] y) {{
        planes = Transpose<perm = [0, 3, 1, 2]>(x)
        most = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(planes)
        positive = Relu(most)  y = Transpose<perm = [0, 2, 3, 1]>(positive) }}""",
    )
    x = integers(1, 5, 7, 150 if channels == "c" else channels)
    padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    expected = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2)).max((4, 5)).clip(0)
    np.testing.assert_array_equal(run_everywhere(model, x), expected)


def test_clamps_keep_nan_and_give_zero_its_sign():
    model = parse(18, "(float[n] x) => (float[n] y) <float six = {6}> { r = Relu(x)  y = Min(six, r) }")
    y = pliant.compile(model)(np.float32([np.nan, -0.0, -1, 7, 3] * 9))
    np.testing.assert_array_equal(y, [np.nan, 0, 0, 6, 3] * 9)
    assert not np.signbit(y[y == 0]).any()


def times_weights(weights):
    depth, columns = weights.shape
    model = parse(18, f"(float[m,{depth}] x) => (float[m,{columns}] y) {{ y = MatMul(x, w) }}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights.astype(np.float32), "w"))
    return model


@pytest.mark.parametrize(("depth", "columns"), [(200, 250), (2100, 192)])
def test_crossed_products_keep_each_row_accurate_whatever_the_threads(depth, columns):
    random = np.random.default_rng(0)
    weights = random.normal(0.01, 0.03, (depth, columns)).astype(np.float32)
    assert "crossed" not in pliant.compile(times_weights(weights), emit="loops")
    assert "multiply_crossed" in pliant.compile(times_weights(weights), precision="crossed", emit="loops")
    models = [pliant.compile(times_weights(weights), precision="crossed", threads=n) for n in (1, 2, 7)]
    for rows in (0, 1, 25, 26, 61, 121, 400):
        x = (random.random((rows, depth)) * 10.0 ** random.integers(-20, 20, (rows, 1))).astype(np.float32)
        x[1:2], x[2:3, 7], x[3:4, 9], x[4:5, :2] = 0, np.inf, np.nan, 1e3 * x[4:5, :2]
        y, expected = models[0](x), x.astype(np.float64) @ weights
        for model in models[1:]:
            np.testing.assert_array_equal(model(x), y)
        np.testing.assert_array_equal(y[1:4], expected[1:4])
        y, expected = (np.concatenate([z[:1], z[4:]]) for z in (y, expected))
        assert (np.linalg.norm(y - expected, axis=1) <= 1e-5 * np.linalg.norm(expected, axis=1)).all()


@pytest.mark.parametrize(("side", "stride"), [(7, 1), (13, 1), (12, 2)])
def test_crossed_convolutions(side, stride):
    model = parse(
        18,
        f"""(float[n,200,{side},{side}] x) => (float[n,?,?,?] y) {{
        y = Conv<pads = [1, 1, 1, 1], strides = [{stride}, {stride}]>(x, w) }}""",
    )
    random = np.random.default_rng(side)
    weights = random.standard_normal((128, 200, 3, 3), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    assert "multiply_crossed" in pliant.compile(model, emit="loops")
    alone, shared = (pliant.compile(model, threads=threads) for threads in (1, 3))
    x = random.standard_normal((3, 200, side, side), np.float32)
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::stride, ::stride]
    expected = np.einsum("nchwij,ocij->nohw", windows, weights, optimize=True)
    for batch in (1, 3):
        np.testing.assert_array_equal(shared(x[:batch]), alone(x[:batch]))
        assert np.linalg.norm(alone(x[:batch]) - expected[:batch]) < 1e-5 * np.linalg.norm(expected[:batch])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda w: np.triu(w),
        lambda w: w * np.where(np.arange(256) == 5, 1e-3, 1),
        lambda w: w * np.where(np.arange(256) == 5, 1e-3, 1)[:, None],
        lambda w: np.where(w == w.max(), np.inf, w),
        lambda w: w * 1e-12,
    ],
    ids=["sparse", "small output", "small input", "infinite", "tiny"],
)
def test_uneven_weights_are_not_crossed(spoil):
    weights = spoil(np.random.default_rng(0).normal(size=(256, 256)))
    assert "crossed" not in pliant.compile(times_weights(weights), precision="crossed", emit="loops")


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("name", ["float", "double", "int32", "int64"])
def test_products_of_each_type(name, transposed):
    nodes = f"t = {'Transpose' if transposed else 'Identity'}(b) y = MatMul(a, t)"
    model = parse(18, f"({name}[m,k] a, {name}[?,?] b) => ({name}[m,n] y) {{ {nodes} }}")
    dtype = np.dtype({"float": "float32"}.get(name, name))
    scale = np.iinfo(dtype).max // 10 if dtype.kind == "i" else 1  # so that integers wrap
    for m, k, n in PRODUCTS:
        a, b = integers(m, k, dtype=dtype) * scale, integers(k, n, dtype=dtype)
        np.testing.assert_array_equal(run_everywhere(model, a, b.T if transposed else b), a @ b)


def test_a_right_side_of_gathered_rows():
    model = b"""dim m
dim k
dim n
input a: f32[m, k]
input b: f32[5, n]
input rows: i64[k]
y[i0 < m, i1 < n] = sum(r0 < k: a[i0, r0] * b[max(min(rows[r0], 4), 0), i1])
output y"""
    assert "min($place + 24, k - 1)" in pliant.compile(model, emit="loops"), "it reads past the indices"
    a, b, rows = integers(9, 30), integers(5, 70), np.arange(30) % 5
    np.testing.assert_array_equal(run_everywhere(model, a, b, rows), a @ b[rows])


@pytest.mark.parametrize(("rows", "exact"), [("1", 2**17), ("m", 1 + 2**-8)], ids=["bf16", "f16"])
def test_weights_that_fit_16_bits_take_half_the_room(rows, exact, tmp_path):
    sizes = []
    for last in (exact, 2049):
        weights = integers(300, 192)
        weights[-1, -1] = last
        model = parse(18, f"(float[{rows},300] x) => (float[{rows},192] y) {{ y = MatMul(x, w) }}")
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
        x = integers(1 if rows == "1" else 20, 300)
        np.testing.assert_array_equal(run_everywhere(model, x), x @ weights)
        pliant.compile(model).save(tmp_path / "model.pliant")
        sizes.append((tmp_path / "model.pliant").stat().st_size)
    assert sizes[1] - sizes[0] > 0.4 * weights.nbytes


def test_rows_are_scattered_in_order_and_in_place():
    model = parse(
        18,
        """(float[n,c] x, int64[e,1] i, float[e,c] u) => (float[n,c] y) {
        base = Neg(x)  sums = ScatterND<reduction = "add">(base, i, u)  y = Relu(sums) }""",
    )
    assert "copy" not in pliant.compile(model, emit="source")
    random = np.random.default_rng(0)
    for nodes, channels, edges in [
        (4, 0, 3),
        (4, 3, 0),
        (1, 64, 513),
        (50, 64, 3000),
        (7, 301, 500),
        (2, 900, 99),
    ]:
        x, updates = (random.standard_normal((rows, channels), np.float32) for rows in (nodes, edges))
        places, sums = random.integers(nodes, size=(edges, 1)), -x
        np.add.at(sums, places[:, 0], updates)
        np.testing.assert_array_equal(run_everywhere(model, x, places, updates), np.maximum(sums, 0))


def routed(part, rows):
    """Part k takes the rows whose route is k through two products, and adds them to total<k>."""
    return f"""
        k{part} = Constant<value_int = {part}>()  mine{part} = Equal(route, k{part})
        found{part} = NonZero(mine{part})  at{part} = Transpose(found{part})
        rows{part} = GatherND({rows}, at{part})
        inner{part} = MatMul(rows{part}, w{part})  active{part} = Relu(inner{part})
        outer{part} = MatMul(active{part}, w{part})
        total{part + 1} = ScatterND<reduction = "add">(total{part}, at{part}, outer{part})"""


@pytest.mark.parametrize(("last_reads", "joined"), [("x", 2), ("total2", 1)])
def test_parts_that_data_divide_share_launches_unless_one_needs_another(last_reads, joined):
    model = parse(
        18,
        f"""(float[n,80] x, int64[n] route) => (float[n,80] total3) {{
        total0 = Neg(x) {routed(0, "x")} {routed(1, "x")} {routed(2, last_reads)} }}""",
    )
    weights = integers(3, 80, 80) // 4
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, f"w{k}") for k, w in enumerate(weights))
    assert pliant.compile(model, emit="loops").count("at the same time:\nkernel matmul_relu") == joined
    for route in [[], [1], [0, 2, 2, 0], np.arange(500) % 7]:
        route, x = np.array(route, np.int64), integers(len(route), 80)
        total = -x
        for part, w in enumerate(weights):
            rows = (total if part == 2 and last_reads != "x" else x)[route == part]
            total[route == part] += np.maximum(rows @ w, 0) @ w
        np.testing.assert_array_equal(run_everywhere(model, x, route), total)
