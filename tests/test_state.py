"""Outputs that extend inputs in place."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx.parser
import pytest

import pliant

DECODER = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["" : 18]>
step (float[b, 2, n, 8] x, float[b, 2, p, 8] past_key, float[b, 2, p, 8] past_value, int64[1] at)
    => (float[b, 2, n, 8] y, float[b, 2, ?, 8] new_key, float[b, 2, ?, 8] new_value,
        float[b, 2, p, 8] again) {
    key = Tanh(x)
    new_key = Concat<axis = 2>(past_key, key)
    new_value = Concat<axis = 2>(past_value, x)
    keys = Transpose<perm = [0, 1, 3, 2]>(new_key)
    scores = MatMul(x, keys)
    weights = Softmax(scores)
    mixed = MatMul(weights, new_value)
    picked = Gather<axis = 1>(mixed, at)
    y = Add(mixed, picked)
    again = Identity(past_key)
}""")
FIRST = np.array([0])


@pytest.fixture(scope="module")
def tied():
    return pliant.compile(DECODER, state={"new_*": "past_*"})


@pytest.fixture(scope="module")
def plain():
    return pliant.compile(DECODER)


def tokens(seed, count=1, batch=3):
    return np.random.default_rng(seed).standard_normal((batch, 2, count, 8), np.float32)


def address(array):
    return array.__array_interface__["data"][0]


def step(tied, plain, x, cache):
    got = tied(x, *cache, FIRST)
    for ours, theirs in zip(got, plain(x, *cache, FIRST), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    return got[1:3]


@pytest.mark.parametrize("batch", [0, 1, 3])
def test_a_cache_that_starts_empty_moves_only_when_it_is_full(tied, plain, batch):
    cache, history, moves = [tokens(0, 0, batch)] * 2, [], 0
    for seed in range(300):
        longer = step(tied, plain, tokens(seed, seed % 3, batch), cache)
        moves += cache[0].size > 0 and address(longer[0]) != address(cache[0])
        history.append((longer[0], longer[0].copy()))
        cache = longer
    assert moves == (2 if batch else 0)
    for view, values in history:
        np.testing.assert_array_equal(view, values)


def test_a_step_at_4096_tokens_copies_no_cache(tied, plain):
    cache = step(tied, plain, tokens(0), [tokens(1, 4095), tokens(2, 4095)])
    assert list(map(address, step(tied, plain, tokens(3), cache))) == list(map(address, cache))
    assert "new_key extends past_key along axis 2" in tied.describe()


def test_branches_and_slices_leave_other_views_alone(tied, plain):
    root = step(tied, plain, tokens(0, 5), [tokens(0, 0)] * 2)
    first = step(tied, plain, tokens(1), root)
    kept = first[0].copy()
    step(tied, plain, tokens(2), root)
    step(tied, plain, tokens(3), [part[:, :, :4] for part in first])
    step(tied, plain, tokens(4, batch=2), [part[:2] for part in first])
    step(tied, plain, tokens(5), first[::-1])
    np.testing.assert_array_equal(first[0], kept)
    assert address(step(tied, plain, tokens(6), first)[0]) == address(root[0])


def test_a_failed_step_leaves_the_cache_extendable(tied, plain):
    cache = step(tied, plain, tokens(0, 5), [tokens(0, 0)] * 2)
    with pytest.raises(pliant.Error, match="index 7"):
        tied(tokens(1), *cache, np.array([7]))
    assert address(step(tied, plain, tokens(2), cache)[0]) == address(cache[0])


def test_threads_may_race_to_extend_one_cache(tied, plain):
    cache = step(tied, plain, tokens(0, 5), [tokens(0, 0)] * 2)
    with ThreadPoolExecutor(4) as pool:
        for turn in range(20):
            seeds = range(4 * turn, 4 * turn + 4)
            results = list(pool.map(lambda seed, past=cache: step(tied, plain, tokens(seed), past), seeds))
            for seed, result in zip(seeds, results, strict=True):
                np.testing.assert_array_equal(result[1][:, :, -1:], tokens(seed))
            cache = results[turn % 4]


def test_a_cache_outlives_its_model():
    model = pliant.compile(DECODER, state="new_value=past_value")
    cache = model(tokens(0, 5), tokens(0, 0), tokens(0, 0), FIRST)[2]
    del model
    gc.collect()
    np.testing.assert_array_equal(cache, tokens(0, 5))


def test_the_command_writes_a_state_densely(command, tmp_path):
    onnx.save(DECODER, tmp_path / "model.onnx")
    inputs = {"x": tokens(0, 2), "past_key": tokens(1, 3), "past_value": tokens(2, 3), "at": FIRST}
    for name, value in inputs.items():
        np.save(tmp_path / f"{name}.npy", value)
    command("run", "model.onnx", "--state", "new_*=past_*", *(f"{k}={k}.npy" for k in inputs), cwd=tmp_path)
    want = np.concatenate([inputs["past_value"], inputs["x"]], 2)
    np.testing.assert_array_equal(np.load(tmp_path / "new_value.npy"), want)


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ("new_key=past_value", "not that input with more appended"),
        ("y=x", "not that input with more appended"),
        ("new_*=old_*", "names no output and input"),
        ("new_key", "OUTPUT=INPUT"),
        (["new_*=past_*", "new_key=past_key"], "tied twice"),
    ],
)
def test_a_tie_that_does_not_hold_is_refused(state, message):
    with pytest.raises(pliant.Error, match=message):
        pliant.compile(DECODER, state=state)
