"""Builds a graph node by node, running each as it comes, so that every size and value is known."""

import math
import random

import ml_dtypes
import numpy as np
from onnx import helper

from fuzzer.case import RUNS, Tensor, fixed, is_fixed
from fuzzer.oracle import Rejected, evaluate

F16, BF16, F32, F64 = map(np.dtype, ("f2", ml_dtypes.bfloat16, "f4", "f8"))
BOOL, I32, I64 = map(np.dtype, ("?", "i4", "i8"))
FLOATS = [F32] * 8 + [F64, F16, BF16]
INTEGERS = [I64, I64, I32, I32, *map(np.dtype, ("i1", "i2", "u1", "u2", "u4", "u8"))]
TYPES = FLOATS * 2 + INTEGERS + [BOOL] * 2

SMALL_SIZES = [1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8]
EDGE_SIZES = [9, 11, 12, 13, 15, 16, 17, 24, 31, 32, 33, 47, 63, 64, 65, 97, 128, 129, 193]
MOST_ELEMENTS = 150_000
LARGEST_FLOAT = 256
TOLERANCES = {F16: 2e-2, BF16: 1e-1, F32: 5e-4, F64: 5e-4}


def is_float(dtype):
    return dtype in TOLERANCES


def each_run(function, *sizes):
    """A size computed from others."""
    return tuple(map(function, *sizes))


def product(shape):
    return each_run(lambda _, *sizes: math.prod(sizes), fixed(1), *shape)


def is_round(value):
    """Whether the numbers have so few bits that sums and products of them are not rounded."""
    eighths = value.astype("f8") * 8
    limit = {F16: 256, BF16: 32}.get(value.dtype, 1024)
    return bool(np.all((eighths == np.round(eighths)) & (np.abs(eighths) <= limit)))


