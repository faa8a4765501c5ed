"""If, Loop and Scan against ONNX Runtime, each compiled once and run at several sizes.

Every model has the inputs x: float[a, b], c: bool and n: int64, and its outputs are the tensors of the
main graph whose names start with y. The scalars zero, one and two are floats, and i0, i1 and i2 integers.
"""

import itertools
import re

import numpy as np
import onnx
import pytest

import pliant
from onnx_testing import assert_same, parse, session_of

CONSTANTS = """float zero = {0}, float one = {1}, float two = {2}, int64 i0 = {0}, int64 i1 = {1},
    int64 i2 = {2}, int64[1] v0 = {0}, int64[1] v1 = {1}, int64[1] flat = {-1}, bool yes = {1}"""


def branch(nodes, outputs):
    return f"g () => ({outputs}) {{ {nodes} }}"


def if_(results, condition, then, otherwise):
    return f"{results} = If<then_branch = {branch(*then)}, else_branch = {branch(*otherwise)}>({condition})"


def loop(results, inputs, carried, nodes, outputs, index="i"):
    """The body's first output says whether to go on; it may be `go`, which is the condition passed on."""
    nodes += f" go_{index} = Identity(went_{index})"
    parameters = ", ".join(filter(None, [f"int64 {index}, bool went_{index}", carried]))
    outputs = re.sub(r"^go\b", f"go_{index}", outputs)
    return f"{results} = Loop<body = g ({parameters}) => ({outputs}) {{ {nodes} }}>({inputs})"


def scan(results, inputs, parameters, nodes, outputs, settings="num_scan_inputs = 1"):
    return f"{results} = Scan<{settings}, body = g ({parameters}) => ({outputs}) {{ {nodes} }}>({inputs})"


