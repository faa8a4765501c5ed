"""RNN, GRU and LSTM against ONNX Runtime, with free numbers of steps and of sequences."""

import numpy as np
import onnx
import pytest
from onnx import helper

import pliant
from onnx_testing import assert_all_same, assert_same, session_of

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
INPUTS = ["X", "W", "R", "B", "lengths", "initial_h", "initial_c", "P"]
FEATURES, WIDTH = 5, 19
BOTH = {"direction": "bidirectional"}
CASES = [
    ("RNN", "", {}),
    ("RNN", "B lengths initial_h", {**BOTH, "activations": ["Relu", "Softsign"], "clip": 0.7}),
    ("GRU", "", {"direction": "reverse"}),
    ("GRU", "B lengths initial_h", {**BOTH, "clip": 0.7}),
    ("GRU", "B initial_h", {**BOTH, "linear_before_reset": 1}),
    (
        "GRU",
        "B",
        {
            "activations": ["HardSigmoid", "Affine"],
            "activation_alpha": [0.3, 0.6],
            "activation_beta": [0.4, 0.1],
        },
    ),
    ("LSTM", "", {}),
    ("LSTM", "B lengths initial_h initial_c P", BOTH),
    ("LSTM", "B initial_c P", {"direction": "reverse", "clip": 0.5, "input_forget": 1}),
    (
        "LSTM",
        "B",
        {
            **BOTH,
            "activations": ["Sigmoid", "LeakyRelu", "ScaledTanh", "HardSigmoid", "Elu", "Softplus"],
            "activation_alpha": [0.1, 0.9, 0.3, 0.8],
            "activation_beta": [1.2, 0.4],
        },
    ),
]


def floats(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(np.float32) / 3


def build(op, given, attributes, outputs=("Y", "Y_h", "Y_c")):
    given = ["X", "W", "R", *given.split()]
    directions, rows = 1 + (attributes.get("direction") == "bidirectional"), GATES[op] * WIDTH
    shapes = {"W": (rows, FEATURES), "R": (rows, WIDTH), "B": (2 * rows,), "P": (3 * WIDTH,)}
    weights = [
        onnx.numpy_helper.from_array(floats(directions, *shapes[name]), name)
        for name in given
        if name in shapes
    ]
    state, x = [directions, "batch", WIDTH], ["steps", "batch", FEATURES]
    if attributes.get("layout"):
        state, x = ["batch", directions, WIDTH], ["batch", "steps", FEATURES]
    ports = {"X": (1, x), "lengths": (6, ["batch"]), "initial_h": (1, state), "initial_c": (1, state)}
    inputs = [name if name in given else "" for name in INPUTS[: 8 if op == "LSTM" else 6]]
    outputs = outputs[: 3 if op == "LSTM" else 2]
    graph = helper.make_graph(
        [helper.make_node(op, inputs, outputs, hidden_size=WIDTH, **attributes)],
        "case",
        [helper.make_tensor_value_info(name, *ports[name]) for name in given if name in ports],
        [onnx.ValueInfoProto(name=name) for name in outputs if name],
        weights,
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 14)])


def feed_for(model, steps, batch):
    feed = {}
    for position, port in enumerate(model.graph.input):
        sizes = {"steps": steps, "batch": batch}
        shape = [sizes.get(size.dim_param, size.dim_value) for size in port.type.tensor_type.shape.dim]
        feed[port.name] = floats(*shape) * (1 + position)
    if "lengths" in feed:
        feed["lengths"] = np.maximum(
            steps - np.arange(batch, dtype=np.int32) * 2 % (steps + 1), min(steps, 1)
        )
    return feed


@pytest.mark.parametrize(("op", "given", "attributes"), CASES)
def test_agrees_with_onnx_runtime(op, given, attributes, target):
    model = build(op, given, attributes)
    compiled, oracle = pliant.compile(model, target=target), session_of(model)
    for steps, batch in [(1, 1), (7, 1), (1, 3), (6, 17)]:
        feed = feed_for(model, steps, batch)
        assert_all_same(compiled.run(feed), oracle.run(None, feed))


@pytest.mark.parametrize("outputs", [("Y", "Y_h", "Y_c"), ("", "", "Y_c")])
def test_the_batch_may_come_first(outputs):
    """ONNX Runtime has only the other layout."""
    given = "B lengths initial_h initial_c"
    usual, model = build("LSTM", given, BOTH, outputs), build("LSTM", given, {**BOTH, "layout": 1}, outputs)
    feed = feed_for(usual, 4, 3)
    swapped = {name: x.swapaxes(0, 1) if x.ndim == 3 else x for name, x in feed.items()}
    for actual, expected in zip(
        pliant.compile(model).run(swapped), session_of(usual).run(None, feed), strict=True
    ):
        assert_same(actual, np.moveaxis(expected, -2, 0))


def test_nothing_to_do_and_bad_lengths():
    model = build("LSTM", "lengths initial_h initial_c", BOTH)
    compiled = pliant.compile(model)
    for steps, batch in [(0, 2), (3, 0), (3, 2)]:
        feed = feed_for(model, steps, batch) | {"lengths": np.zeros(batch, np.int32)}
        y, hidden, memory = compiled.run(feed)
        assert_same(y, np.zeros((steps, 2, batch, WIDTH), np.float32))
        assert_same(hidden, feed["initial_h"])
        assert_same(memory, feed["initial_c"])
    with pytest.raises(pliant.Error, match="the length 4 is not from 0 to 3"):
        compiled.run(feed | {"lengths": np.array([1, 4], np.int32)})


@pytest.mark.parametrize(
    ("names", "message"), [(["Sigmoid"], "too few"), (["Add", "Tanh"], "not an activation")]
)
def test_bad_activations(names, message):
    with pytest.raises(pliant.Error, match=message):
        pliant.compile(build("GRU", "", {"activations": names}))
