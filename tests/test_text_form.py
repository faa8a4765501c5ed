"""The manual's kernels, compiled and compared with NumPy."""

import re
from pathlib import Path

import numpy as np
import pytest

import pliant

MANUAL = (Path(__file__).parent.parent / "docs" / "text-form.md").read_text()
NORM, CONVOLUTION, HALVING = re.findall(r"```pliant\n(.*?)```", MANUAL, re.DOTALL)


def write(folder, text):
    path = folder / "kernel.txt"
    path.write_text(text)
    return path


@pytest.fixture(scope="module", params=["as written", "printed"])
def compile_text(request, tmp_path_factory, command):
    def compile_(text):
        path = write(tmp_path_factory.mktemp("text"), text)
        if request.param == "printed":
            path.write_text(command("compile", path, "--emit", "graph").stdout)
        return pliant.compile(path)

    return compile_


def floats(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(np.float32)


def test_norm_and_projection(compile_text):
    model = compile_text(NORM)
    for rows, width, out in [(1, 1, 1), (7, 33, 65), (0, 5, 3), (3, 0, 2), (2, 4, 0)]:
        x, gain, w = floats(rows, width), floats(width), floats(width, out)
        mean_square = (x.astype(np.float64) ** 2).sum(1, keepdims=True) / max(width, 1)
        h = x * gain / np.sqrt(mean_square + 1e-6) @ w
        (y,) = model.run({"x": x, "gain": gain, "w": w})
        assert y.shape == (rows, out)
        np.testing.assert_allclose(y, h / (1 + np.exp(-h)), rtol=1e-4, atol=1e-5)


def test_convolution_over_rows(compile_text):
    model = compile_text(CONVOLUTION)
    for length, words, width, taps in [(9, 5, 19, 3), (2, 5, 3, 4), (0, 5, 3, 1), (3, 0, 2, 2)]:
        ids = np.arange(length) * 5 % (words + 1) - 1
        table, weights = floats(words, width), floats(taps, width)
        rows = np.concatenate([table, np.zeros((1, width))])[ids]
        padded = np.concatenate([np.zeros((taps, width)), rows])
        expected = sum(weights[k] * padded[taps - k : taps - k + length] for k in range(taps))
        (y,) = model.run({"ids": ids, "table": table, "filter": weights})
        assert y.shape == (length, width)
        np.testing.assert_allclose(y, expected, rtol=1e-4, atol=1e-5)


def test_a_loop_and_a_branch(compile_text):
    model = compile_text(HALVING)
    for x, y, peaks in [([3, -8], [0.375, -1], [4, 2, 1]), ([-9, 1], [0.5], [0.5]), ([], [], [-np.inf])]:
        assert [result.tolist() for result in model.run({"x": np.array(x, np.float32)})] == [y, peaks]


def test_a_bad_index_fails_as_the_manual_says(tmp_path):
    model = pliant.compile(write(tmp_path, CONVOLUTION))
    with pytest.raises(pliant.Error) as failure:
        model.run({"ids": np.array([1, 9]), "table": floats(5, 3), "filter": floats(2, 3)})
    assert str(failure.value) in MANUAL


def test_an_error_gives_its_line_and_column(tmp_path, command):
    path = write(tmp_path, "input x: f32[n]\ny[i < n] = x[i + 1]\noutput y\n")
    assert "line 2, column 12" in command("compile", path, "-o", tmp_path / "out.pliant", status=1).stderr


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
def test_text_as_editors_save_it(line_end, encoding):
    def saved(last_line):
        lines = [
            "# \x1b[1mr\xe9sum\xe9\0",
            "input x: f32[n] ",
            "\t",
            "y[i < n] = x[i]  # and then",
            last_line,
        ]
        return line_end.join(lines).encode(encoding)

    assert pliant.compile(saved("    + 1 output y"), emit="graph").count("x[i0] + 1") == 1
    with pytest.raises(pliant.CompileError, match="line 5, column 8"):
        pliant.compile(saved("output z"), emit="graph")


def test_statements_agree_with_numpy(compile_text):
    model = compile_text("""
        input x: f32[n]
        check i < n: x[i] == x[i], "\\"x\\" is NaN at {}, 100%s", i
        size kept = sum(r < n: i64(x[r] > 0)) where 0 <= kept <= n
        order[i < kept] = argsort_descending(r < n: x[r])
        running[i < kept] = scan(sum, i: x[order[i]])
        zeros[i < 2] = 0
        signs = scatter(i < n: zeros[x[i] > 0 ? 1 : 0] += 1)
        output running, signs
    """)
    for n in [0, 1, 37]:
        x = floats(n)
        running, signs = model.run({"x": x})
        np.testing.assert_allclose(running, np.cumsum(-np.sort(-x[x > 0])), rtol=1e-5)
        assert signs.tolist() == [(x <= 0).sum(), (x > 0).sum()]
    with pytest.raises(pliant.Error, match='"x" is NaN at 1, 100%s'):
        model.run({"x": np.array([0, np.nan], np.float32)})


def test_an_extent_may_be_any_polynomial(compile_text):
    model = compile_text("input x: f32[n]\ny[i < n * n * n] = x[i % n]\noutput y")
    assert model(np.float32([1, 2])).tolist() == [1, 2] * 4


def test_an_extent_stays_valid_where_the_result_is_empty(compile_text):
    model = compile_text("""
        input x: f32[n, n]
        input w: f32[n, 20]
        y[i < n, j < 20] = sum(r < max(n - 1, 0): x[i, r] * w[r, j])
        output y""")
    assert model(floats(0, 0), floats(0, 20)).shape == (0, 20)
    assert model(np.ones((3, 3), "f4"), np.ones((3, 20), "f4")).tolist() == [[2] * 20] * 3


def test_a_check_divides_sizes_totally_whatever_their_degree():
    model = pliant.compile(b"input x: f32[n, m]\ncheck n*n*n*m // (4*m) >= 1 or m == 0\noutput x\n")
    assert model(np.zeros((2, 0), np.float32)).shape == (2, 0)
    with pytest.raises(pliant.RunError, match="this check does not hold"):
        model(np.zeros((1, 1), np.float32))
