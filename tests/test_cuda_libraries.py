"""Large products on cuBLASLt and cuDNN. Operands are small whole numbers, so most results are exact."""

import itertools
import json
import re

import ml_dtypes
import numpy as np
import pytest

import pliant
from measures import relative_error
from onnx_testing import frozen, parse

DTYPES = {"double": "f8", "float": "f4", "float16": "f2", "uint8": "u1", "int8": "i1"}
DTYPES |= {"f64": "f8", "u8": "u1", "i8": "i1", "i64": "i8", "bf16": ml_dtypes.bfloat16}
PRODUCT = "input x: f64[m, k]  input w: f64[n, k]  y[i < m, j < n] = sum(r < k: x[i, r] * w[j, r])  output y"


def numbers(kind, shape, seed):
    dtype, random = np.dtype(DTYPES[kind]), np.random.default_rng(seed)
    if dtype.itemsize == 1:
        return random.integers(0, 256, shape).astype(dtype)
    # An f32 gets more bits than TF32 holds.
    return (random.integers(0 if kind == "i64" else -3, 4, shape) * (1 + (kind == "float") / 4096)).astype(
        dtype
    )


def feed_for(ports, sizes):
    """`ports` are (name, type, shape as text)."""
    return {
        name: numbers(kind, [int(sizes.get(size, size)) for size in re.findall(r"\w+", shape)], seed)
        for seed, (name, kind, shape) in enumerate(ports)
    }


def text_feed(text, **sizes):
    return feed_for(re.findall(r"input (\w+): (\w+)\[(.*?)\]", text), sizes)


@pytest.fixture
def libraries_of(cuda, command, tmp_path):
    """Checks a model against the CPU, and returns the libraries that ran."""

    def run(source, feed, **options):
        model = pliant.compile(source, target="cuda", **options)
        expected = pliant.compile(source, **options).run(feed)
        for ours, theirs in zip(model.run(feed), expected, strict=True):
            if ours.dtype in ("f2", "f4"):  # the CPU's convolutions are not exact
                assert ours.shape == theirs.shape and relative_error(ours, theirs.astype("f8")) < 2e-5
            else:
                np.testing.assert_array_equal(ours, theirs, strict=True)
        (tmp_path / "model").write_bytes(source if isinstance(source, bytes) else source.SerializeToString())
        for name, value in feed.items():
            np.save(tmp_path / f"{name}.npy", value)
        words = [f"{name}={name}.npy" for name in feed] + [f"--{key}={word}" for key, word in options.items()]
        report = command(
            "bench", "model", *words, "--target=cuda", "--seconds=0", "--json", cwd=tmp_path
        ).stdout
        return {step["kernel"] for step in json.loads(report)["steps"] if step["ms"]} & {"cuBLASLt", "cuDNN"}

    return run


TEXTS = {
    "in place": (PRODUCT, {"m": 130, "k": 256, "n": 128}),
    "padded": (PRODUCT, {"m": 150, "k": 171, "n": 167}),
    "with itself": (
        "input x: f64[m, 160]  y[i < 176, j < 176] = sum(r < 160: x[i, r] * x[j, r])  output y",
        {"m": 176},
    ),
    "batched, transposed and finished": (
        """input x: f64[k, b, m]  input w: f64[b, k, n]  input shift: f64[n]
        y[j < n, i < m, h < b] = max(sum(r < k: x[r, h, i] * w[h, r, j]) + shift[j], 0)  output y""",
        {"b": 5, "m": 100, "k": 90, "n": 110},
    ),
    "gathered": (
        """input x: f64[4, 20, 10]  input rows: i64[m]  input w: f64[10, 20, n]
        y[i < m, j < n] = sum(r < 20, s < 10: x[rows[i], r, s] * w[s, r, j])  output y""",
        {"m": 300, "n": 80},
    ),
    "bytes": (
        """input x: u8[b, m, k]  input w: i8[b, k, n]
        y[h < b, i < m, j < n] = sum(r < k: i32(x[h, i, r]) * i32(w[h, r, j]))  output y""",
        {"b": 2, "m": 120, "k": 133, "n": 135},
    ),
    "in a loop, from too small to large": (
        """input x: f64[m, 160]  input w: f64[160, 160]
        loop t < 3 carry h: f64[k, 160] = x join firsts: f64[1, 160] {
            square[i < 176, j < 160] = sum(r < 160: w[i % 160, r] * w[r, j])
            twice[i < 2 * k, j < 160] = sum(r < 160: h[i // 2, r] * square[r, j])
            first[i < 1, j < 160] = k > 0 ? twice[0, j] : 0
            yield twice, first
        }  output h, firsts""",
        {"m": 30},
    ),
}


