"""Skipping rows and keys gives the results of the dense model and of ONNX Runtime, without the work."""

import re

import numpy as np
import onnxruntime
import pytest

import pliant
import zoo
from padded_models import POISON, WIDTH, WORDS, exported, feed_for, masks

STYLES = [
    "bool",
    "add:inf",
    "add:lowest",
    "add:10000",
    "fill:inf",
    "fill:lowest",
    "scaled:lowest",
    "scaled:10000",
]
QUICK = {
    ("bool", False, "mean", False),
    ("add:inf", True, "last", False),
    ("add:10000", True, "mean", False),
    ("fill:lowest", False, "first", False),
    ("scaled:10000", False, "first", False),
    ("scaled:lowest", True, "picked", False),
    ("add:lowest", False, "weighted", False),
    ("fill:inf", False, "max", False),
}
ALL = QUICK | {
    (style, causal, ending, dynamo)
    for style in STYLES
    for causal in (False, True)
    for ending, dynamo in (("mean", causal), ("last" if causal else "first", not causal))
}
CASES = [pytest.param(*case, marks=() if case in QUICK else pytest.mark.full) for case in sorted(ALL)]


def verdict(model):
    return re.search(r"^padding: (.*\n(?:  .*)?)", model.describe(), re.MULTILINE)[1]


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=2e-5)


def oracle(path):
    session = onnxruntime.InferenceSession(path)
    return lambda feed: session.run(None, feed)[0]


def poisoned(feed, rows):
    return {**feed, "tokens": np.where(rows, POISON, feed["tokens"])}


@pytest.mark.parametrize(("style", "causal", "ending", "dynamo"), CASES)
def test_masks(style, causal, ending, dynamo, tmp_path, target):
    path = exported(tmp_path, style, ending, causal=causal, dynamo=dynamo)
    model = pliant.compile(path, target=target)
    if causal and "inf" in style:
        # Padding on the left sees no key, and in a dense model its NaN spreads through weights of 0.
        path = exported(tmp_path, style.replace("inf", "lowest"), ending, causal=True)
    dense, expected = pliant.compile(path, padding="dense"), oracle(path)
    assert verdict(model).startswith("skipped")
    assert model.describe().count("size, for") == 1

    random = np.random.default_rng(0)
    for length in (1, 3, 21, 70):
        feed = feed_for(masks(length, random), random)
        if ending == "picked":
            feed["mask"] = -np.sort(-feed["mask"])
        result = model.run(feed)[0]
        assert_close(result, dense.run(feed)[0])
        assert_close(result, expected(feed))

        unread = feed["mask"] == 0
        unread[:, {"first": slice(1), "last": slice(-1, None)}.get(ending, slice(0))] = False
        np.testing.assert_array_equal(model.run(poisoned(feed, unread))[0], result)
    assert model.run(feed_for(np.ones((0, 5), np.int64), random))[0].shape[0] == 0


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    path = exported(tmp_path_factory.mktemp("embedder"), "scaled:10000", "mean", key_heads=2)
    return pliant.compile(path), oracle(path)


def test_the_poison_shows_when_nothing_is_skipped(tmp_path):
    model = pliant.compile(exported(tmp_path, "add:inf", "first"), padding="dense")
    assert "the option padding is 'dense'" in verdict(model)
    feed = feed_for(np.array([[1, 1, 0]]), np.random.default_rng(0))
    assert np.isnan(model.run(poisoned(feed, feed["mask"] == 0))[0]).all()


def test_nan_in_a_live_row_reaches_its_own_sequence_alone(embedder):
    model, expected = embedder
    random = np.random.default_rng(1)
    feed = feed_for(masks(20, random), random)
    feed["tokens"][1, -1] = POISON
    result = model.run(feed)[0]
    assert np.isnan(result).all(1).tolist() == [False, True, False, False, False]
    assert_close(result, expected(feed))


def test_a_bad_index_in_a_dead_row_is_an_error(embedder):
    feed = {"tokens": np.array([[1, 2, WORDS]]), "mask": np.array([[1, 1, 0]])}
    with pytest.raises(pliant.Error, match=f"index {WORDS} is outside"):
        embedder[0].run(feed)