ROWS = "s = Shape(x)  rows = Gather(s, i0)  "
POSITIVE = "p = Greater({0}, zero)  {1} = NonZero(p)"
CASES = {
    "branches of one shape": if_("y", "c", ("t = Exp(x)", "t"), ("e = Neg(x)", "e")),
    "branches of two shapes": if_("r", "c", ("t = Concat<axis = 0>(x, x)", "t"), ("e = Transpose(x)", "e"))
    + "y = Relu(r)  y2 = Shape(r)  y3 = ReduceSum(r, v0)",
    "a condition on sizes": ROWS
    + "k = Greater(rows, i1)"
    + if_("y", "k", ("t = Gather(x, i1)", "t"), ("e = ReduceSum<keepdims = 0>(x, v0)", "e")),
    "results that are inputs, constants, or each other": "o = Exp(x)"
    + if_(
        "y, y2, y3, y4",
        "c",
        ("t = Identity(x)  t2 = Identity(one)  t3 = Abs(x)  t4 = Identity(t3)", "t, t2, t3, t4"),
        ("e = Identity(o)  e2 = Identity(two)  e3 = Identity(o)  e4 = Abs(x)", "e, e2, e3, e4"),
    )
    + "y5 = Abs(x)  y6 = Neg(o)",
    "the same size read in both branches and after": if_(
        "y", "c", (POSITIVE.format("x", "t"), "t"), (POSITIVE.format("x", "f") + " e = Neg(f)", "e")
    )
    + "q = Greater(x, zero)  y2 = NonZero(q)",
    "a shape as a result": if_("s", "c", ("t = Shape(x)", "t"), ("w = Transpose(x)  e = Shape(w)", "e"))
    + "y = ConstantOfShape(s)",
    "nested branches": "k = Greater(n, i1)"
    + if_(
        "y",
        "c",
        (if_("t", "k", ("tt = Concat<axis = 1>(x, x)", "tt"), ("te = Sin(x)", "te")), "t"),
        (if_("e", "k", ("et = Sin(x)", "et"), ("w = Transpose(x)  ee = MatMul(x, w)", "ee")), "e"),
    ),
    "a counted loop": loop("y", "n, , x", "h", "t = Mul(h, x)  u = Add(t, one)", "go, u"),
    "the index": loop("y, y2", "n, yes, i0", "k", "u = Add(k, i)  r = Mul(u, i)", "go, u, r"),
    "tensors that trade places": "z = Exp(x)"
    + loop(
        "y, y2, y3",
        "n, , x, z, x",
        "p, q, r",
        "u = Identity(q)  v = Identity(p)  w = Add(r, p)",
        "go, u, v, w",
    ),
    "one tensor carried twice and stacked": loop(
        "y, y2, y3, y4",
        "n, , x, x",
        "p, q",
        "u = Add(p, q)  v = Identity(u)  w = Identity(u)  r = Identity(p)",
        "go, u, v, w, r",
    ),
    "a tensor that is carried unchanged": loop(
        "y, y2", "n, , x, x", "p, q", "u = Identity(p)  v = Mul(p, q)", "go, u, v"
    ),
    "a tensor that grows": loop("r", "n, , x", "h", "t = Tanh(h)  u = Concat<axis = 0>(t, x)", "go, u")
    + "y = ReduceSum(r, v0)  y2 = Identity(r)",
    "sizes that trade places": loop("y", "n, , x", "h", "t = Transpose(h)  u = Add(t, one)", "go, u"),
    "a tensor that is only reshaped": loop(
        "y", "n, , x", "h", "t = Transpose(h)  s = Shape(t)  u = Reshape<allowzero = 1>(h, s)", "go, u"
    ),
    "a size that depends on data": "f = Reshape(x, flat)"
    + loop(
        "y", "n, , f", "h", "m = Sin(h)  p = Greater(m, zero)  t = Compress(h, p)  u = Add(t, two)", "go, u"
    ),
    "a while loop": "f = Cast<to = 1>(n)"
    + loop(
        "y, y2, y3",
        ", c, one, x",
        "k, h",
        "u = Mul(k, two)  v = Add(h, u)  t = Mul(f, f)  more = Less(u, t)  r = Neg(v)",
        "more, u, v, r",
    ),
    "a count and a condition": loop(
        "y, y2", "n, c, x", "h", "u = Sin(h)  more = Less(i, i2)  r = Cos(u)", "more, u, r"
    ),
    "rows whose size is read in the loop": loop(
        "y", "n, ", "", POSITIVE.format("x", "z") + " r = Add(z, i)", "go, r"
    ),
    "a row for each index": ROWS + loop("y", "rows, ", "", "r = Gather(x, i)", "go, r"),
    "what one iteration reads, the next reads too": "o = Exp(x)  w = Transpose(o)"
    + loop("y", "n, , x", "h", "m = MatMul(w, h)  s = Softmax(m)  t = MatMul(h, s)  u = Softmax(t)", "go, u"),
    "work that never changes": loop(
        "y, y2",
        "n, , x",
        "h",
        "e = Softmax(h)  r = Sin(e)  w = Transpose(x)  m = MatMul(w, x)  s = Softmax(m)  u = MatMul(e, s)",
        "go, u, r",
    ),
    "scatters into what is carried and what is not": ROWS
    + "o = Exp(x)  k = Unsqueeze(rows, v0)"
    + loop(
        "y, y2, y3, y4",
        "rows, , x, x",
        "h, q",
        "at = Unsqueeze(i, v0)  row = Gather(o, i)  new = Neg(row)  t = ScatterND(h, at, new)  "
        'u = ScatterND<reduction = "add">(t, v0, row)  v = ScatterND(q, at, row)  old = Sin(q)  '
        "w = ScatterND(o, at, new)  r = Cos(w)",
        "go, u, v, old, r",
    ),
    "a branch in a loop": loop(
        "y, y2",
        "n, , x",
        "h",
        "m = Mod(i, i2)  k = Equal(m, i0)"
        + if_(
            "u, r",
            "k",
            ("t = Concat<axis = 1>(h, x)  t2 = Sin(x)", "t, t2"),
            ("e = Identity(h)  e2 = Cos(x)", "e, e2"),
        ),
        "go, u, r",
    ),
    "a loop in a loop in a branch": if_(
        "y, y2",
        "c",
        (
            loop(
                "t, t2",
                "n, , x",
                "h",
                loop("u, v", "i, , h", "k", "w = Add(k, x)  z = Identity(j)", "go, w, z", "j")
                + "r = ReduceSum<keepdims = 0>(v)",
                "go, u, r",
            ),
            "t, t2",
        ),
        ("e = Neg(x)  e2 = Shape(x)", "e, e2"),
    ),
    "a scan": "z = ReduceSum<keepdims = 0>(x, v0)"
    + scan("y, y2", "z, x", "h, row", "u = Add(h, row)  r = Tanh(u)", "u, r"),
    "a scan along other axes, backwards": "w = Transpose(x)"
    + scan(
        "y, y2, y3",
        "zero, x, w",
        "h, p, q",
        "r = Sub(p, q)  t = ReduceL1<keepdims = 0>(r)  u = Add(h, t)  r2 = Mul(p, u)",
        "u, r, r2",
        "num_scan_inputs = 2, scan_input_axes = [-1, 0], scan_input_directions = [0, 1], "
        "scan_output_axes = [1, 0], scan_output_directions = [1, 0]",
    ),
}
PARTS = "p = SplitToSequence<axis = 1>(x, i2)  "
JOIN = "  y = ConcatFromSequence<axis = 1>(q)  y2 = SequenceLength(q)"
CASES |= {
    "a list": "w = Transpose(x)  s = SequenceConstruct(x, two, w)  t = SequenceInsert(s, one, i1)  "
    "u = SequenceErase(t, i0)  y = SequenceAt(u, i2)  y2 = SequenceLength(u)  y3 = SequenceAt(u, i0)",
    "two lists made from one": "e = Exp(x)  m = Neg(x)  r = SequenceConstruct(x)  s = SequenceInsert(r, x)  "
    "t = SequenceInsert(s, e)  u = SequenceInsert(s, m)  y = ConcatFromSequence<axis = 0>(t)  "
    "y2 = ConcatFromSequence<axis = 0>(u)",
    "a list at a late position": "w = Transpose(x)  e = Exp(x)  s = SequenceConstruct(x, w, e)  "
    "k = Min(n, i2)  y = SequenceAt(s, k)  t = SequenceErase(s, k)  y2 = SequenceAt(t, i1)  "
    "u = SequenceInsert(s, w, k)  y3 = SequenceAt(u, i2)",
    "parts of a free size": PARTS + "q = SequenceInsert(p, x, i0)" + JOIN + "  y3 = SequenceAt(q, flat)",
    "rows, stacked again": "p = SplitToSequence<keepdims = 0>(x)  e = ReduceSum<keepdims = 0>(x, v0)  "
    "q = SequenceInsert(p, e)  y = ConcatFromSequence<axis = -1, new_axis = 1>(q)",
    "parts of late lengths": "s = Shape<end = 1>(x)  k = ConstantOfShape<value = int64[1] {1}>(s)  "
    "l = Concat<axis = 0>(v0, k)  q = SplitToSequence(x, l)  y = ConcatFromSequence<axis = 0>(q)  "
    "y2 = SequenceAt(q, flat)",
    "a map": PARTS
    + "r = SequenceMap<body = g (float[] e, float[] f) => (float[] u) "
    + "{ t = Concat<axis = 1>(e, f)  u = Sin(t) }>(p, x)  q = SequenceInsert(r, x)"
    + JOIN,
    "sequences from branches": if_(
        "q", "c", ("t = SequenceConstruct(x, x)", "t"), (PARTS + "e = SequenceInsert(p, x)", "e")
    )
    + JOIN,
    "a sequence that a loop appends to": "s = SequenceEmpty()"
    + loop("r, y3", "n, , s, x", "l, h", "u = Concat<axis = 1>(h, x)  m = SequenceInsert(l, u)", "go, m, u")
    + "q = SequenceInsert(r, x)"
    + JOIN,
    "a sequence that a loop reads too": "s = SequenceConstruct(x)"
    + loop("q", "n, , s", "l", "e = SequenceAt(l, i)  u = Cos(e)  m = SequenceInsert(l, u)", "go, m")
    + JOIN,
    "a sequence that a loop sometimes appends to": "s = SequenceEmpty()"
    + loop(
        "r",
        "n, , s",
        "l",
        "k = Greater(i, i1)" + if_("m", "k", ("t = SequenceInsert(l, x)", "t"), ("e = Identity(l)", "e")),
        "go, m",
    )
    + "q = SequenceInsert(r, x)"
    + JOIN,
    "an optional": if_("o", "c", ("t = Optional<type = float[2,2]>()", "t"), ("e = Optional(x)", "e"))
    + "y = OptionalHasElement(o)"
    + if_("y2", "y", ("t2 = OptionalGetElement(o)", "t2"), ("e2 = Neg(x)", "e2")),
}


