"""ONNX Runtime's fused ops against ONNX Runtime, alone and as its optimiser writes them."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.transformers import optimizer

import pliant
import zoo
from onnx_testing import assert_all_same, assert_same, frozen, parse, session_of

pytestmark = pytest.mark.filterwarnings("ignore")
RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape, "f4")


def check(node, *feeds, weights=None):
    """Sizes that differ among the feeds are free."""
    model = parse(18, f"() => ({node.partition('=')[0]}) {{ {node} }}")
    names = {}
    for name, array in feeds[0].items():
        sizes = zip(*(feed[name].shape for feed in feeds), strict=True)
        shape = [
            size[0] if len(set(size)) == 1 else names.setdefault(size, f"n{len(names)}") for size in sizes
        ]
        kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, kind, shape))
    model = frozen(model, weights or {})
    assert_matches(model.SerializeToString(), feeds)


def assert_matches(source, feeds):
    compiled, oracle = pliant.compile(source), onnxruntime.InferenceSession(source)
    for feed in feeds:
        assert_all_same(compiled.run(feed), oracle.run(None, feed))


@pytest.mark.parametrize(
    "masks",
    [([3, 5], [2]), ([3, 5, 1, 0], [2, 1]), ([[1, 0, 1, 1, 0], [1] * 5], [[1, 0]])],
    ids=["ends", "ends and starts", "raw"],
)
def test_attention_with_a_mask(masks):
    node = "y = com.microsoft.Attention<num_heads = 2, qkv_hidden_sizes = [8, 8, 4]>(x, w, b, mask)"
    feeds = [
        {"x": x, "mask": np.int32(mask)}
        for x, mask in zip([floats(2, 5, 6), floats(1, 2, 6)], masks, strict=True)
    ]
    check(node, *feeds, weights={"w": floats(6, 20), "b": floats(20)})


def test_attention_with_a_past():
    node = 'y, present = com.microsoft.Attention<num_heads = 2, unidirectional = 1>(x, w, b, "", past)'
    feeds = [
        {"x": floats(2, new, 6), "past": floats(2, 2, 2, old, 4)} for new, old in ((3, 0), (1, 3), (2, 4))
    ]
    check(node, *feeds, weights={"w": floats(6, 24), "b": floats(24)})


@pytest.mark.parametrize("causal", [0, 1])
def test_multi_head_attention(causal):
    attributes = f"num_heads = 2, scale = 0.3, unidirectional = {causal}"
    node = f"y, pk, pv = com.microsoft.MultiHeadAttention<{attributes}>(q, k, v, b, mask, bias, k0, v0)"
    feeds = [
        {name: floats(2, new, 8) for name in "qkv"}
        | {"mask": np.int32(np.arange(new + old) != [[1], [9]]), "bias": floats(1, 2, new, new + old)}
        | {"k0": floats(2, 2, old, 4), "v0": floats(2, 2, old, 4)}
        for new, old in ((1, 3), (3, 2))
    ]
    check(node, *feeds, weights={"b": floats(24)})


def test_cross_attention_on_cached_heads():
    feeds = [
        {"q": floats(2, n, 8), "k": floats(2, 2, m, 4), "v": floats(2, 2, m, 4)} for n, m in ((1, 3), (3, 7))
    ]
    check("y = com.microsoft.MultiHeadAttention<num_heads = 2>(q, k, v)", *feeds)


@pytest.mark.parametrize(
    "options",
    ["do_rotary = 1", "do_rotary = 1, rotary_interleaved = 1", "local_window_size = 2, softcap = 2.0"],
)
@pytest.mark.parametrize("packed", [False, True])
def test_group_query_attention(options, packed):
    inputs = (
        ('q, "", ""' if packed else "q, k, v")
        + ", k0, v0, lasts, total"
        + (", cos, sin" if "rotary" in options else "")
    )
    node = (
        f"y, pk, pv = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2, {options}>({inputs})"
    )
    feeds = []
    for new, old, lasts in ((5, 0, [4, 4]), (1, 5, [5, 3]), (3, 4, [6])):
        widths = {"q": 128} if packed else {"q": 64, "k": 32, "v": 32}
        feeds.append(
            {name: floats(len(lasts), new, width) for name, width in widths.items()}
            | {name: floats(len(lasts), 2, old, 16) for name in ("k0", "v0")}
            | {"lasts": np.int32(lasts), "total": np.array(old + new, "i4")}
        )
    check(node, *feeds, weights={"cos": floats(9, 8), "sin": floats(9, 8)})


@pytest.mark.parametrize("options", ["interleaved = 1", "num_heads = 2, rotary_embedding_dim = 4"])
@pytest.mark.parametrize("offset", [False, True])
def test_rotary_embedding(options, offset):
    feeds = [
        {"x": floats(2, n, 16), "at": np.array([n]) if offset else RANDOM.integers(9, size=(2, n))}
        for n in (2, 4)
    ]
    check(
        f"y = com.microsoft.RotaryEmbedding<{options}>(x, at, cos, sin)",
        *feeds,
        weights={"cos": floats(9, 2), "sin": floats(9, 2)},
    )


def test_embedding_with_its_norm():
    inputs = "ids, kinds, words, places, segments, w, b, mask"
    node = f"y, ends, sum = com.microsoft.EmbedLayerNormalization({inputs})"
    feeds = [
        {
            "ids": RANDOM.integers(7, size=(2, n), dtype="i4"),
            "kinds": RANDOM.integers(2, size=(2, n), dtype="i4"),
            "mask": np.int32(np.arange(n) < [[1], [9]]),
        }
        for n in (1, 5)
    ]
    check(
        node,
        *feeds,
        weights={
            "words": floats(7, 8),
            "places": floats(6, 8),
            "segments": floats(2, 8),
            "w": floats(8),
            "b": floats(8),
        },
    )


def assert_means(inputs, fused, spelled, *shapes):
    """For ops that ONNX Runtime has on GPUs only. It runs their definition, in standard ops."""
    weights = {"w": floats(6), "b": floats(6), "halves": np.array([3, 3])}
    models = [frozen(parse(21, f"({inputs}) => (y) {{ {nodes} }}"), weights) for nodes in (fused, spelled)]
    compiled, oracle = pliant.compile(models[0]), session_of(models[1])
    for shape in shapes:
        feed = {"x": floats(*shape)}
        assert_same(compiled.run(feed)[0], oracle.run(None, feed)[0])
    assert compiled(floats(0, *shapes[0][1:])).size == 0


def test_bias_split_gelu():
    spelled = (
        "s = Add(x, b)  left, right = Split<axis = 2>(s, halves)  gate = Gelu(right)  y = Mul(left, gate)"
    )
    assert_means("float[n,m,6] x", "y = com.microsoft.BiasSplitGelu(x, b)", spelled, (1, 1, 6), (2, 17, 6))


def test_group_norm_with_channels_first():
    fused = "y = com.microsoft.GroupNorm<groups = 3, activation = 0, channels_last = 0>(x, w, b)"
    spelled = "y = GroupNormalization<num_groups = 3>(x, w, b)"
    assert_means("float[n,6,h,k] x", fused, spelled, (1, 6, 1, 2), (2, 6, 5, 7))


def test_group_norm_with_channels_last_and_silu():
    fused = "y = com.microsoft.GroupNorm<groups = 2, activation = 1, epsilon = 0.5>(x, w, b)"
    spelled = """first = Transpose<perm = [0, 3, 1, 2]>(x)
        normal = GroupNormalization<num_groups = 2, epsilon = 0.5>(first, w, b)
        last = Transpose<perm = [0, 2, 3, 1]>(normal)  gate = Sigmoid(last)  y = Mul(last, gate)"""
    assert_means("float[n,h,k,6] x", fused, spelled, (1, 1, 1, 6), (2, 5, 7, 6))


@pytest.mark.full
def test_minilm_after_the_optimiser(tmp_path):
    optimized = optimizer.optimize_model(str(zoo.onnx_file("minilm")), "bert", num_heads=12, hidden_size=384)
    counts = optimized.get_fused_operator_statistics()
    assert counts["Attention"] == 6 and counts["SkipLayerNormalization"] >= 12
    optimized.save_model_to_file(str(tmp_path / "model.onnx"))
    model = pliant.compile(tmp_path / "model.onnx")
    assert model.describe().count("attention") > 0
    types = {port.name: port.dtype for port in model.inputs}
    feeds = [zoo.request(model, batch, length, RANDOM, padded=True) for batch, length in ((1, 1), (3, 40))]
    assert_matches(
        tmp_path / "model.onnx", [{name: x.astype(types[name]) for name, x in feed.items()} for feed in feeds]
    )
