"""Ranges and checks of sizes, very long sums, and a tensor past 2^31 elements."""

import numpy as np
import onnx
import pytest

import pliant
from onnx_testing import parse

PAIRS = parse(
    18,
    """(float[n] x, float[512] table) => (float[?,?] y) <int64[1] zero = {0}, int64[2] to = {-1, 2}> {
    n = Shape(x)  [head] head = Slice(table, zero, n)  [sum] sum = Add(x, head)
    [pairs] y = Reshape(sum, to) }""",
)


def checks(description):
    return description[description.index("run-time checks:") :].split("\n\n")[0]


def test_show_lists_each_check_with_its_node(command, tmp_path):
    onnx.save(PAIRS, tmp_path / "pairs.onnx")
    listed = checks(command("show", tmp_path / "pairs.onnx").stdout)
    assert "n == min(n, 512), for node 'sum' (Add)" in listed
    assert "for node 'pairs' (Reshape)" in listed and "cannot reshape [n] to [-1, 2]" in listed


def test_the_checks_that_remain_are_made():
    model, table = pliant.compile(PAIRS), np.ones(512, "f4")
    with pytest.raises(pliant.Error, match=r"node 'sum' \(Add\): the shapes \[514\] and \[512\]"):
        model(np.ones(514, "f4"), table)
    with pytest.raises(pliant.Error, match=r"node 'pairs' \(Reshape\): cannot reshape \[3\] to \[-1, 2\]"):
        model(np.ones(3, "f4"), table)
    assert model(np.ones(4, "f4"), table).tolist() == [[2, 2], [2, 2]]


def test_a_range_removes_checks_and_is_enforced():
    model, table = pliant.compile(PAIRS, dim={"n": (2, 512)}), np.ones(512, "f4")
    assert "'sum'" not in checks(model.describe()) and "'pairs'" in checks(model.describe())
    for size in (2, 512):
        assert model(np.ones(size, "f4"), table).shape == (size // 2, 2)
    for size in (0, 514):
        with pytest.raises(pliant.Error, match=f"'n' is {size}, but the model was compiled for 2..512"):
            model(np.ones(size, "f4"), table)
    assert checks(pliant.compile(PAIRS, dim={"n": 8}).describe()) == "run-time checks: none"


@pytest.mark.parametrize(("sizes", "node"), [("513..", "sum"), ("7", "pairs")])
def test_a_range_that_can_never_run_is_refused(sizes, node):
    with pytest.raises(pliant.Error, match=f"node '{node}'"):
        pliant.compile(PAIRS, dim=f"n={sizes}")


SUMS = """
input x: f32[m, n]
input narrow: f32[k, 2]
all = sum(i < m, j < n: x[i, j])
rows[i < m] = sum(j < n: x[i, j])
columns[j < n] = sum(i < m: x[i, j])
pairs[j < 2] = sum(i < k: narrow[i, j])
strided[c < min(n, 2)] = sum(i < k, j < 2: narrow[i, 1 - j] * (c + 1))
running[i < m, j < n] = scan(sum, j: x[i, j])
last[i < m] = running[i, n - 1]
gram[p < 2, q < 2] = sum(i < k: narrow[i, p] * narrow[i, q])
output all, rows, columns, pairs, strided, last, gram
"""


@pytest.mark.parametrize("count", [4 * 10**6, pytest.param(10**8, marks=pytest.mark.full)])
def test_long_sums_are_accurate(count):
    """Equal terms are the worst case: their rounding errors all lean the same way."""
    model, term = pliant.compile(SUMS.encode()), float(np.float32(0.1))
    x = np.full(count, term, "f4")
    for m, n in [(2, count // 2), (count // 2, 2), (count // 20, 20)]:
        terms = [count, n, m, count / 2, [count, 2 * count], n, count / 2 * term]
        results = model(x.reshape(m, n), x.reshape(-1, 2))
        errors = {
            port.name: np.abs(y / term / want - 1).max()
            for port, y, want in zip(model.outputs, results, terms, strict=True)
        }
        assert {name: error for name, error in errors.items() if not error < 1e-4} == {}, (m, n)


def test_a_long_sum_down_columns_keeps_infinities():
    x = np.ones((3000, 3), "f4")
    x[5, 1], x[5, 2], x[2500, 2] = np.inf, np.inf, -np.inf
    model = pliant.compile(b"input x: f32[m, n]  y[j < n] = sum(i < m: x[i, j])  output y")
    np.testing.assert_array_equal(model(x), [3000, np.inf, np.nan])


@pytest.mark.full
def test_a_tensor_past_two_to_the_31_elements():
    text = """
        input x: u8[m, n]
        input at: i64[k]
        y[i < m, j < n] = x[m - 1 - i, j] + 1
        total = sum(i < m, j < n: i64(y[i, j]))
        flat[p < m * n] = y[p // n, p % n]
        picked[p < k] = flat[at[p]]
        output y, total, picked"""
    m, n = 2**15 + 3, 2**16 + 1
    x = np.zeros((m, n), "u1")
    x[0, -1], x[1, 5], x[-1, 0] = 7, 8, 9
    y, total, picked = pliant.compile(text.encode())(x, np.array([m * n - 1, (m - 2) * n + 5, 0, 2**31]))
    assert picked.tolist() == [8, 9, 10, 1] and total == m * n + 24
    assert (y[-1, -1], y[-2, 5], y[0, 0], y[-1, -2]) == (8, 9, 10, 1)


def test_kernels_that_differ_but_start_together_are_all_described():
    graph = """(int32[6,n] x, int64[1] k, bool[2] keep) => (y) {
        at = NonZero(x)  least, places = TopK<largest = 0>(at, k)  y = Compress<axis = 0>(places, keep) }"""
    model = pliant.compile(parse(18, graph))
    assert "first for node 'y' (Compress)" in model.describe()
    assert model(np.ones((6, 3), "i4"), np.array([2]), np.array([False, True])).tolist() == [[0, 3]]
