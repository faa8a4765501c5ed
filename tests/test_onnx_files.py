"""ONNX files as tools write them, and files that are wrong."""

import gzip
import pickle
import random
import struct

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import pliant
from onnx_testing import assert_same, parse

X = np.array([1, -2, 3], "f4")
WEIGHTS = np.array([10, 20, 40], "f4")


def adding(weights):
    """A model that adds a tensor to its input."""
    model = parse(18, "(float[3] x) => (float[3] y) { y = Add(x, w) }")
    model.graph.initializer.append(weights)
    return model


def refusal(source, **options):
    with pytest.raises(pliant.Error) as caught:
        pliant.compile(source, **options)
    return str(caught.value)


@pytest.mark.parametrize(
    ("contents", "identity"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 90387606\n", "Git LFS pointer"),
        (b"<!DOCTYPE html>\n<html><body>Sign in</body></html>", "HTML page"),
        (b"PK\3\4" + bytes(26) + b"archive/data.pkl", "PyTorch checkpoint"),
        (pickle.dumps({"weight": [1.0]}), "pickled checkpoint"),
        (struct.pack("<Q", 8) + b'{"w":{}}', "safetensors checkpoint"),
        (b"GGUF\3\0\0\0" + bytes(16), "GGUF checkpoint"),
        (gzip.compress(b"model"), "gzip"),
        ("input x: f32[n]".encode("utf-16"), "save it as UTF-8"),
        (b"", "empty"),
    ],
)
def test_a_file_that_is_no_model_is_named(tmp_path, contents, identity):
    (tmp_path / "model.onnx").write_bytes(contents)
    assert identity in refusal(tmp_path / "model.onnx")


def test_a_model_truncated_anywhere_is_refused():
    whole = adding(numpy_helper.from_array(WEIGHTS, "w")).SerializeToString()
    for length in range(3, len(whole)):
        assert "truncated" in refusal(whole[:length])


def test_a_damaged_model_is_refused_or_imported():
    model = parse(
        18,
        """(float[n,2,4,4] x) => (y)
        <float[2,2,1,1] w = {1, 2, 3, 4}, int64[2] to = {0, -1}, int64[2] i = {0, 3}> {
        c = Conv<strides = [2, 2], pads = [1, 1, 0, 0]>(x, w)  r = Reshape(c, to)  s = Gather<axis = 1>(r, i)
        y = Einsum<equation = "ij->j">(s) }""",
    )
    generator, refused = random.Random(0), 0
    for _ in range(1000):
        damaged = bytearray(model.SerializeToString())
        damaged[generator.randrange(len(damaged))] = generator.choice([0, 1, 2, 7, 127, 255])
        try:
            pliant.compile(damaged, emit="graph")
        except pliant.Error:
            refused += 1
    assert 0 < refused < 1000


def test_nesting_is_bounded():
    def field(number, payload):
        size = bytes([len(payload) & 127 | 128, len(payload) >> 7 & 127 | 128, len(payload) >> 14])
        return bytes([number << 3 | 2]) + size + payload

    graph, is_graph = b"", onnx.AttributeProto(type=onnx.AttributeProto.GRAPH).SerializeToString()
    for _ in range(10000):
        graph = field(1, field(5, is_graph + field(6, graph)))
    header = onnx.ModelProto(ir_version=10, opset_import=[helper.make_opsetid("", 18)]).SerializeToString()
    assert "nest more than" in refusal(header + field(7, graph))


def test_an_op_without_a_name_is_unsupported():
    model = parse(18, "(float x) => (y) { y = Neg(x) }")
    model.graph.node[0].op_type = ""
    assert "not supported: ''" in refusal(model)


def test_unsupported_ops_are_listed_together_and_once():
    graph = "(float[3] x) => (y) { a = Foo(x)  b = my.Bar(a)  c = Foo(b)  y = Gelu(c)  unused = Baz(x) }"
    assert refusal(parse(18, graph)).endswith("not supported: Foo, my.Bar, Gelu at opset 18")


