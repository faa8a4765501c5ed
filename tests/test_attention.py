"""Attention's schedules, masks of any contents, and values of which only a part is read, against NumPy."""

import numpy as np
import pytest

import pliant

LOWEST = float(np.finfo(np.float32).min)


def attention(q, k, v, bias=0.0):
    """In float64, but for the sum with the bias, whose rounding is part of the meaning."""
    scores = (q @ k.swapaxes(-1, -2)).astype(np.float32) + np.float32(bias)
    with np.errstate(invalid="ignore", over="ignore"):
        weights = np.exp((scores - scores.max(-1, keepdims=True, initial=-np.inf)).astype(np.float64))
        return weights / weights.sum(-1, keepdims=True) @ v


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-3)


GROUPED = """
input q: f32[6, n, 80]
input k: f32[2, m, 80]
input v: f32[2, m, 72]
y[h < 6, i < n, c < 72] = attend(j < m:
    sum(d < 80: q[h, i, d] * k[h // 3, j, d]) + (j <= i + m - n ? 0 : -inf), v[h // 3, j, c])
output y
"""


def test_grouped_heads_from_decoding_to_prefill(target):
    model, random = pliant.compile(GROUPED.encode(), target=target), np.random.default_rng(0)
    assert "i0 < 2, i1 < 3" in pliant.compile(GROUPED.encode(), emit="graph")
    for n, m in [(1, 0), (1, 1), (1, 17), (1, 4096), (2, 33), (3, 2), (9, 9), (100, 230)]:
        q, k, v = (random.standard_normal(s, np.float32) for s in [(6, n, 80), (2, m, 80), (2, m, 72)])
        bias = np.where(np.arange(m) <= np.arange(n)[:, None] + m - n, 0, -np.inf)
        assert_close(model(q / 8, k, v), attention(q / 8, k.repeat(3, 0), v.repeat(3, 0), bias))


LAYERS = """
input x: f32[b, n, 8]
input bias: f32[b, {mask}]
input weight: f32[b, n]
h0[s < b, i < n, c < 8] = tanh(x[s, i, c])
a1[s < b, i < n, h < 2, c < 4] = attend(j < n:
    sum(d < 4: h0[s, i, 4*h + d] * h0[s, j, 4*h + d]) + bias[s, {at}], h0[s, j, 4*h + c])
h1[s < b, i < n, c < 8] = tanh(a1[s, i, c // 4, c % 4] + h0[s, i, c] + f32(i % 3))
a2[s < b, i < n, h < 2, c < 4] = attend(j < n:
    sum(d < 4: h1[s, i, 4*h + d] * h1[s, j, 4*h + d]) + bias[s, {at}], h1[s, j, 4*h + c])
y[s < b, c < 8] = sum(i < n: a2[s, i, c // 4, c % 4] * weight[s, i])
output y
"""
MASK_SHAPES = {"n": "j", "n, n": "i, j", "2, n, n": "h, i, j"}


def layers(x, bias, weight):
    h = np.tanh(x).reshape(*x.shape[:2], 2, 4).swapaxes(1, 2)
    bias = bias.reshape(len(bias), *[1] * (4 - bias.ndim), *bias.shape[1:])
    h = np.tanh(attention(h, h, h, bias) + h + np.arange(x.shape[1])[:, None] % 3)
    return np.einsum("bhic,bi->bhc", attention(h, h, h, bias), weight).reshape(-1, 8)


