"""What docs/limits.md promises: a model past a limit is refused quickly, and one just inside it compiles."""

import io
import json
import subprocess
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import helper

import pliant
from conftest import BUILD
from onnx_testing import parse

MAX_NODES = 2**20
CAPS = ["prlimit", f"--as={1 << 30}", "--cpu=10"]


@pytest.fixture
def compile_capped(tmp_path):
    """Returns the refusal, or "". The command is the plain one: a sanitizer would not fit the caps."""

    def compile_(model):
        (tmp_path / "model").write_bytes(contents_of(model))
        command = [*CAPS, BUILD / "pliant", "compile", tmp_path / "model", "--emit", "source"]
        process = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        assert process.returncode == bool(process.stderr), process.stderr
        return process.stderr

    return compile_


def contents_of(model):
    if isinstance(model, onnx.ModelProto):
        return model.SerializeToString()
    return model.encode() if isinstance(model, str) else model


def varint(number):
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def field(tag, contents):
    """Protobuf's own libraries refuse to nest deeply."""
    return varint(tag << 3 | 2) + varint(len(contents)) + contents


def with_nodes(model, nodes):
    """Fields that repeat are merged, so this adds to the model's graph."""
    return model.SerializeToString() + field(7, nodes)


def of_rank(rank):
    return parse(18, f"(float[{','.join(['n'] * rank)}] x) => (y) {{ y = Transpose(x) }}")


def unsqueezed_to(rank):
    return parse(11, f"(float x) => (y) {{ y = Unsqueeze<axes = {list(range(rank))}>(x) }}")


def nested_ifs(depth):
    node = helper.make_node("Neg", ["x"], ["y"]).SerializeToString()
    result = field(12, field(1, b"y"))
    plain = helper.make_graph(
        [helper.make_node("Abs", ["x"], ["y"])], "", [], [onnx.ValueInfoProto(name="y")]
    )
    for level in range(depth):
        test = helper.make_node("Greater", ["x", f"c{level}"], [f"b{level}"]).SerializeToString()
        bound = helper.make_node("Constant", [], [f"c{level}"], value_float=float(level)).SerializeToString()
        inner = node if level else field(1, node)
        branch = onnx.AttributeProto(name="then_branch", type="GRAPH").SerializeToString()
        node = helper.make_node("If", [f"b{level}"], ["y"], else_branch=plain).SerializeToString()
        node = field(1, bound) + field(1, test) + field(1, node + field(5, branch + field(6, inner + result)))
    return with_nodes(parse(18, "(float x) => (y) {}"), node)


def calling_functions(depth, calls=1):
    model = parse(18, f"(float[n] x) => (y) {{ y = local.f{depth - 1}(x) }}")
    for level in range(depth):
        op = {"op_type": f"f{level - 1}", "domain": "local"} if level else {"op_type": "Tanh"}
        nodes = [helper.make_node(inputs=[f"t{k}"], outputs=[f"t{k + 1}"], **op) for k in range(calls)]
        model.functions.append(helper.make_function("local", f"f{level}", ["t0"], [f"t{calls}"], nodes, []))
    return model


def text(expression):
    return f"input x: f32[n]\ny[i < n] = {expression}\noutput y"


def nested_text(depth):
    return text("tanh(" * depth + "x[i]" + ")" * depth)


def long_sum(terms):
    return text(" + ".join(["x[i]"] * terms))


def nested_choices(depth):
    return text("".join(f"x[i] < {k} ? {k} : " for k in range(depth)) + "0")


def nested_indices(depth):
    return "input x: i64[n]\ny[i < n] = " + "x[" * depth + "i" + "]" * depth + "\noutput y"


def nested_sizes(depth):
    return "input x: f32[n, m]\ny[i < " + "max(m, " * depth + "n" + " // 2)" * depth + "] = 1\noutput y"


def pt2_with(document):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("model/models/model.json", document)
        for kind in "weights", "constants":
            archive.writestr(f"model/data/{kind}/model_{kind}_config.json", '{"config": {}}')
    return file.getvalue()


def pt2_of(graph, signature):
    module = {"graph": graph, "signature": signature}
    return pt2_with(
        json.dumps({"schema_version": {"major": 8}, "graph_module": module, "range_constraints": {}})
    )


def pt2_of_size(expression):
    """It returns its input, whose sizes are n, m and the expression."""
    n, m = "Symbol('n')", "Symbol('m')"
    sizes = [{"as_expr": {"expr_str": size}} for size in (n, m, expression(n, m))]
    graph = {"nodes": [], "tensor_values": {"x": {"dtype": 7, "layout": 7, "sizes": sizes}}}
    x = {"arg": {"as_tensor": {"name": "x"}}}
    return pt2_of(graph, {"input_specs": [{"user_input": x}], "output_specs": [{"user_output": x}]})


def nested_divisions(depth):
    return pt2_of_size(lambda n, m: f"FloorDiv({n}{f', {m}' * depth})")


@pytest.mark.parametrize(
    ("build", "inside", "past", "message"),
    [
        (of_rank, 16, 17, "more than 16 axes"),
        (unsqueezed_to, 16, 17, "the limit of 16"),
        (nested_ifs, 31, 32, "nest more than 32 deep"),
        (calling_functions, 63, 64, "nest more than 64 deep"),
        (nested_text, 990, 1001, "more than 1000 levels deep"),
        (long_sum, 990, 1001, "more than 1000 levels deep"),
        (nested_choices, 990, 1001, "more than 1000 levels deep"),
        (nested_indices, 50, 1001, "more than 1000 levels deep"),
        (nested_sizes, 50, 1001, "more than 1000 levels deep"),
    ],
)
def test_inside_and_past_a_limit(compile_capped, build, inside, past, message):
    assert compile_capped(build(inside)) == ""
    for size in past, 3000:
        assert message in compile_capped(build(size))