class Builder(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.numbers = np.random.default_rng(seed)
        self.names = 0
        self.results = []
        self.free_sizes = []
        self.inputs = []

    def chance(self, probability):
        return self.random() < probability

    def new_name(self, stem):
        self.names += 1
        return f"{stem}{self.names}"

    def size(self, large=False, least=0):
        """A constant or a free size, which may be one that is in use."""

        def number():
            return max(least, self.choice(EDGE_SIZES if self.chance(0.7 if large else 0.1) else SMALL_SIZES))

        if self.chance(0.4):
            return fixed(least if self.chance(0.02) else number())
        known = [size for size in self.free_sizes if min(size) >= least]
        if known and self.chance(0.3):
            return self.choice(known)
        self.free_sizes.append((number(), number(), least if self.chance(0.3) else number()))
        return self.free_sizes[-1]

    def shape(self, rank):
        large = self.choice([rank - 1, self.randrange(rank + 1)])
        return [self.size(large=axis == large) for axis in range(rank)]

    def between(self, low, high):
        """A size in an inclusive range of sizes, which is usually constant if it can be."""
        if max(low) <= min(high) and self.chance(0.75):
            return fixed(self.randint(max(low), min(high)))
        if any(a > b for a, b in zip(low, high, strict=True)):
            raise Rejected
        return each_run(self.randint, low, high)

    def given(self, values, constant=False):
        values = [np.array(value, order="C") for value in values]
        tensor = Tensor(self.new_name("c" if constant else "x"), values, constant=constant)
        if not constant:
            tensor.nameless = self.chance(0.1)
            self.inputs.append(tensor)
        return tensor

    def constant(self, value, dtype=I64):
        return self.given([np.asarray(value).astype(dtype)] * RUNS, constant=True)

    def filled(self, shape, draw, constant=0.4):
        """A new input, or by the given chance a constant, whose elements in each run are draw(run, sizes)."""
        if max(product(shape)) > MOST_ELEMENTS:
            raise Rejected
        runs = [[size[run] for size in shape] for run in range(RUNS)]
        if all(map(is_fixed, shape)) and self.chance(constant):
            return self.given([draw(0, runs[0])] * RUNS, constant=True)
        return self.given([draw(run, sizes) for run, sizes in enumerate(runs)])

    def fresh(self, shape, dtype=F32, constant=0.4, scale=1):
        def draw(_, sizes):
            numbers = self.numbers.integers(0 if dtype.kind == "u" else -4, 5, sizes)
            return numbers > 0 if dtype == BOOL else (numbers * scale / (1 + is_float(dtype))).astype(dtype)

        return self.filled(shape, draw, constant)

    def indices(self, shape, size, dtype=I64):
        """Positions in an axis, some of them counted from its end."""
        if any(count and not n for count, n in zip(product(shape), size, strict=True)):
            raise Rejected

        def draw(run, sizes):
            return self.numbers.integers(-size[run], max(size[run], 1), sizes).astype(dtype)

        return self.filled(shape, draw, constant=0.4 * is_fixed(size))

    def ints(self, sizes):
        """A vector of sizes: constant, or read from the shapes of tensors, or given at run time."""
        if not sizes or (all(map(is_fixed, sizes)) and self.chance(0.92)):
            return self.constant([size[0] for size in sizes])
        if self.chance(0.15):
            return self.given([np.array([size[run] for size in sizes], I64) for run in range(RUNS)])
        pieces = list(map(self.one_int, sizes))
        return pieces[0] if len(pieces) == 1 else self.op("Concat", *pieces, axis=0)

    def one_int(self, size):
        if is_fixed(size):
            return self.constant([size[0]])
        axes = [(x, k, own) for x in self.results + self.inputs for k, own in enumerate(x.shape)]
        self.shuffle(axes)
        for x, k, own in axes:
            if own == size:
                return self.op("Shape", x, start=k, end=k + 1)
        for x, k, own in axes[:12]:
            for y, j, other in axes[:12]:
                if each_run(int.__mul__, own, other) == size:
                    gathered = self.op("Gather", self.op("Shape", y), self.constant([j]))
                    return self.op("Mul", self.op("Shape", x, start=k, end=k + 1), gathered)
        return self.given([np.array([number], I64) for number in size])

    def scalar(self, size):
        return self.op("Squeeze", self.ints([size]), self.constant([0]))

    def ops(self, name, *operands, outputs=1, rounds=None, **attributes):
        """Adds a node. `rounds` says whether it rounds "always", or only "sums" and products that need it."""
        names = [self.new_name("t") for _ in range(outputs)]
        node = helper.make_node(name, [x.name if x else "" for x in operands], names, **attributes)
        operands = [x for x in operands if x]
        results = []
        for result, values in zip(names, evaluate(node, operands), strict=True):
            if any(
                v.size > MOST_ELEMENTS or (v.ndim, v.dtype) != (values[0].ndim, values[0].dtype)
                for v in values
            ):
                raise Rejected
            results.append(Tensor(result, values, self.tolerance(values, operands, rounds), node, operands))
        return results

    def op(self, name, *operands, **options):
        return self.ops(name, *operands, **options)[0]

    def tolerance(self, values, operands, rounds):
        dtype = values[0].dtype
        if not is_float(dtype):
            return 0
        inherited = max((x.tolerance for x in operands), default=0)
        if not rounds and not inherited:
            return 0
        if rounds and not all(np.all(np.abs(value.astype("f8")) <= LARGEST_FLOAT) for value in values):
            raise Rejected
        floats = values + [value for x in operands if is_float(x.dtype) for value in x.values]
        if rounds == "sums" and not inherited and all(map(is_round, floats)):
            return 0
        return max(inherited, TOLERANCES[dtype])

    def cast(self, x, dtype):
        if x.dtype == dtype:
            return x
        if not is_float(dtype) and is_float(x.dtype):
            # Formats leave open what a float becomes that the integer cannot hold.
            if x.tolerance or not all(map(is_round, x.values)):
                raise Rejected
            x = self.op("Min", self.op("Abs", x), self.constant(100, x.dtype))
        rounds = "sums" if is_float(dtype) else None
        return self.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(dtype), rounds=rounds)

    def pick(self, types=TYPES, ranks=range(6), exact=False, where=lambda _: True):
        """A tensor to go on from: usually the latest result that will do."""
        fits = [x for x in self.results if x.rank in ranks and not (exact and x.tolerance) and where(x)]
        if not fits or self.chance(0.05):
            rank = self.choice([rank for rank in (0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5) if rank in ranks])
            x = self.fresh(self.shape(rank), self.choice(types), constant=0.1)
            if not where(x):
                raise Rejected
            return x
        x = fits[-1] if self.chance(0.7) else self.choice(fits)
        return x if x.dtype in types else self.cast(x, self.choice(types))

    def like(self, shape, dtype=F32, exact=False, **options):
        """A tensor of this shape: an earlier result, a view of a new tensor, or a new tensor."""
        fits = [
            x for x in self.results if (x.shape, x.dtype) == (shape, dtype) and not (exact and x.tolerance)
        ]
        if fits and self.chance(0.6):
            return self.choice(fits)
        if len(shape) < 2 or self.chance(0.8):
            return self.fresh(shape, dtype, **options)
        order = self.sample(range(len(shape)), len(shape))
        stored = self.fresh([shape[order.index(axis)] for axis in range(len(shape))], dtype, **options)
        return self.op("Transpose", stored, perm=order)

    def narrowed(self, shape):
        """A shape that broadcasts to this one, maybe with sizes that are 1 in only some runs."""

        def narrow(size):
            if self.chance(0.1):
                return each_run(lambda n: self.choice([n, 1]), size)
            return fixed(1) if self.chance(0.25) else size

        return list(map(narrow, shape[self.choice([0, self.randint(0, len(shape))]) :]))

    def axis(self, x):
        return self.choice([-1, self.randrange(-x.rank, x.rank)])