@pytest.mark.parametrize("name", TEXTS)
def test_a_large_matmul(libraries_of, name):
    text, sizes = TEXTS[name]
    assert libraries_of(text.encode(), text_feed(text, **sizes)) == {"cuBLASLt"}


@pytest.mark.parametrize("name", ["padded", "batched, transposed and finished", "gathered", "bytes"])
def test_an_offered_matmul_at_sizes_zero_and_one(cuda, name):
    text, sizes = TEXTS[name]
    model, oracle = pliant.compile(text.encode(), target="cuda"), pliant.compile(text.encode())
    for chosen in itertools.product(*((size, 0, 1) for size in sizes.values())):
        feed = text_feed(text, **dict(zip(sizes, chosen, strict=True)))
        np.testing.assert_array_equal(model.run(feed)[0], oracle.run(feed)[0], strict=True)


def test_an_offered_convolution_at_sizes_zero_and_one(cuda):
    source = parse(
        18, "(double[n, 16, h, w] x, double[24, 16, 3, 3] k) => (y) { y = Conv<pads=[1, 1, 1, 1]>(x, k) }"
    )
    source = frozen(source, {"k": numbers("double", (24, 16, 3, 3), 1)})
    model, oracle = pliant.compile(source, target="cuda"), pliant.compile(source)
    for n, h, w in (1, 40, 40), (0, 40, 40), (1, 1, 1), (1, 1, 1300), (1, 1300, 1), (1300, 1, 1):
        x = numbers("double", (n, 16, h, w), 0)
        np.testing.assert_array_equal(model(x), oracle(x), strict=True)


def case(kind, x, w, node, libraries, *marks, **options):
    ports = [("x", kind, x), ("w", "int8" if kind == "uint8" else kind, w)]
    return pytest.param(ports, node, libraries, options, marks=marks, id=f"{kind} {node} {w} {options}")


FULL = pytest.mark.full
BIASED = "p = MatMul(x, w) y = Add(p, p)"
WITH_WEIGHTS = [
    case("float16", "2, n=150, 260", "260, 3500", BIASED, {"cuBLASLt"}),
    case("uint8", "n=200, 150", "150, 141", "y = MatMulInteger(x, w)", {"cuBLASLt"}),
    case("float", "n=1030, 1025", "1025, 1027", BIASED, {"cuBLASLt"}, FULL),
    case("float", "n=1100, 1000", "1000, 1003", BIASED, {"cuBLASLt"}, FULL, precision="bf16"),
    case("double", "n=3, 20, 43, 50", "17, 20, 3, 2",
         "y = Conv<strides=[2, 1], dilations=[1, 3], pads=[1, 0, 2, 1]>(x, w)", {"cuDNN"}),
    case("double", "n=2, 16, 1700", "16, 16, 5", "y = Conv(x, w)", {"cuDNN"}),
    case("double", "n=1, 4, 12, 20, 22", "12, 4, 3, 3, 3", "y = Conv(x, w)", {"cuDNN"}),
    case("double", "n=2, 32, 34, 34", "32, 16, 3, 3", "y = Conv<group=2>(x, w)", set()),
    case("float16", "n=2, 100, 40, 41", "110, 100, 3, 3",
         "c = Conv<pads=[1, 1, 1, 1]>(x, w) y = Relu(c)", {"cuDNN"}, FULL),
    case("float", "n=5, 256, 30, 30", "250, 256, 3, 3", "y = Conv(x, w)", {"cuDNN"}, FULL),
    case("float", "n=5, 256, 57, 57", "260, 256, 3, 3",
         "y = Conv<strides=[2, 2]>(x, w)", {"cuDNN"}, FULL, precision="bf16"),
]  # fmt: skip