@pytest.mark.parametrize(
    "build",
    [
        lambda: with_nodes(of_rank(1), field(1, field(4, b"Neg")) * MAX_NODES),
        lambda: calling_functions(40, calls=2),
        lambda: "input x: f32[n]\n" + "".join(f"y{k}[i<n]=x[i]+{k}\n" for k in range(MAX_NODES + 1)),
        lambda: pt2_of({"nodes": [{}] * (MAX_NODES + 1)}, {}),
    ],
    ids=["onnx", "functions", "text", "pt2"],
)
def test_too_many_nodes(compile_capped, build):
    assert f"more than {MAX_NODES} nodes" in compile_capped(build())


@pytest.mark.parametrize("inside", [500, pytest.param(4000, marks=pytest.mark.full)])
def test_a_deep_size(compile_capped, inside):
    assert compile_capped(nested_divisions(inside)) == ""
    assert "more than 4096 levels" in compile_capped(nested_divisions(10**5))


def test_a_size_that_doubles_at_each_level(compile_capped):
    model = pt2_of_size(lambda n, m: "Pow(Max(" * 40 + n + f", {m}), Integer(2))" * 40)
    assert "more than 2^20 operations" in compile_capped(model)


def test_an_op_is_not_written_out_once_for_each_element(compile_capped):
    assert compile_capped(parse(18, "(float[n,2147483647] x) => (y) { y = Unique<axis = 0>(x) }")) == ""


def test_a_chain_of_appends_takes_linear_memory(compile_capped):
    appends = " ".join(f"s{k + 1} = SequenceInsert(s{k}, x)" for k in range(50_000))
    graph = f"(float[n] x) => (y) {{ s0 = SequenceEmpty() {appends} y = SequenceLength(s50000) }}"
    assert compile_capped(parse(18, graph)) == ""


def test_nested_json(compile_capped):
    assert "maximum parsing depth" in compile_capped(pt2_with("[" * 10**6))


def test_the_callers_stack_may_be_tiny():
    usual = threading.stack_size(32 << 10)
    try:
        with ThreadPoolExecutor() as thread:
            run = thread.submit(lambda: pliant.compile(long_sum(990).encode())(np.ones(3, "f4")))
    finally:
        threading.stack_size(usual)
    assert run.result().tolist() == [990] * 3


HUGE = "<int64[1] size = {1099511627776}, int64 zero = {0}, int64 one = {1}, int64 end = {1099511627776}>"
NOISE = "r = Range(zero, end, one)  f = Cast<to = 1>(r)  noise = Sin(f)  "
DOUBLINGS = "".join(f"d{k + 1} = Concat<axis = 0>(d{k}, d{k})  " for k in range(40))


@pytest.mark.parametrize(
    "graph",
    [
        f"() => (y) {HUGE} {{ y = ConstantOfShape(size) }}",
        f"() => (y) {HUGE} {{ {NOISE} y = ReduceMax(noise) }}",
        f"(float[n] x) => (y) {HUGE} {{ {NOISE} at = ArgMax(noise)  y = Tile(x, at) }}",
        f"(float[n] x) => (y) {HUGE} {{ {NOISE} y = Compress(x, noise) }}",
        f"(float[n,k] x) => (y) {HUGE} {{ {NOISE} y = MatMul(x, noise) }}",
        f"() => (y) <float[3] d0 = {{1, 5, 2}}> {{ {DOUBLINGS} y = Sin(d40) }}",
        "(float[n,k] x) => (y) <float[2,1] w = {1, 2}, int64[2] r = {65536, 65536}> "
        "{ v = Tile(w, r)  y = MatMul(x, v) }",
    ],
)
def test_huge_constants_are_left_to_run_time(compile_capped, graph):
    assert compile_capped(parse(18, graph)) == ""


def test_weights_past_the_allowance_are_packed_at_run_time():
    constants = "<float[2,2] w = {1, 2, 3, 5}, int64[2] r = {4096, 4200}>"
    model = pliant.compile(
        parse(18, f"(float[n,8192] x) => (y) {constants} {{ v = Tile(w, r)  y = MatMul(x, v) }}")
    )
    assert "weights: 64 bytes" in model.describe()
    assert model(np.ones((1, 8192), "f4")).tolist() == [[4 * 4096, 7 * 4096] * 4200]


def test_a_huge_sparse_constant_is_left_to_run_time(compile_capped):
    model = parse(18, "(int64[n] at) => (y) { y = Gather(w, at) }")
    values, indices = helper.make_tensor("w", 1, [2], [3, 4]), helper.make_tensor("", 7, [2], [1, 7])
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2**40]))
    assert compile_capped(model) == ""


def test_a_huge_constant_is_refused_where_it_must_be_known(compile_capped):
    graph = f"(float[n,m] x) => (y) {HUGE} {{ {NOISE} at = ArgMax(noise)  y = ReduceSum(x, at) }}"
    assert "too costly to compute" in compile_capped(parse(18, graph))