def build(nodes, opset=18, inputs="float[a,b] x, bool c, int64 n"):
    nodes = re.sub(r"(?<=\()(?=,)|(?<=, )(?=[,)])", '""', nodes)
    model = parse(opset, f"({inputs}) => () <{CONSTANTS}> {{ {nodes} }}")
    names = [name for node in model.graph.node for name in node.output if name.startswith("y")]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return model


def feed_of(shape, c=True, n=0):
    x = np.random.default_rng(abs(n)).standard_normal(shape).astype(np.float32)
    return {"x": x, "c": np.array(c), "n": np.array(n)}


def assert_agrees(compiled, oracle, feed):
    for actual, expected in zip(compiled.run(feed), oracle.run(None, feed), strict=True):
        # With no iterations, ONNX Runtime does not know the shape of a row.
        if expected.shape[:1] == (0,):
            assert (actual.dtype, len(actual)) == (expected.dtype, 0)
        else:
            assert_same(actual, expected)


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_onnx_runtime(name, target):
    model = build(CASES[name])
    compiled, oracle = pliant.compile(model, target=target), session_of(model)
    shapes = [(3, 5), (1, 1), (17, 2), (2, 70)]
    # ONNX Runtime's Scan and its MatMul refuse empty tensors.
    if not re.search("Scan|MatMul", CASES[name]):
        shapes += [(0, 3), (2, 0)]
    for shape, c, n in itertools.product(shapes, [True, False], [0, 1, 2, 5, -1]):
        assert_agrees(compiled, oracle, feed_of(shape, c, n))


