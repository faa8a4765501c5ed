"""The loops that come out are clean, rows share kernels, and temporaries share memory."""

import re

import pytest

import pliant
from onnx_testing import parse
from text_testing import emitted, kernels

# How a guard or a division with a sign fix-up is spelled in the loops and in the source.
GUARD = re.compile(r"\?|\bif\b|\band\b")
SIGNED_DIVISION = re.compile(r"index_div|index_mod")


def innermost(loops):
    return loops[loops.rindex(" for ") :].split("\n", 1)[1]


def kernel_source(source):
    return source[: source.index("steps_0")]


def test_dividing_four_free_dimensions_by_a_scalar_is_one_flat_loop():
    model = parse(18, "(float[a,b,c,d] x, float k) => (float[a,b,c,d] y) { y = Div(x, k) }")
    loops = pliant.compile(model, emit="loops")
    assert "parallel for $task in 0 .. (a*b*c*d + " in loops
    assert innermost(loops).strip() == "out0[i3] = in0[i3] / in1[0]"
    assert "check" not in loops


def test_fused_parallel_loops_need_no_guard_and_no_sign_fix_up():
    text = """
        input x: f32[a, b, c, d]
        input k: f32[a, c]
        y[i < a, j < b, p < c, q < d] = x[i, j, p, q] / k[i, p]
        output y"""
    ((_, loops),) = kernels(text)
    assert re.search(r"i0 = \$task // .*\n.*i1 = .* % b", loops)
    assert not GUARD.search(loops)
    source = kernel_source(emitted("source", text))
    assert "plain_mod" in source and not SIGNED_DIVISION.search(source)


def test_a_dividend_that_may_be_negative_keeps_its_fix_up():
    text = "input x: f32[n]\ny[i < n] = x[(i - 3) % n]\noutput y"
    assert SIGNED_DIVISION.search(kernel_source(emitted("source", text)))


SHAPES = "s = Shape(x)  ab = Shape<end = 2>(x)  a = Shape<end = 1>(x)  c = Shape<start = 2>(x)"
CHAINS = {
    "flatten and restore": "f = Reshape(x, open)  t = Reshape(f, s)",
    "merge and undo": "to = Concat<axis = 0>(open, c)  f = Reshape(x, to)  t = Reshape(f, s)",
    "transpose and back": "f = Transpose<perm = [2, 0, 1]>(x)  t = Transpose<perm = [1, 2, 0]>(f)",
    "split heads and join them": """to = Concat<axis = 0>(ab, heads)  h = Reshape(x, to)
        u = Transpose<perm = [0, 2, 1, 3]>(h)  e = Exp(u)  v = Transpose<perm = [0, 2, 1, 3]>(e)
        t = Reshape(v, s)""",
    "fold heads into the batch": """to = Concat<axis = 0>(ab, heads)  h = Reshape(x, to)
        u = Transpose<perm = [0, 2, 1, 3]>(h)  us = Shape(u)  f = Flatten<axis = 2>(u)  e = Exp(f)
        g = Reshape(e, us)  v = Transpose<perm = [0, 2, 1, 3]>(g)  t = Reshape(v, s)""",
    "reverse twice around a reshape": """f = Transpose(x)  fs = Shape(f)  g = Reshape(f, open)  e = Exp(g)
        h = Reshape(e, fs)  t = Transpose(h)""",
}


@pytest.mark.parametrize("name", CHAINS)
def test_views_that_cancel_leave_no_division(name):
    constants = "<int64[1] open = {-1}, int64[2] heads = {3, 8}>"
    graph = f"(float[m,n,24] x) => (float[m,n,24] y) {constants} {{ {SHAPES}  {CHAINS[name]}  y = Tanh(t) }}"
    loops = pliant.compile(parse(18, graph), emit="loops")
    assert loops.count("kernel") == 1 and "check" not in loops
    assert re.fullmatch(r"out0\[(i\d)\] = tanh\((exp\()?in0\[\1\]\)+", innermost(loops).strip())