@pytest.mark.parametrize(
    ("opset", "graph", "message"),
    [
        (18, "(float[3] x) => (y) { y = Add(x, z) }", "no tensor named 'z'"),
        (18, "(float[3] x) => (y) { z = Neg(y)  y = Add(x, z) }", "depends on itself"),
        (18, "(float[3] x) => (y) { y = Neg(x)  y = Abs(x) }", "'y' is defined twice"),
        (18, "(float[3] x) => (y) { [sum] y = Add(x) }", "node 'sum' (Add): input 1, 'y', is missing"),
        (18, "(float[3] x) => (y) { y = Neg(x, x) }", "it has 2 inputs, and takes at most 1"),
        (18, "(float[3] x) => (y) { y, z = Neg(x) }", "output 1, 'z', is not supported"),
        (18, "(float[3] x) => (y) { y = Relu<slope = 1>(x) }", "the attribute 'slope' is not supported"),
        (18, "(float[3] x) => (y) { y = Concat(x, x) }", "the attribute 'axis' is missing"),
        (18, "(float[3] x) => (y) { y = Softmax<axis = 1>(x) }", "axis 1 is outside rank 1"),
        (18, "(float[3] x) => (y) { y = Softmax<axis = 0.5>(x) }", "'axis' must hold integers"),
        (18, "(float[3,2] x) => (y) { y = Transpose<perm = [0, 0]>(x) }", "axis 0 comes twice in 'perm'"),
        (20, '(float[3] x) => (y) { y = Gelu<approximate = "no">(x) }', "must be one of: none tanh"),
        (18, "(float[3] x, float[2] z) => (y) { y = Add(x, z) }", "the shapes [3] and [2] do not broadcast"),
        (18, "(float[3] x, int64[3] z) => (y) { y = Add(x, z) }", "f32 and i64"),
        (18, "(bool[3] x) => (y) <int64 a = {0}> { y = CumSum(x, a) }", "add does not take bool"),
        (18, "(float[3,2] x) => (y) { y = MatMul(x, x) }", "cannot multiply [3, 2] by [3, 2]"),
        (
            18,
            "(float[2,2] x, float[2] z) => (y) { y = Concat<axis = 1>(" + "x, " * 64 + "z) }",
            "must have rank 2",
        ),
        (
            18,
            "(float[n,3] x, int64[n] labels, float w) => (y) { y = NegativeLogLikelihoodLoss(x, labels, w) }",
            "what is indexed must have rank",
        ),
        (18, "(float[3] x, int64[1] a) => (y) { y = ReduceSum(x, a) }", "'axes' has to be constant"),
        (18, "(float[3] x, int64[n] s) => (y) { y = Reshape(x, s) }", "'shape' must be a short list"),
        (18, "(float[n] x) => (y) { y = Squeeze(x) }", "the rank depends on whether axis 0 of [n]"),
        (18, "(float[] x) => (y) { y = Neg(x) }", "input 'x': its rank is not given"),
        (18, "(string[3] x) => (y) { y = Identity(x) }", "input 'x': string tensors are not supported"),
        (18, "(float[3] x) => (y) <float[3] w = {1, 2}> { y = Add(x, w) }", "needs 12 bytes but has 8"),
    ],
)
def test_a_wrong_graph_gets_its_reason(opset, graph, message):
    assert message in refusal(parse(opset, graph))


def test_initializers_listed_as_inputs_nodes_out_of_order_and_stale_shapes():
    model = parse(
        18,
        """(float[3] x, float[3] w) => (float[7,7] y) <float[3] w = {10, 20, 40}, int64[9] z> {
        y = Neg(z)  z = Add(x, w) }""",
    )
    model.ir_version = 99
    assert_same(pliant.compile(model).run({"x": X})[0], -(X + WEIGHTS))


def test_a_long_chain_in_reverse_order():
    nodes = [helper.make_node("Identity", [f"t{k}"], [f"t{k + 1}"]) for k in reversed(range(50000))]
    model = parse(18, "(float[3] t0) => (t50000) {}")
    model.graph.node.extend(nodes)
    assert_same(pliant.compile(model).run({"t0": X})[0], X)


@pytest.mark.parametrize("size", [-1, None, "", "None", "?"])
def test_unnamed_sizes_are_unrelated(size):
    model = parse(18, "() => (y) { y = Concat<axis = 0>(a, b, c) }")
    for name, declared in ("a", size), ("b", size), ("c", "a[0]"):
        model.graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, [declared]))
    feed = {"a": X, "b": X[:1], "c": X[:2]}
    assert_same(pliant.compile(model).run(feed)[0], np.concatenate(list(feed.values())))


def test_names_may_hold_any_characters():
    size, first, second = "n + 1 */ %s {}", 'a\0"\n%n', "a\0\\\u00e9"
    nodes = [
        helper.make_node("Neg", ["x"], [first], name="#include <{}> %s"),
        helper.make_node("Abs", ["x"], [second]),
        helper.make_node("Div", [first, second], ["y"], name='"); %n {} \\'),
    ]
    ports = [[helper.make_tensor_value_info(name, TensorProto.INT32, [size])] for name in "xy"]
    model = helper.make_model(
        helper.make_graph(nodes, "g", *ports), opset_imports=[helper.make_opsetid("", 18)]
    )
    assert_same(pliant.compile(model).run({"x": X.astype("i4")})[0], np.array([-1, 1, -1], "i4"))


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"])
def test_elements_in_typed_fields(dtype):
    values = np.array([-3, 0, 100]).astype(dtype)
    model = parse(18, "() => (y) { y = Identity(w) }")
    model.graph.initializer.append(
        helper.make_tensor("w", helper.np_dtype_to_tensor_dtype(values.dtype), [3], values)
    )
    assert_same(pliant.compile(model).run({})[0], values)


def test_other_outputs_need_only_their_own_nodes():
    model = parse(18, "(float[3] x) => (y) { inner = Neg(x)  y = Foo(inner) }")
    assert_same(pliant.compile(model, output="inner").run({"x": X})[0], -X)
    assert "no tensor named 'outer'" in refusal(model, output="outer")


def with_external_data(folder, **entries):
    weights = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[3], data_location=TensorProto.EXTERNAL)
    for key, value in entries.items():
        weights.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(adding(weights).SerializeToString())
    return folder / "model.onnx"