def test_long_sequences_and_empty_ones(embedder):
    model, expected = embedder
    random = np.random.default_rng(2)
    feed = feed_for(masks(290, random), random)
    assert_close(model.run(feed)[0], expected(feed))
    assert (model.run(feed_for(np.ones((2, 0), np.int64), random))[0] == np.zeros((2, WIDTH))).all()


def test_the_bits_depend_on_neither_threads_nor_neighbours(embedder, tmp_path):
    embedder[0].save(tmp_path / "model.pliant")
    random = np.random.default_rng(3)
    feed = feed_for(np.concatenate([masks(90, random) for _ in range(4)]), random)
    results = [pliant.load(tmp_path / "model.pliant", threads=count).run(feed)[0] for count in (1, 2, 5)]
    for result in results[1:]:
        np.testing.assert_array_equal(result, results[0])
    alone = embedder[0].run({name: array[7:8] for name, array in feed.items()})[0]
    np.testing.assert_array_equal(alone[0], results[0][7])


@pytest.mark.parametrize("style", ["add:lowest", pytest.param("bool", marks=pytest.mark.full)])
def test_a_sequence_with_no_live_token_runs_dense(style, tmp_path):
    path = exported(tmp_path, style, "first")
    model = pliant.compile(path)
    feed = feed_for(np.array([[1, 1, 0, 0], [0, 0, 0, 0], [0, 1, 1, 0]]), np.random.default_rng(4))
    result = model.run(feed)[0]
    assert_close(result, oracle(path)(feed))
    np.testing.assert_array_equal(model.run(poisoned(feed, [[0, 0, 1, 1], [0] * 4, [0, 0, 0, 1]]))[0], result)


def test_a_finite_mask_does_not_hide_keys_from_large_scores(tmp_path):
    path = exported(tmp_path, "scaled:10000", "first", gain=3e4)
    random = np.random.default_rng(5)
    feed = feed_for(masks(12, random), random)
    other = {**feed, "tokens": np.where(feed["mask"], feed["tokens"], 0)}
    other["tokens"][:, 0] = feed["tokens"][:, 0]
    assert not np.allclose(oracle(path)(feed), oracle(path)(other), atol=0.01)
    np.testing.assert_allclose(pliant.compile(path).run(feed)[0], oracle(path)(feed), atol=2e-3)


def test_scores_are_bounded_at_run_time_where_no_norm_bounds_them(tmp_path):
    path = exported(tmp_path, "scaled:10000", "mean", vectors=True)
    model, expected = pliant.compile(path), oracle(path)
    assert "bounded at run time" in verdict(model)
    random = np.random.default_rng(6)
    mask = (np.arange(200) < np.array([[3], [9]])).astype(np.int64)
    x = random.standard_normal((*mask.shape, WIDTH), np.float32)
    assert_close(model(x, mask), expected({"tokens": x, "mask": mask}))
    # One dense tensor has 51200 bytes, and several are needed at once.
    frugal = pliant.compile(path, memory_limit=100_000, threads=1)
    frugal(x, mask)

    loud = np.where(mask[..., None], x, 1e5 * x).astype(np.float32)
    assert not np.allclose(model(loud, mask), model(x, mask), atol=0.01)
    np.testing.assert_allclose(model(loud, mask), expected({"tokens": loud, "mask": mask}), atol=1e-3)
    with pytest.raises(pliant.Error, match="limit"):
        frugal(loud, mask)

    x[0, 1, 5] = np.inf
    assert np.isnan(model(x, mask)).all(1).tolist() == [True, False]


@pytest.mark.parametrize("causal", [False, True])
def test_padded_rows_of_an_output(causal, tmp_path, command, target):
    path = exported(tmp_path, "add:lowest", "all", causal=causal)
    random = np.random.default_rng(7)
    feed = feed_for(masks(150, random), random)
    expected = oracle(path)(feed)
    kept = pliant.compile(path, target=target)
    assert "padded rows are part of the output 'output'" in verdict(kept)
    assert_close(kept.run(feed)[0], expected)

    command("compile", path, "--padding", "zero", "--target", target, "-o", tmp_path / "zero.pliant")
    assert "Padded rows of outputs are 0" in command("show", tmp_path / "zero.pliant").stdout
    result = pliant.load(tmp_path / "zero.pliant").run(poisoned(feed, feed["mask"] == 0))[0]
    assert_close(result, expected * feed["mask"][..., None])
    assert not result[feed["mask"] == 0].any()


