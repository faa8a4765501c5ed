"""What each pass decides. `optimized` also has the interpreter confirm that the results stay the same."""

import pytest

from text_testing import emitted, kernels, optimized

X = "input x: f32[m, n]\n"
EACH = "[i < m, j < n] ="
PRODUCT = X + "input w: f32[n, 8]\np[i < m, j < 8] = sum(r < n: x[i, r] * w[r, j])\n"

# The definitions after `X`, and how many are left.
FUSIONS = {
    "a chain": (f"a{EACH} exp(x[i, j])\ny{EACH} tanh(a[i, j])", 1),
    "a diamond": (f"a{EACH} exp(x[i, j])\nb{EACH} tanh(a[i, j])\ny{EACH} a[i, j] + b[i, j]", 1),
    "through a transpose": (f"a{EACH} exp(x[i, j])\ny[i < n, j < m] = tanh(a[j, i])", 1),
    "into a sum": (f"a{EACH} exp(x[i, j])\ny[i < m] = sum(r < n: a[i, r])", 1),
    "after a sum": ("a[i < m] = sum(r < n: x[i, r])\ny[i < m] = tanh(a[i])", 1),
    "into padding": (f"a{EACH} exp(x[i, j])\ny[i < m, j < n + 1] = j < n ? a[i, j] : 0", 1),
    "into a scan": (f"a{EACH} exp(x[i, j])\ny{EACH} scan(max, j: a[i, j])", 1),
    "padding into a window": (
        "a[i < m, j < n + 2] = 1 <= j <= n ? x[i, j - 1] : 0\n" + f"y{EACH} max(r < 3: a[i, j + r])",
        1,
    ),
    "not at two positions": (f"a{EACH} exp(x[i, j])\ny{EACH} a[i, j] + a[i, n - 1 - j]", 2),
    "not into a broadcast": (f"a{EACH} exp(x[i, j])\ny[i < m, j < n, k < 4] = a[i, j] * k", 2),
    "not into a window": (f"a{EACH} exp(x[i, j])\ny[i < m, j < max(n - 2, 0)] = max(r < 3: a[i, j + r])", 2),
    "not an output": (f"a{EACH} exp(x[i, j])\ny{EACH} tanh(a[i, j])\noutput a", 2),
    "not into a matmul": (f"a{EACH} exp(x[i, j])\ny[i < m, j < m] = sum(r < n: a[i, r] * x[j, r])", 2),
    "not two reductions": (
        "a[i < m] = sum(r < n: x[i, r])\nb[i < m] = prod(r < n: x[i, r])\ny[i < m] = a[i] + b[i]",
        2,
    ),
    "not a sum into padding": ("a[i < m] = sum(r < n: x[i, r])\ny[i < m + 1] = i < m ? a[i] : 0", 2),
}


@pytest.mark.parametrize("name", FUSIONS)
def test_fusion(name):
    definitions, count = FUSIONS[name]
    assert len(optimized(f"{X}{definitions}\noutput y")) == count


def test_a_matmul_takes_its_bias_activation_and_residual():
    tail = "input b: f32[8]\ninput old: f32[m, 8]\nh[i < m, j < 8] = p[i, j] + b[j]\n"
    (line,) = optimized(PRODUCT + tail + "y[i < m, j < 8] = max(h[i, j], 0) + old[i, j]\noutput y")
    assert "max(sum(" in line


def test_constants_are_folded_unless_that_swells_the_file():
    table = "const c: f32[3] = [1, 2, 4]\n"
    assert "[1.0, 4.0, 16.0]" in emitted("graph", table + "y[i < 3] = c[i] * c[i]\noutput y")
    assert optimized(table + "y[i < 100000, j < 3] = c[j] * i\noutput y")


def test_what_is_the_same_along_an_axis_is_computed_once():
    text = X + f"input v: f32[n]\na{EACH} exp(v[j])\ny{EACH} a[i, j] + x[i, j]\noutput y"
    first, second = optimized(text)
    assert "i0 < min(m, 1)" in first and "exp" in first and "exp" not in second