@pytest.mark.parametrize("name", CASES)
def test_the_printed_graph_parses_back(name, tmp_path, command):
    onnx.save(build(CASES[name]), tmp_path / "model.onnx")
    (tmp_path / "model.txt").write_text(command("compile", tmp_path / "model.onnx", "--emit", "graph").stdout)
    assert "kernel" in command("compile", tmp_path / "model.txt", "--emit", "loops").stdout


def test_results_are_not_copied_and_work_is_not_repeated(tmp_path, command):
    def loops_of(name):
        onnx.save(build(CASES[name]), tmp_path / "model.onnx")
        return command("compile", tmp_path / "model.onnx", "--emit", "loops").stdout

    assert "slot" not in loops_of("branches of one shape").split("\nif ")[1]
    assert "copy" not in loops_of("a counted loop").split("\nloop ")[1].split("repeat")[0]
    assert "is 0:\nkernel matmul" in loops_of("work that never changes")


@pytest.mark.parametrize("rows", ["a", "0"])
def test_a_scan_of_nothing_keeps_the_shape_of_a_row(rows):
    model = pliant.compile(build(CASES["a scan"], inputs=f"float[{rows},b] x"))
    state, stacked = model(np.zeros((0, 4), np.float32))
    assert (state.tolist(), stacked.shape) == ([0] * 4, (0, 4))