def test_a_causal_mask_skips_later_keys(tmp_path, target):
    path = exported(tmp_path, "scaled:10000", "all", causal=True)
    feed = feed_for(np.ones((1, 200), np.int64), np.random.default_rng(8))
    result = pliant.compile(path, target=target).run(poisoned(feed, np.arange(200) == 199))[0]
    assert_close(result[:, :192], oracle(path)(feed)[:, :192])
    assert np.isnan(result[:, 199]).all()


def test_show_says_why_padding_is_not_skipped(tmp_path):
    assert "reads rows whatever the mask says" in verdict(
        pliant.compile(exported(tmp_path, "bool", "unmasked"))
    )
    assert "no attention" in verdict(pliant.compile(b"input x: f32[n]\ny[i < n] = x[i] + 1\noutput y"))
    with pytest.raises(pliant.Error, match="is not one of: keep, zero, dense"):
        pliant.compile(tmp_path / "model.onnx", padding="none")


@pytest.mark.parametrize("batch", [1, pytest.param(5, marks=pytest.mark.full)])
def test_fixed_sizes(batch, tmp_path):
    path = exported(tmp_path, "add:inf", "mean", axes={}, example=(batch, WIDTH))
    random = np.random.default_rng(9)
    feed = feed_for(np.roll(masks(WIDTH, random), -2, 0)[:batch], random)
    assert_close(pliant.compile(path).run(poisoned(feed, feed["mask"] == 0))[0], oracle(path)(feed))


@pytest.mark.full
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("attention", ["eager", "sdpa"])
@pytest.mark.parametrize("family", ["bert", "distilbert", "gpt2", "llama"])
def test_classifiers_from_transformers(family, attention, dynamo, tmp_path):
    import torch
    import transformers as hf

    torch.manual_seed(0)
    sizes = {"hidden_size": 48, "num_hidden_layers": 3, "num_attention_heads": 4, "intermediate_size": 64}
    options = {"num_key_value_heads": 2, "pad_token_id": 0, "use_cache": False, "initializer_range": 0.2}
    config = hf.AutoConfig.for_model(family, vocab_size=99, **sizes, **options)
    module = hf.AutoModelForSequenceClassification.from_config(config, attn_implementation=attention)
    path = zoo.export(module, zoo.text_example(), zoo.TEXT_AXES, tmp_path / "model.onnx", dynamo=dynamo)
    model, expected = pliant.compile(path), oracle(path)
    assert verdict(model).startswith("skipped")
    random = np.random.default_rng(0)
    for length in (1, 5, 70):
        mask = masks(length, random)
        feed = {"input_ids": random.integers(1, 99, mask.shape) * mask, "attention_mask": mask}
        assert_close(model.run(feed)[0], expected(feed))


@pytest.mark.full
def test_real_weights_outweigh_a_mask_of_10000():
    import onnx

    source = onnx.load(zoo.onnx_file("minilm"))
    tensors = [*source.graph.initializer, *(a.t for node in source.graph.node for a in node.attribute)]
    lowest = np.finfo(np.float32).min.tobytes()
    (penalty,) = [tensor for tensor in tensors if tensor.raw_data == lowest]
    penalty.raw_data = np.float32(-10000).tobytes()
    model = pliant.compile(source, padding="zero")
    bound = float(re.search(r"at most (\S+)", verdict(model))[1])
    assert 2 * bound / 32**0.5 + 104 < 10000

    feed = zoo.request(model, 4, 40, np.random.default_rng(0), padded=True)
    expected = oracle(source.SerializeToString())(feed) * feed["attention_mask"][..., None]
    assert_close(model.run(feed)[0], expected)