ATTENTION = """
input q: f32[m, 4]
input k: f32[n, 4]
input v: f32[n, 6]
input bias: f32[m, n]
dot[i < m, j < n] = sum(r < 4: {term})
s[i < m, j < n] = {score}
top[i < m] = max(r < n: {greatest})
e[i < m, j < n] = {power}
total[i < m] = sum(r < n: {summed})
p[i < m, j < n] = {weight}
y[i < m, c < 6] = sum(r < n: {weighted})
output y
"""
USUAL = {
    "term": "q[i, r] * k[j, r]",
    "score": "dot[i, j]",
    "greatest": "s[i, r]",
    "power": "exp(s[i, j] - top[i])",
    "summed": "e[i, r]",
    "weight": "e[i, j] / total[i]",
    "weighted": "p[i, r] * v[r, c]",
}


def attends(**changes):
    return any("attend" in line for line in optimized(ATTENTION.format(**USUAL | changes)))


@pytest.mark.parametrize(
    ("part", "spelling"),
    [
        ("score", "dot[i, j]"),
        ("score", "dot[i, j] / 3 + bias[i, j]"),
        ("score", "30 * tanh(dot[i, j] / 30)"),
        ("score", "j <= i ? dot[i, j] : -inf"),
        ("score", "bias[i, j] > 0 ? dot[i, j] : -1e9"),
        ("term", "k[j, r] * q[i, r]"),
        ("weighted", "v[r, c] * p[i, r]"),
        ("weighted", "p[i, r] * v[n - 1 - r, 5 - c]"),
    ],
)
def test_attention_is_found(part, spelling):
    assert attends(**{part: spelling})


@pytest.mark.parametrize(
    ("part", "spelling"),
    [
        ("term", "abs(q[i, r] - k[j, r])"),
        ("score", "bias[i, j]"),
        ("greatest", "bias[i, r]"),
        ("power", "exp(s[i, j] + top[i])"),
        ("power", "sigmoid(s[i, j] - top[i])"),
        ("power", "exp(s[i, j] - top[m - 1 - i])"),
        ("summed", "e[i, r] * e[i, r]"),
        ("summed", "r <= i ? e[i, r] : 0"),
        ("weight", "e[i, j] / (total[i] + 1)"),
        ("weight", "e[i, j] / total[m - 1 - i]"),
        ("weight", "e[i, j] * total[i]"),
        ("weighted", "p[i, r] + v[r, c]"),
        ("weighted", "p[i, 0] * v[r, c]"),
    ],
)
def test_what_only_looks_like_attention_stays(part, spelling):
    assert not attends(**{part: spelling})


def test_gathered_queries_stay_out_of_a_masked_dot_product():
    text = ATTENTION.format(**USUAL | {"score": "j <= i ? dot[i, j] : -inf"})
    gather = "input table: f32[9, 4]\ninput ids: i64[m]\nq[i < m, c < 4] = table[ids[i], c]"
    assert "attention" in dict(kernels(text.replace("input q: f32[m, 4]", gather)))


