"""Small models of kinds that other tensor compilers have got wrong.

A case is (opset, graph in ONNX's text syntax, [(inputs, first output), ...]). It is compiled once and run on
each input. Then the input is frozen into constants and compiled again, so folding and running have to agree.
"""

import numpy as np
import onnx
import pytest
from numpy import arange, full, inf, nan, ones, zeros

import pliant
from onnx_testing import assert_same, frozen, parse

REFUSED = None
I64_MAX = 2**63 - 1

# fmt: off
# ruff: noqa: E501
CASES = {
    # Empty tensors
    "reshape to zero rows": (18, """(float[n] x) => (float[?,?] y)
        <int64[1] zero = {0}, int64[1] ten = {10}, int64[2] to = {-1, 10}> {
        n = Shape(x)  q = Div(n, ten)  end = Mul(q, ten)  head = Slice(x, zero, end)  y = Reshape(head, to) }""",
        [([arange(3)], zeros((0, 10))), ([[]], zeros((0, 10))), ([arange(25)], arange(20).reshape(2, 10))]),
    "four free dimensions": (18, "(float[a,b,c,d] x, float k) => (float[a,b,c,d] y) { y = Div(x, k) }",
        [([full(s, 6), 4], full(s, 1.5)) for s in [(2, 3, 5, 7), (2, 0, 5, 7), (1, 1, 1, 1), (0, 3, 0, 1)]]),
    "matmul over nothing": (18, "(float[m,k] a, float[k,n] b) => (float[m,n] y) { y = MatMul(a, b) }",
        [([ones((2, 4)), ones((4, 3))], full((2, 3), 4)), ([ones((2, 0)), ones((0, 3))], zeros((2, 3)))]),
    "zero broadcasts against one": (18, "(float[n] a, float[1] b) => (float[?] y) { y = Add(a, b) }",
        [([[], [1]], []), ([[1, 2], [1]], [2, 3])]),
    "zero in a target copies the dimension": (18, """(float[3,4] x) => (float[?,?,?] y)
        <int64[3] to = {0, 2, 2}> { y = Reshape(x, to) }""", [([ones((3, 4))], ones((3, 2, 2)))]),
    "allowzero": (18, """(float[5,n] x) => (float[?,?] y)
        <int64[2] to = {0, 7}> { y = Reshape<allowzero = 1>(x, to) }""",
        [([ones((5, 0))], ones((0, 7))), ([ones((5, 1))], REFUSED)]),
    "sum of an empty axis": (18, """(float[2,n,3] x) => (float[?,?,?] y)
        <int64[1] axes = {1}> { y = ReduceSum(x, axes) }""", [([ones((2, 0, 3))], zeros((2, 1, 3)))]),
    "max of an empty axis": (20, """(float[2,n] x) => (float[?] y)
        <int64[1] axes = {1}> { y = ReduceMax<keepdims = 0>(x, axes) }""", [([ones((2, 0))], [-inf, -inf])]),
    "gather from nothing": (18, "(float[n,3] x, int64[k] i) => (float[k,3] y) { y = Gather(x, i) }",
        [([ones((0, 3)), []], ones((0, 3))), ([ones((0, 3)), [0]], REFUSED)]),
    "softmax of nothing": (18, "(float[m,n] x) => (float[m,n] y) { y = Softmax(x) }",
        [([ones((3, 0))], ones((3, 0))), ([ones((0, 3))], ones((0, 3))), ([ones((1, 4))], full((1, 4), 0.25))]),
    "nothing, reshaped at run time": (18, """(float[m,0,n] x, int64[3] to) => (float[?,?,?] y) {
        y = Reshape<allowzero = 1>(x, to) }""", [([ones((3, 0, 2)), [8, 0, 2]], ones((8, 0, 2)))]),
    # Symbolic sizes
    "a scatter into an axis of one": (18, """(float[n,1] x, int64[n,k] i, float[n,k] u) => (float[n,1] y) {
        y = ScatterElements<axis = 1, reduction = "add">(x, i, u) }""", [([[[1], [2]], [[0, -1], [0, 0]], [[3, 4], [5, 6]]], [[8], [13]])]),
    "joined masks in a vector loop": (18, """(bool[m] a, bool[n] b) => (float[?] y) {
        both = Concat<axis = 0>(a, b)  y = Cast<to = 1>(both) }""", [([[1, 0, 1], [0] * 17 + [1]], [1, 0, 1] + [0] * 17 + [1])]),
    "a free dimension that turns out to be one": (18, "(float[n,2] a, float[3,2] b) => (float[?,2] y) { y = Min(a, b) }",
        [([[[2, 5]], [[1, 9], [3, 4], [7, 7]]], [[1, 5], [2, 4], [2, 5]]),
         ([ones((2, 2)), ones((3, 2))], REFUSED), ([ones((3, 2)), zeros((3, 2))], zeros((3, 2)))]),
    "slice bounds given at run time": (18, """(float[n] x, int64[1] lo, int64[1] hi, int64[1] step) => (float[?] y)
        <int64[1] axes = {0}> { y = Slice(x, lo, hi, axes, step) }""",
        [([[10, 20, 30, 40], [-3], [I64_MAX], [1]], [20, 30, 40]), ([[10, 20, 30, 40], [-9], [2], [1]], [10, 20]),
         ([[10, 20, 30, 40], [9], [-I64_MAX - 1], [-2]], [40, 20]), ([[10, 20, 30], [0], [I64_MAX], [2]], [10, 30])]),
    "reshape target given at run time": (18, "(float[3,4] x, int64[2] to) => (float[?,?] y) { y = Reshape(x, to) }",
        [([ones((3, 4)), [-1, 5]], REFUSED), ([ones((3, 4)), [-1, 6]], ones((2, 6)))]),
    "a target whose product wraps around": (18, """(float[n] x, int64[2] to) => (int64[2] y) {
        r = Reshape<allowzero = 1>(x, to)  y = Shape(r) }""", [([[], [2**32, 2**32]], REFUSED), ([[], [0, 2**32]], [0, 2**32])]),
    "an input of the wrong size": (18, """(float[3] x) => (float[2] y)
        <float[3,2] w = {1, 2, 3, 4, 5, 6}> { y = MatMul(x, w) }""", [([[1, 1]], REFUSED), ([[1, 1, 1]], [9, 12])]),
    "pad up to a multiple": (18, """(float[n] x) => (float[?] y) <int64[1] zero = {0}, int64[1] eight = {8}> {
        n = Shape(x)  minus = Neg(n)  extra = Mod(minus, eight)  pads = Concat<axis = 0>(zero, extra)  y = Pad(x, pads) }""",
        [([zeros(n)], zeros(padded)) for n, padded in [(5, 8), (8, 8), (9, 16)]]),
    "a size that depends on the data": (18, """(float[n] x) => (float[?] y) <float zero = {0}> {
        keep = Greater(x, zero)  kept = Compress(x, keep)  y = Mul(kept, kept) }""",
        [([[1, -2, 3]], [1, 9]), ([[-1, -2]], []), ([[]], [])]),
    # Integers
    "truncating division is not floor division": (18, """(int32[n] x) => (int32[n] y) <int32 six = {6}, int32 one = {1}> {
        a = Mul(x, six)  b = Add(a, one)  y = Div(b, six) }""", [([[-2, -1, 0, 1]], [-1, 0, 0, 1])]),
    "mod takes the divisor's sign": (18, "(int32[2] a, int32[2] b) => (int32[2] y) { y = Mod(a, b) }",
        [([[-7, 7], [4, -4]], [1, -1])]),
    "fmod takes the dividend's sign": (18, "(int32[2] a, int32[2] b) => (int32[2] y) { y = Mod<fmod = 1>(a, b) }",
        [([[-7, 7], [4, -4]], [-3, 3])]),
    "division never raises a signal": (18, "(int32[1] a, int32[1] b) => (int32[1] y) { y = Div(a, b) }",
        [([[1], [0]], REFUSED), ([[-2**31], [-1]], [-2**31])]),
    # Scatter and gather
    "a mean of integers does not wrap": (29, """(int64[2] x, int64[2] i, int64[2] u) => (int64[2] y) {
        y = ScatterElements<reduction = "mean">(x, i, u) }""", [([[I64_MAX, -4], [0, 1], [I64_MAX - 2, 1]], [I64_MAX - 1, -2])]),
    "negative indices": (18, "(float[2,3] x, int64[2,1] i) => (float[2,1] y) { y = GatherElements<axis = 1>(x, i) }",
        [([[[1, 2, 3], [4, 5, 6]], [[-1], [-3]]], [[3], [4]])]),
    "scatter with free sizes": (18, "(float[n] x, int64[k] i, float[k] u) => (float[n] y) { y = ScatterElements(x, i, u) }",
        [([zeros(4), [bad], [1]], REFUSED) for bad in (4, -5, 2**40)]
        + [([zeros(3), [-1, 0], [7, 8]], [8, 0, 7]), ([[1, 2], [], []], [1, 2]), ([zeros(2), [1, 1], [3, 4]], [0, 4])]),
    "a scatter into the result of another": (18, """(float[n] x, int64[k] i, float[k] u) => (float[n] y) {
        once = ScatterElements<reduction = "add">(x, i, u)  twice = ScatterElements<reduction = "add">(once, i, u)
        y = ScatterElements<reduction = "add">(twice, i, u) }""",
        [([[1, 2, 3, 4], [1], [10]], [1, 32, 3, 4]), ([[1], [0, 0, 0], [1, 2, 3]], [19]), ([[5, 6], [], []], [5, 6])]),
    "a scatter whose base is read later": (18, """(float[n] x, int64[k] i, float[k] u) => (float[n] y) {
        once = ScatterElements(x, i, u)  twice = ScatterElements<reduction = "add">(once, i, u)  y = Sub(twice, once) }""",
        [([[1, 2, 3], [1], [10]], [0, 10, 0])]),
    "many updates to one place": (18, """(float[2] x, int64[k,1] i, float[k] u) => (float[2] y) {
        y = ScatterND<reduction = "add">(x, i, u) }""",
        [([zeros(2), ones((100000, 1)), ones(100000)], [0, 100000])]),
    "scatter multiplies integers as integers": (18, """(int32[2] x, int64[2] i, int32[2] u) => (int32[2] y) {
        y = ScatterElements<reduction = "mul">(x, i, u) }""", [([[5, 7], [1, 1], [2, -3]], [5, -42])]),
    # Floating point
    "max keeps NaN": (18, "(float[n] a, float[n] b) => (float[n] y) { y = Max(a, b) }",
        [([[nan, 2] * 9, [2, nan] * 9], [nan] * 18)]),
    "a reduction keeps NaN": (18, "(float[n] x) => (float y) { y = ReduceMax<keepdims = 0>(x) }",
        [([np.where(arange(1025) == at, nan, 1)], nan) for at in (0, 500, 1024)]),
    "attention with nearly every key masked": (18, """(float[1,1] q, float[1,n] k, float[n] mask, float[n,1] v) => (float[1,1] y) {
        s = MatMul(q, k)  masked = Add(s, mask)  p = Softmax(masked)  y = MatMul(p, v) }""",
        [([[[0]], ones((1, 1024)), [-inf] * 1022 + [0, 0], [[9]] * 1022 + [[2], [6]]], [[4]])]),
    "layer norm far from zero": (18, """(float[n,3] x) => (float[n,3] y)
        <float[3] scale = {1, 1, 1}> { y = LayerNormalization(x, scale) }""",
        [([[[50000, 50002, 50004], [7, 7, 7]]], [[-1.22474, 0, 1.22474], [0, 0, 0]])]),
    "ties round to even": (18, "(float[4] x) => (float[4] y) { y = Round(x) }", [([[-3.5, -0.5, 4.5, 6.5]], [-4, 0, 4, 6])]),
    "a lossy cast in a chain stays": (18, "(float[3] x) => (bool[3] y) { i = Cast<to = 6>(x)  y = Cast<to = 9>(i) }",
        [([[0.75, -0.5, 1.5]], [False, False, True])]),
    # Files
    "softmax before opset 13": (11, "(float[1,2,4] x) => (float[1,2,4] y) { y = Softmax(x) }",
        [([zeros((1, 2, 4))], full((1, 2, 4), 0.125))]),
    "names are only names": (18, """(float "a:0", float a_0, float "a/0", float "*/ int") => (float y) {
        y = Sum("a:0", a_0, "a/0", "*/ int") }""", [([1, 2, 4, 8], 15)]),
}
# fmt: on


