"""Random nests of If and Loop against ONNX Runtime. A region reads and passes on whatever it can see."""

import itertools
import random

import pytest

import pliant
from onnx_testing import session_of
from test_onnx_control import assert_agrees, build, feed_of, if_, loop

# Every tensor is a matrix, and none of these is fussy about its shape.
STEPS = [
    "{y} = Sin({x})",
    "{y} = Transpose({x})",
    "{y} = Softmax({x})",
    "{y} = Identity({x})",
    "{t} = Transpose({x})  {u} = MatMul({x}, {t})  {y} = Sin({u})",
    "{t} = ReduceMax<keepdims = 0>({z})  {y} = Mul({x}, {t})",
    "{t} = Reshape({x}, flat)  {u} = Reshape({z}, flat)  {v} = Concat<axis = 0>({t}, {u})  "
    "{w} = Slice({v}, v0, v9)  {y} = Unsqueeze({w}, v0)",
    "{t} = Transpose({x})  {u} = Shape({t})  {y} = Reshape({x}, {u})",
    "{t} = Gather({x}, i0)  {u} = Cos({t})  {y} = ScatterND({x}, v0, {u})",
    "{t} = Cast<to = 1>({i})  {y} = Add({x}, {t})",
    "{t} = Add({i}, v1)  {u} = Max({t}, v1)  {y} = Slice({x}, v0, {u})",
    "{t} = ConstantOfShape<value = float[1] {{0.5}}>(v12)  {y} = Identity({t})",
]


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = itertools.count()

    def name(self, stem="t"):
        return f"{stem}_{next(self.numbers)}"

    def region(self, seen, indices, count, depth):
        """Nodes, and `count` outputs of theirs."""
        seen, nodes = list(seen), ""
        for _ in range(self.random.randint(1, 4)):
            kinds = [self.step, self.step, self.branch, self.loop] if depth else [self.step]
            text, made = self.random.choice(kinds)(seen, indices, depth - 1)
            nodes += f"{text}  "
            seen += made
        outputs = [self.name() for _ in range(count)]
        return nodes + "".join(f"{y} = Identity({self.pick(seen)})  " for y in outputs), outputs

    def pick(self, seen):
        return self.random.choice(seen[-3:] if self.random.random() < 0.7 else seen)

    def step(self, seen, indices, _):
        names = {key: self.name() for key in "ytuvw"}
        operands = {"x": self.pick(seen), "z": self.pick(seen), "i": self.random.choice(indices)}
        return self.random.choice(STEPS).format(**names, **operands), [names["y"]]

    def condition(self, seen, indices):
        k, t = self.name(), self.name()
        on_sizes = f"{t} = Size({self.pick(seen)})  {k} = Greater({t}, i6)  "
        on_index = f"{t} = Mod({self.random.choice(indices)}, i2)  {k} = Equal({t}, i0)  "
        return self.random.choice([on_sizes, on_index, f"{k} = Identity(c)  "]), k

    def branch(self, seen, indices, depth):
        results = [self.name() for _ in range(self.random.randint(1, 3))]
        test, k = self.condition(seen, indices)
        sides = [self.region(seen, indices, len(results), depth) for _ in range(2)]
        return test + if_(", ".join(results), k, *((nodes, ", ".join(ys)) for nodes, ys in sides)), results

    def loop(self, seen, indices, depth):
        index, carried = self.name("i"), [self.name() for _ in range(self.random.randint(1, 3))]
        nodes, outputs = self.region(seen + carried, [*indices, index], len(carried) + 1, depth)
        test, go = self.condition(outputs, [index]) if self.random.random() < 0.3 else ("", "go")
        row, stacked, results = self.name(), self.name("stacked"), [self.name() for _ in carried]
        nodes += f"{test}{row} = ReduceMax<keepdims = 0>({outputs.pop()})"
        inputs = [self.random.choice([*indices, "i2"]), "yes", *(self.pick(seen) for _ in carried)]
        lists = [*results, stacked], inputs, carried
        text = loop(*map(", ".join, lists), nodes, ", ".join([go, *outputs, row]), index)
        wide, matrix = self.name(), self.name()
        tail = f"{wide} = Concat<axis = 0>({stacked}, half)  {matrix} = Unsqueeze({wide}, v0)"
        return f"{text}  {tail}", [matrix, *results]


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(k, marks=pytest.mark.full) for k in range(6, 60))]
)
def test_a_random_nest(seed):
    writer = Writer(seed)
    first, made = writer.loop(["x"], ["n"], 2) if seed % 2 else writer.branch(["x"], ["n"], 2)
    nodes, outputs = writer.region(["x", *made], ["n"], 2, 1)
    results = "".join(f"y{k} = Identity({name})  " for k, name in enumerate(outputs + made))
    constants = (
        "v9 = Constant<value_ints = [9]>()  v12 = Constant<value_ints = [1, 2]>()  "
        "i6 = Constant<value_int = 6>()  half = Constant<value_floats = [0.5]>()  "
    )
    model = build(f"{constants}{first}  {nodes}{results}")
    compiled, oracle = pliant.compile(model), session_of(model)
    for shape, c, n in itertools.product([(1, 1), (2, 3), (5, 4)], [True, False], range(4)):
        assert_agrees(compiled, oracle, feed_of(shape, c, n))