@pytest.mark.parametrize(
    ("formula", "found"),
    [
        ("x * (1 + erf(x / 1.4142135)) * 0.5", "gelu("),
        ("0.5 * x * (erf(0.70710678 * x) + 1)", "gelu("),
        ("x * ((1 + erf(x * 0.70710678)) / 2)", "gelu("),
        ("0.5 * x * (1 + tanh(0.79788456 * (x + 0.044715 * x ** 3)))", "gelu_tanh("),
        ("0.5 * x * (1 + tanh(x * 0.79788456 * (1 + 0.044715 * x * x)))", "gelu_tanh("),
        ("x * (1 + erf(x / 1.41)) * 0.5", None),
        ("x * (1 + erf(x / 1.4142135)) * 0.4", None),
        ("x * (2 + erf(x / 1.4142135)) * 0.5", None),
        ("x * (1 - erf(x / 1.4142135)) * 0.5", None),
        ("x * (1 + erf(x / 1.4142135 + 0.001)) * 0.5", None),
        ("exp(x) * (1 + erf(x / 1.4142135)) * 0.5", None),
        ("x * (1 + tanh(x / 1.4142135)) * 0.5", None),
        ("0.5 * x * (1 + tanh(0.79788456 * (x + 0.0447 * x ** 3)))", None),
        ("0.5 * x * (1 + tanh(0.79788456 * (x + 0.044715 * x ** 2)))", None),
        ("0.5 * x * (1 + tanh(0.79788456 * (x + 0.044715 * x ** 3) + x ** 2 * x ** 2))", None),
    ],
)
def test_gelu(formula, found):
    (line,) = optimized(
        f"input v: f32[n]\ny[i < n] = let x = 3 * v[i] + 1 in {formula}\noutput y", sizes=[50]
    )
    assert found in line if found else "gelu" not in line


def test_convolutions_meet_with_channels_last():
    lines = optimized(f"""
        input x: f32[n, 3, 9, 9]
        const u: f32[5, 3, 2, 2] = {[k / 64 for k in range(60)]}
        const w: f32[4, 5, 2, 2] = {[k / 64 for k in range(80)]}
        a[b < n, o < 5, i < 8, j < 8] = sum(c < 3, s < 2, t < 2: x[b, c, i + s, j + t] * u[o, c, s, t])
        y[b < n, o < 4, i < 7, j < 7] = sum(c < 5, s < 2, t < 2: a[b, c, i + s, j + t] * w[o, c, s, t])
        output y""")
    assert "[i0 < n, i1 < 8, i2 < 8, i3 < 5] = sum(" in lines[0]
    assert "[i0 < n, i1 < 4, i2 < 7, i3 < 7]" in lines[-1]


@pytest.mark.parametrize(
    ("shape", "parts"),
    [("n", True), ("100000", True), ("1000", False), ("4, n", True), ("1000, n", False), ("m, n", False)],
)
def test_only_long_reductions_with_few_results_are_split(shape, parts):
    *rows, length = shape.split(", ")
    head, row = (f"y[i < {rows[0]}]", "i, ") if rows else ("y", "")
    text = f"input x: f32[{shape}]\n{head} = max(r < {length}: x[{row}r])\noutput y"
    assert len(optimized(text, sizes=[0, 5, 20_001] if parts else [5])) == 1 + parts


MASKED_ATTENTION = """input mask: i64[n]
y[i < n, c < 8] = attend(s < n: sum(d < 8: last[i, d] * x[s, d]) + (f32(mask[s]) - 1) * 10000, x[s, c])
pooled[c < 8] = sum(r < n: y[r, c] * f32(mask[r]))
output pooled"""
MATMUL = "input w: bf16[8, 8] y[i < n, j < 8] = sum(r < 8: last[i, r] * f32(w[r, j])) output y"


@pytest.mark.parametrize(
    ("step", "count", "user"),
    [
        ("j < 3 ? @[i, j + 5] : @[i, j - 3]", 60, MATMUL),
        ("@[i, j] - @[i, j] * 0.25", 60, MASKED_ATTENTION),
        pytest.param("@[i, j] + @[i, 7 - j]", 100_000, MASKED_ATTENTION, marks=pytest.mark.full),
    ],
    ids=["rolls", "diamonds", "deep"],
)
def test_a_pass_looks_back_along_any_chain(step, count, user):
    text = "input x: f32[n, 8] a0[i < n, j < 8] = f32(bf16(tanh(x[i, j])))\n"
    text += "".join(f"a{k + 1}[i < n, j < 8] = {step.replace('@', f'a{k}')}\n" for k in range(count))
    assert "sum(" in emitted("graph", text + user.replace("last", f"a{count}"))
