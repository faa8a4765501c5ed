"""Recipes that compute. A function with a step in it only takes exact tensors, so rounding cannot flip it."""

import math

import numpy as np

from fuzzer.builder import BOOL, F32, F64, FLOATS, I32, I64, INTEGERS, TYPES, is_float, product
from fuzzer.case import fixed
from fuzzer.moves import SOME_AXES
from fuzzer.oracle import Rejected

NUMBERS = FLOATS * 2 + INTEGERS
WIDE_FLOATS = [F32] * 8 + [F64]
SMOOTH = [
    "Exp", "Tanh", "Sigmoid", "Erf", "Sin", "Cos", "Atan", "Asinh", "Softplus", "Softsign", "Elu", "Selu",
    "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Mish",
]  # fmt: skip


def positive(b, x):
    return b.op("Add", b.op("Abs", x), b.constant(1, x.dtype), rounds="sums")


def unary(b):
    if b.chance(0.35):
        return b.op(b.choice(["Abs", "Neg", "Relu"]), b.pick([*FLOATS, I32, I64]))
    if b.chance(0.2):
        return b.op(b.choice(["Floor", "Ceil", "Round", "Sign", "IsNaN"]), b.pick(FLOATS, exact=True))
    if b.chance(0.25):
        return b.op(b.choice(["Sqrt", "Log", "Reciprocal"]), positive(b, b.pick(FLOATS)), rounds="always")
    return b.op(b.choice(SMOOTH), b.pick(FLOATS, where=is_modest), rounds="always")


def is_modest(x):
    """Whether an error that is small beside its largest element is small outright."""
    return not x.tolerance or all(np.all(np.abs(value.astype("f8")) < 16) for value in x.values)


def partner(b, x, **options):
    return b.like(b.narrowed(x.shape), x.dtype, **options)


def binary(b):
    x = b.pick(NUMBERS)
    name = b.choice(["Add", "Add", "Sub", "Mul", "Mul", "Min", "Max"])
    return b.op(name, *b.sample([x, partner(b, x)], 2), rounds="sums")


def divide(b):
    x = b.pick(NUMBERS)
    if is_float(x.dtype):
        if b.chance(0.3):
            return b.op("Pow", x, b.constant(b.choice([2, 3]), x.dtype), rounds="always")
        return b.op("Div", x, positive(b, partner(b, x)), rounds="always")
    divisor = positive(b, b.fresh(b.narrowed(x.shape), x.dtype))
    return b.op("Div", x, divisor) if b.chance(0.5) else b.op("Mod", x, divisor, fmod=b.randint(0, 1))


def clip(b):
    x = b.pick(WIDE_FLOATS)
    return b.op("Clip", x, b.constant(-1, x.dtype), positive(b, b.fresh([], x.dtype)))


def compare(b):
    x = b.pick(NUMBERS, exact=True)
    name = b.choice(["Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal"])
    return b.op(name, x, partner(b, x, exact=True))


def logic(b):
    x = b.pick([BOOL, BOOL, b.choice(INTEGERS)], exact=True)
    prefix = "" if x.dtype == BOOL else "Bitwise"
    if b.chance(0.25):
        return b.op(prefix + "Not", x)
    if x.dtype.kind == "u" and b.chance(0.5):
        return b.op("BitShift", x, b.fresh(x.shape[-1:], x.dtype), direction=b.choice(["LEFT", "RIGHT"]))
    return b.op(prefix + b.choice(["And", "Or", "Xor"]), x, partner(b, x))


def where(b):
    x = b.pick()
    return b.op("Where", b.like(b.narrowed(x.shape), BOOL), *b.sample([x, partner(b, x)], 2))


def cast(b):
    return b.cast(b.pick(), b.choice(TYPES))


def is_small(x):
    """ONNX Runtime reduces integers as floats, so they must not wrap or round."""
    return is_float(x.dtype) or all(np.all(np.abs(value.astype("f8")) < 1000) for value in x.values)