def test_a_batch_of_scans_with_lengths():
    nodes = scan(
        "y, y2",
        "k, h, x",
        "float[2] p, float[2] q",
        "u = Add(p, q)  r = Neg(u)",
        "float[2] u, float[2] r",
        "num_scan_inputs = 1, directions = [1]",
    )
    model = build(nodes, 8, "int64[a] k, float[a,2] h, float[a,b,2] x")
    x = feed_of((3, 4, 2))["x"]
    assert_agrees(
        pliant.compile(model), session_of(model), {"k": np.array([4, 1, 3]), "h": x[:, 0] * 2, "x": x}
    )


def test_many_rows_of_unknown_number(target):
    model = pliant.compile(
        build(loop("y", ", c", "", "more = Less(i, n)  r = Mul(i, i)", "more, r")), target=target
    )
    n = 200_000 if target == "cpu" else 3000  # a device is waited for in each iteration
    assert_same(model.run(feed_of((1, 1), n=n))[0], np.arange(n + 1) ** 2)


@pytest.mark.parametrize("region", ["then", "else", "loop"])
def test_a_check_that_must_fail_fails_only_when_it_is_reached(region, target):
    bad, good = ("t = Concat<axis = 0>(x, x)  u = Add(t, x)", "u"), ("e = Neg(x)", "e")
    nodes = {
        "then": if_("y", "c", bad, good),
        "else": "k = Not(c)" + if_("y", "k", good, bad),
        "loop": "e = Neg(x)" + loop("y", "n, c, e", "h", bad[0], "go, u"),
    }
    model = pliant.compile(build(nodes[region], inputs="float[3,b] x, bool c, int64 n"), target=target)
    with pytest.raises(pliant.Error, match="Add"):
        model.run(feed_of((3, 2), True, 1))
    feed = feed_of((3, 2), False, 1)
    assert_same(model.run(feed)[0], -feed["x"])


def test_a_sparse_constant_too_large_to_fold_serves_every_region():
    nodes = if_("y", "c", ("t = Gather(w, n)", "t"), ("e = Gather(w, i1)", "e")) + "y2 = Gather(w, n)"
    model = build(nodes)
    values, indices = (
        onnx.numpy_helper.from_array(np.int8([3, 4]), "w"),
        onnx.numpy_helper.from_array(np.array([1, 5])),
    )
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [2**27]))
    compiled = pliant.compile(model)
    assert compiled.run(feed_of((1, 1), False, 5)) == [3, 4]
    assert compiled.run(feed_of((1, 1), True, 5)) == [4, 4]


def test_rows_must_have_one_shape():
    model = pliant.compile(build(loop("y", "n, ", "", "r = Range(i0, i, i1)", "go, r")))
    assert model.run(feed_of((1, 1), n=1))[0].shape == (1, 0)
    with pytest.raises(pliant.Error, match="has the size 1 where 0 is expected"):
        model.run(feed_of((1, 1), n=2))


def nested_loops(depth):
    if not depth:
        return "y0 = Neg(x)"
    return loop(f"y{depth}", "n, , x", f"h{depth}", nested_loops(depth - 1), f"go, y{depth - 1}", f"j{depth}")


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (if_("y", "c", ("t = Reshape(x, flat)", "t"), ("e = Neg(x)", "e")), "the rank depends on the branch"),
        (loop("y", "n, , x", "h", "u = Unsqueeze(h, v0)", "go, u"), "carried tensor 0 must have one type"),
        (loop("y", "n, , x", "h, k", "u = Neg(h)", "go, u"), "'body' must be a graph with 3 inputs"),
        (nested_loops(9), "loops nest more than 8 deep"),
    ],
    ids=["branch ranks", "carried rank", "inputs", "depth"],
)
def test_refusals(nodes, message):
    with pytest.raises(pliant.Error, match=message):
        pliant.compile(build(nodes))


def test_an_append_whose_result_has_no_name_is_refused():
    model = build(
        "s = SequenceEmpty()"
        + loop("q", "n, , s", "l", "m, other = SequenceInsert(l, x, )", "go, other")
        + "y = SequenceLength(q)"
    )
    model.graph.node[1].attribute[0].g.node[0].output[0] = ""
    with pytest.raises(pliant.CompileError, match="output 1, 'other', is not supported"):
        pliant.compile(model)