def declared(port, value):
    return np.asarray(value, onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type))


@pytest.mark.parametrize("name", CASES)
def test_edge(name, target):
    opset, text, runs = CASES[name]
    model = parse(opset, text)
    compiled = pliant.compile(model, target=target)
    for values, expected in runs:
        feed = {
            port.name: declared(port, value) for port, value in zip(model.graph.input, values, strict=True)
        }
        if expected is REFUSED:
            with pytest.raises(pliant.Error):
                compiled.run(feed)
            continue
        expected = declared(model.graph.output[0], expected)
        assert_same(compiled.run(feed)[0], expected)
        if target == "cpu":
            assert_same(pliant.compile(frozen(model, feed)).run({})[0], expected)


def test_computed_sizes_survive_an_empty_batch():
    model = parse(
        18,
        """(float[batch,seq] x) => (y, z) <int64[1] open = {-1}> {
        batch = Shape<end = 1>(x)  count = Size(x)  seq = Div(count, batch)  flat = Reshape(x, open)
        swapped = Concat<axis = 0>(seq, batch)  y = Reshape(flat, swapped)
        rows = Concat<axis = 0>(batch, open)  z = Reshape(y, rows) }""",
    )
    compiled = pliant.compile(model)
    for batch, seq in (2, 3), (0, 3), (2, 0):
        y, z = compiled.run({"x": ones((batch, seq), "f4")})
        assert (y.shape, z.shape) == ((seq, batch), (batch, seq))


@pytest.mark.parametrize("attributes", ["strides = [2]", "dilations = [2]"])
def test_an_infinity_reaches_only_its_own_window_of_a_transposed_convolution(attributes):
    graph = (
        f"(float[1,1,n] x) => (y) <float[1,1,3] w = {{1, 2, 3}}> {{ y = ConvTranspose<{attributes}>(x, w) }}"
    )
    y = pliant.compile(parse(18, graph))(np.float32([[[1, np.inf, 1]]]))[0, 0].tolist()
    inf = np.inf
    assert y == ([1, 2, inf, inf, inf, 2, 3] if "strides" in attributes else [1, inf, 3, inf, 5, inf, 3])