def test_a_slice_of_padding_loses_its_guard():
    graph = """(float[n] x) => (float[?] y)
        <int64[2] pads = {2, 3}, int64[1] from = {2}, int64[1] to = {-3}> {
        p = Pad(x, pads)  s = Slice(p, from, to)  y = Tanh(s) }"""
    assert innermost(pliant.compile(parse(18, graph), emit="loops")).strip() == "out0[i0] = tanh(in0[i0])"


def test_trimming_both_ends_again_and_again_is_one_shift():
    graph = """(float[n] x) => (float[?] y) <int64[1] from = {1}, int64[1] to = {-1}> {
        a = Slice(x, from, to)  b = Slice(a, from, to)  c = Slice(b, from, to)  y = Tanh(c) }"""
    loops = pliant.compile(parse(18, graph), emit="loops")
    assert "out0: f32[max(n - 6, 0)]" in loops and innermost(loops).strip() == "out0[i0] = tanh(in0[i0 + 3])"


def test_a_range_removes_a_guard_and_a_tail():
    text = "input x: f32[n]\ny[i < 32] = i < n ? tanh(x[i]) : 0\noutput y"
    assert GUARD.search(kernels(text)[0][1]) and "masked" in emitted("source", text)
    assert not GUARD.search(kernels(text, dim="n=32..")[0][1])
    assert "masked" not in emitted("source", text, dim="n=32..")


X = "input x: f32[m, n]\n"
SOFTMAX = """
    top[i < m] = max(r < n: x[i, r])
    e[i < m, j < n] = exp(x[i, j] - top[i])
    total[i < m] = sum(r < n: e[i, r])
    y[i < m, j < n] = e[i, j] / total[{row}]
    output y"""
LAYER_NORM = """
    mean[i < m] = sum(r < n: x[i, r]) / n
    d[i < m, j < n] = x[i, j] - mean[i]
    y[i < m, j < n] = d[i, j] / sqrt(sum(r < n: d[i, r] ** 2) / n + 1e-5)
    output y"""


@pytest.mark.parametrize(("name", "text"), [("softmax", SOFTMAX.format(row="i")), ("layer_norm", LAYER_NORM)])
def test_a_row_is_finished_while_it_is_in_the_cache(name, text):
    ((found, loops),) = kernels(X + text)
    assert found == name and "in scratch" in loops and "in slot" not in loops


def test_a_stage_that_reads_another_row_waits_for_all():
    (_, first), (_, second) = kernels(X + SOFTMAX.format(row="m - 1 - i"))
    assert first.count("in slot") == second.count("in slot") == 2


def test_a_stage_that_is_an_output_is_written_out():
    ((_, loops),) = kernels(X + SOFTMAX.format(row="i") + ", e")
    assert loops.count("in output") == 2


def test_a_reduction_across_memory_is_no_row():
    assert len(kernels(X + "s[j < n] = sum(r < m: x[r, j])\ny[j < n, i < m] = x[i, j] / s[j]\noutput y")) == 2


def slots(steps):
    """The slot that each of a chain of temporaries is written to."""
    lines = [f"a{k + 1}[i < n] = a{k}[i] * a{other}[n - 1 - i] + a{k}[0]" for k, other in enumerate(steps)]
    loops = emitted("loops", "\n".join(["input a0: f32[n]", *lines, f"output a{len(steps)}"]))
    return list(map(int, re.findall(r"out0: .* in slot (\d+)", loops)))


def test_a_chain_takes_turns_in_two_slots():
    assert slots(range(8)) == [0, 1, 0, 1, 0, 1, 0]


def test_a_slot_is_kept_until_its_last_reader():
    assert slots([0, 1, 2, 3, 1, 5, 6]) == [0, 1, 2, 1, 2, 1]


def test_a_reshape_of_a_temporary_needs_no_kernel():
    text = X + "a[i < m, j < n] = scan(max, j: x[i, j])\ny[k < m * n] = a[k // n, k % n]\noutput y"
    assert [name for name, _ in kernels(text)] == ["scan"]