def reduce(b):
    name = b.choice(
        ["Sum", "Sum", "Sum", "Max", "Max", "Min", "Mean", "Prod", "SumSquare", "L1", "L2", "LogSumExp"]
    )
    types = [*FLOATS, I32, I64] if name in ("Sum", "Max", "Min", "L1") else WIDE_FLOATS
    x = b.pick(types, SOME_AXES, where=is_small)
    axes = [b.axis(x)] if b.chance(0.6) else b.sample(range(x.rank), b.randint(1, x.rank))
    if name == "Prod":
        x = b.op("Sign", b.pick([F32], [x.rank], exact=True))
    rounds = None if name in ("Max", "Min") else "always" if name in ("Mean", "L2", "LogSumExp") else "sums"
    y = b.op("Reduce" + name, x, b.constant(axes), keepdims=b.randint(0, 1), rounds=rounds)
    if not all(np.all(np.isfinite(value.astype("f8"))) for value in y.values):
        raise Rejected
    return b.op(b.choice(["Sub", "Max"]), x, y, rounds="sums") if y.rank == x.rank and b.chance(0.4) else y


def arg_reduce(b):
    x = b.pick([F32, F32, F64, I32], SOME_AXES, exact=True)
    options = {"axis": b.axis(x), "keepdims": b.randint(0, 1), "select_last_index": b.randint(0, 1)}
    return b.op(b.choice(["ArgMax", "ArgMin"]), x, **options)


def scan(b):
    x = b.pick([*WIDE_FLOATS, I32, I64], SOME_AXES)
    options = {"exclusive": b.randint(0, 1), "reverse": b.randint(0, 1)}
    return b.op("CumSum", x, b.constant(b.axis(x)), rounds="sums", **options)


def spelled_softmax(b, x, axis):
    if b.chance(0.7):
        return b.op("Softmax", x, axis=axis, rounds="always")
    axes = b.constant([axis])
    power = b.op("Exp", b.op("Sub", x, b.op("ReduceMax", x, axes)), rounds="always")
    return b.op("Div", power, b.op("ReduceSum", power, axes), rounds="always")


def softmax(b):
    x = b.pick(FLOATS, SOME_AXES, where=is_modest)
    if b.chance(0.3):
        return b.op("LogSoftmax", x, axis=b.axis(x), rounds="always")
    return spelled_softmax(b, x, b.axis(x))


def normalize(b):
    x = b.pick([F32], range(2, 5), where=lambda x: is_modest(x) and min(product(x.shape[1:])))
    options = {"epsilon": 0.25, "rounds": "always"}
    kind = b.randrange(5 if x.rank > 2 else 4)
    if kind < 2:
        axis = b.choice([-1, b.randrange(1, x.rank)])
        scale, bias = b.fresh(x.shape[axis:]), b.fresh(x.shape[axis:])
        if kind:
            return b.op("RMSNormalization", x, scale, axis=axis, **options)
        return b.op("LayerNormalization", x, scale, bias, axis=axis, **options)
    if kind == 2:
        axes = b.constant([b.randrange(1, x.rank)])
        centred = b.op("Sub", x, b.op("ReduceMean", x, axes, rounds="always"))
        variance = b.op("ReduceMean", b.op("Mul", centred, centred), axes)
        return b.op("Div", centred, b.op("Sqrt", b.op("Add", variance, b.constant(0.25, F32))))
    scale, bias, mean, variance = (b.fresh(x.shape[1:2]) for _ in range(4))
    if kind == 3:
        return b.op("BatchNormalization", x, scale, bias, mean, positive(b, variance), **options)
    return b.op("InstanceNormalization", x, scale, bias, **options)


def gelu(b):
    """GELU multiplied out in any order, or something close to it that must stay as it is."""
    x = b.pick([F32])

    def number(value):
        return b.constant(value * (1.5 if b.chance(0.1) else 1), F32)

    if b.chance(0.5):
        gate = b.op("Erf", b.op("Div", x, number(math.sqrt(2)), rounds="always"))
    else:
        cubic = b.op("Mul", b.op("Pow", x, b.constant(3, F32), rounds="always"), number(0.044715))
        gate = b.op("Tanh", b.op("Mul", b.op("Add", x, cubic), number(math.sqrt(2 / math.pi))))
    first, second, third = b.sample([x, number(0.5), b.op("Add", gate, number(1))], 3)
    return b.op("Mul", b.op("Mul", first, second), third)


def sum_many(b):
    x = b.pick(WIDE_FLOATS)
    terms = [x, *(partner(b, x) for _ in range(b.randint(1, 4))), b.fresh([fixed(1)], x.dtype)]
    return b.op(b.choice(["Sum", "Max", "Min"]), *terms, rounds="sums")


ARITHMETIC = {
    unary: 9, binary: 12, divide: 3, clip: 0.5, compare: 3, logic: 2, where: 3, cast: 4, reduce: 12,
    arg_reduce: 2, scan: 2, softmax: 3, normalize: 3, gelu: 1.5, sum_many: 1,
}  # fmt: skip