@pytest.mark.parametrize(("ports", "node", "libraries", "options"), WITH_WEIGHTS)
def test_a_large_layer(libraries_of, ports, node, libraries, options):
    feed = feed_for([(name, kind, shape.replace("n=", "")) for name, kind, shape in ports], {})
    inputs = ", ".join(f"{kind}[{re.sub('=[0-9]+', '', shape)}] {name}" for name, kind, shape in ports)
    model = frozen(parse(18, f"({inputs}) => (y) {{ {node} }}"), {"w": feed.pop("w")})
    assert libraries_of(model, feed, **options) == libraries


def test_small_products_and_declined_ones_are_its_own(libraries_of, request, monkeypatch):
    for m in 0, 15:
        assert libraries_of(PRODUCT.encode(), text_feed(PRODUCT, m=m, k=600, n=600)) == set()
    text, sizes = TEXTS["batched, transposed and finished"]
    if not request.config.getoption("gpu"):
        assert libraries_of(text.encode(), text_feed(text, **sizes | {"b": 3, "m": 150})) == set()
    monkeypatch.setenv("PLIANT_CUBLASLT", "")
    assert libraries_of(text.encode(), text_feed(text, **sizes)) == set()


@pytest.mark.full
def test_tiles_take_a_product_that_is_declined(cuda, monkeypatch):
    monkeypatch.setenv("PLIANT_CUBLASLT", "")
    model = parse(18, "(float16[n, 256] x, float16[256, 1024] w) => (y) { y = MatMul(x, w) }")
    feed = feed_for([("x", "float16", "1024, 256"), ("w", "float16", "256, 1024")], {})
    assert "cuBLASLt" in pliant.compile(model, target="cuda", emit="loops")
    expected = feed["x"].astype("f4") @ feed["w"].astype("f4")
    np.testing.assert_array_equal(pliant.compile(model, target="cuda").run(feed)[0], expected)


def test_a_library_is_only_loaded_for_a_large_product(cuda, monkeypatch, tmp_path):
    monkeypatch.setenv("PLIANT_CUBLASLT", str(tmp_path / "missing.so"))
    model, small = pliant.compile(PRODUCT.encode(), target="cuda"), text_feed(PRODUCT, m=20, k=20, n=20)
    for _ in range(2):
        np.testing.assert_array_equal(model.run(small)[0], small["x"] @ small["w"].T)
        with pytest.raises(
            pliant.Error, match=r"cannot use the cuBLASLt that PLIANT_CUBLASLT names: .*missing.so"
        ):
            model.run(text_feed(PRODUCT, m=200, k=200, n=200))


def test_a_workspace_grows_while_an_earlier_product_is_queued(libraries_of):
    model = parse(
        18,
        """(double[n, 8, 50, 50] x, double[40, 8, 3, 3] a, double[8, 40, 3, 3] b) => (y) {
            h = Conv(x, a)  y = Conv(h, b) }""",
    )
    feed = feed_for(
        [("x", "double", "1, 8, 50, 50"), ("a", "double", "40, 8, 3, 3"), ("b", "double", "8, 40, 3, 3")], {}
    )
    assert libraries_of(frozen(model, {name: feed.pop(name) for name in "ab"}), feed) == {"cuDNN"}


def test_the_offers_leave_small_products_in_one_launch():
    """Such as a layer's queries, keys and values."""
    counts = []
    for names in ("a", "abc"):
        text = "input x: bf16[n, 1024]" + "".join(
            f"""input {w}: bf16[1024, 1024]
            y{w}[i < n, j < 1024] = sum(r < 1024: f32(x[i, r]) * f32({w}[j, r]))  output y{w}\n"""
            for w in names
        )
        source = pliant.compile(text.encode(), target="cuda", emit="source")
        assert source.count("launch_product(") == len(names)
        counts.append(source.count("launch_on_device("))
    assert counts[1] == counts[0]