def test_external_data_through_the_links_of_a_cache(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    with_external_data(blobs, location="data/w..bin", offset=5, length=12)
    (blobs / "0123").write_bytes(bytes(5) + WEIGHTS.tobytes() + bytes(7))
    (snapshot / "data").mkdir(parents=True)
    (snapshot / "data/w..bin").symlink_to("../../blobs/0123")
    (snapshot / "model.onnx").symlink_to("../blobs/model.onnx")
    assert_same(pliant.compile(snapshot / "model.onnx").run({"x": X})[0], X + WEIGHTS)


def test_external_data_past_four_gigabytes(tmp_path):
    with open(tmp_path / "w.bin", "wb") as sparse:
        sparse.seek(2**32 + 8)
        sparse.write(WEIGHTS.tobytes())
    path = with_external_data(tmp_path, location="w.bin", offset=2**32 + 8)
    assert_same(pliant.compile(path).run({"x": X})[0], X + WEIGHTS)


@pytest.mark.parametrize("location", ["../w.bin", "data/../../w.bin", "{folder}/w.bin", ""])
def test_external_data_outside_the_folder_is_refused(tmp_path, location):
    (tmp_path / "w.bin").write_bytes(WEIGHTS.tobytes())
    path = with_external_data(tmp_path / "model", location=location.format(folder=tmp_path))
    assert "not a path inside the model's folder" in refusal(path)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"offset": 4}, "the tensor 'w' needs 16 bytes of 'w.bin', which has only 12"),
        ({"length": 8}, "needs 12 bytes but has 8"),
        ({"offset": -4}, "'-4' for a number of bytes"),
        ({"offset": 2**64 - 4}, "for a number of bytes"),
        ({"location": "absent.bin"}, "absent.bin"),
    ],
)
def test_wrong_external_data(tmp_path, entries, message):
    (tmp_path / "w.bin").write_bytes(WEIGHTS.tobytes())
    assert message in refusal(with_external_data(tmp_path, **{"location": "w.bin", **entries}))


def test_a_model_in_memory_has_no_external_data(tmp_path):
    assert "from its path" in refusal(with_external_data(tmp_path, location="w.bin").read_bytes())


def test_a_newer_format_that_uses_nothing_new():
    model = parse(99, "(float[3] x) => (y) { y = Neg(x) }")
    model.ir_version = 99
    assert_same(pliant.compile(model)(X), -X)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializers(indices):
    model = parse(18, "(float[3] x) => (y) { y = Add(x, w) }")
    values, places = (
        onnx.numpy_helper.from_array(WEIGHTS[:2], "w"),
        onnx.numpy_helper.from_array(np.array(indices)),
    )
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, places, [2, 3]))
    assert_same(pliant.compile(model)(X), X + np.float32([[0, 10, 0], [0, 0, 20]]))


def with_functions(nodes, *functions):
    header = '<domain: "my", opset_import: ["" : 18, "my" : 1]>'
    return parse(
        18, f"(float[3] x, bool c) => (y, z) {{ {nodes} }} " + " ".join(header + f for f in functions)
    )


def test_functions_with_defaults_omitted_inputs_and_subgraphs():
    leaky = """leaky<slope: float = 0.5>(x, low) => (y) {
        t = LeakyRelu<alpha: float = @slope>(x)  y = Clip(t, low)
    }"""
    pick = """pick<a>(y, c) => (t) {
        t = If<then_branch = g () => (u) { u = my.leaky<slope: float = @a>(y) },
               else_branch = g () => (v) { v = Neg(y) }>(c)
    }"""
    model = pliant.compile(with_functions("y = my.pick<a = 0.25>(x, c)  z = my.pick(y, c)", leaky, pick))
    assert [y.tolist() for y in model(X, True)] == [[1, -0.5, 3], [1, -0.25, 3]]
    assert [y.tolist() for y in model(X, False)] == [[-1, 2, -3], [1, -2, 3]]


def test_a_function_that_calls_itself_is_refused():
    assert "call themselves" in refusal(
        with_functions("y = my.f(x)  z = Neg(y)", "f(x) => (y) { y = my.f(x) }")
    )


@pytest.mark.full
def test_a_model_over_two_gigabytes_in_a_cache(tmp_path):
    rows, width = 600_000, 1024
    table = np.lib.format.open_memmap(tmp_path / "blob", "w+", "f4", (rows, width))
    table[[0, -1]] = np.arange(2 * width).reshape(2, width)
    table.flush()
    model = parse(18, "(int64[n] ids) => (y) { y = Gather(w, ids) }")
    weights = model.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=table.shape)
    weights.data_location = TensorProto.EXTERNAL
    weights.external_data.add(key="location", value="model.onnx_data")
    weights.external_data.add(key="offset", value=str(table.offset))
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot/model.onnx").write_bytes(model.SerializeToString())
    (tmp_path / "snapshot/model.onnx_data").symlink_to("../blob")
    assert_same(pliant.compile(tmp_path / "snapshot/model.onnx")([rows - 1, 5, 0]), table[[-1, 5, 0]])