@pytest.mark.parametrize("mask", MASK_SHAPES)
def test_masks_of_any_contents(mask, target):
    """Penalties on both sides of what hides a key, and stray entries that let a hidden one be seen."""
    model = pliant.compile(LAYERS.format(mask=mask, at=MASK_SHAPES[mask]).encode(), target=target)
    assert "padding: skipped" in model.describe()
    random = np.random.default_rng(0)
    for _ in range(100 if target == "cpu" else 10):
        b, n = random.integers(1, 5), random.choice([1, 2, 5, 9, 30, 70])
        shape = (b, *[2 if size == "2" else n for size in mask.split(", ")])
        live = random.random((b, n)) < random.random((b, 1))
        hidden = np.broadcast_to(~live.reshape(b, *[1] * (len(shape) - 2), n), shape)
        if len(shape) > 2 and random.random() < 0.5:
            hidden = hidden | (np.arange(n) > np.arange(n)[:, None])
        hidden = hidden ^ (random.random(shape) < random.choice([0, 0, 2 / hidden.size, 0.1]))
        penalties = random.choice([-3, -100, -110, -120, -1e4, LOWEST, 200], (b, *[1] * (len(shape) - 1)))
        bias = (hidden * penalties).astype(np.float32)
        weight = ((live ^ (random.random((b, n)) < 0.03)) * random.random((b, n))).astype(np.float32)
        x = random.standard_normal((b, n, 8), np.float32)
        assert_close(model(x, bias, weight), layers(x, bias, weight))


PARTS = {
    "y[j < 4] = h[0, j]": ("i0 < 1,", lambda h: h[0]),
    "y[j < 4] = h[n - 1, j]": ("i0 < 1,", lambda h: h[-1]),
    "y[i < min(n, 3), j < 2] = h[i + max(n - 3, 0), j + 1]": ("i1 < 2]", lambda h: h[-3:, 1:3]),
    "y[i < n + 2] = 1 <= i <= n ? h[i - 1, 3] : 0": ("i1 < 1]", lambda h: np.pad(h[:, 3], 1)),
    "y[i < n, j < 2] = h[i, j] * h[0, 1]": ("i1 < 2]", lambda h: h[:, :2] * h[0, 1]),
    "y[j < 4] = h[0, j] + h[n - 1, j]": ("i0 < n, i1 < 4]", lambda h: h[0] + h[-1]),
}


@pytest.mark.parametrize("line", PARTS)
def test_only_the_part_that_is_read_is_computed(line):
    source = f"""
        input x: f32[n, 5]
        input w: f32[5, 4]
        p[i < n, j < 4] = sum(r < 5: x[i, r] * w[r, j])
        h[i < n, j < 4] = sum(r < 5: x[i, r] * p[i, j])
        {line}
        output y""".encode()
    extents, part = PARTS[line]
    products = [text for text in pliant.compile(source, emit="graph").splitlines() if "w[r0" in text]
    assert extents in products[0].partition(" = ")[0]
    model, random = pliant.compile(source), np.random.default_rng(0)
    for n in (1, 2, 7):
        x, w = random.standard_normal((n, 5), np.float32), random.standard_normal((5, 4), np.float32)
        assert_close(model(x, w), part(x @ w * x.sum(1, keepdims=True)))


def test_keys_that_only_a_guard_keeps_in_range(target):
    text = """
        input q: f32[n, 8]
        input k: f32[m, 8]
        input v: f32[keys, 8]
        check keys == m + 40, "the first 40 values have no keys"
        y[i < n, c < 8] = attend(j < m + 40: j >= 40 ? sum(d < 8: q[i, d] * k[j - 40, d]) : 0, v[j, c])
        output y"""
    model, random = pliant.compile(text.encode(), target=target), np.random.default_rng(0)
    for n, m in [(1, 0), (1, 3), (30, 0), (30, 17)]:
        q, k, v = (random.standard_normal((rows, 8), np.float32) for rows in (n, m, m + 40))
        assert_close(model(q, k, v), attention(q, np.pad(k, [(40, 0), (0, 0)]), v))


def test_a_score_whose_dot_product_no_key_reaches(target):
    text = """
        input q: f32[n, 8]  input k: f32[m, 8]  input v: f32[5, 8]
        y[i < n, c < 8] = attend(j < 5: j >= 5 + m ? sum(d < 8: q[i, d] * k[0, d]) : q[i, j], v[j, c])
        output y"""
    q, v = (np.random.default_rng(rows).standard_normal((rows, 8), np.float32) for rows in (30, 5))
    weights = np.exp(q[:, :5])
    for source in text, pliant.compile(text.encode(), emit="graph"):
        model = pliant.compile(source.encode(), target=target)
        assert_close(model(q, v, v), weights / weights.sum(1, keepdims=True) @ v)
