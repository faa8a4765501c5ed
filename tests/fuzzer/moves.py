"""Recipes that move elements about. Each takes a builder, and returns a tensor or a list of them."""

import numpy as np
from onnx import numpy_helper

from fuzzer.builder import BOOL, F32, F64, I32, I64, TYPES, each_run, is_float, product
from fuzzer.case import RUNS, fixed, is_fixed
from fuzzer.oracle import Rejected

SOME_AXES = range(1, 6)


def replaced(shape, axis, *sizes):
    axis %= len(shape)
    return [*shape[:axis], *sizes, *shape[axis + 1 :]]


def transpose(b):
    x = b.pick(ranks=range(2, 6))
    return b.op("Transpose", x, perm=b.sample(range(x.rank), x.rank))


def reshape(b):
    x = b.pick(ranks=SOME_AXES)
    shape = x.shape
    if b.chance(0.15):
        b.shuffle(shape)
    if x.rank > 1 and b.chance(0.7):
        first = b.randrange(x.rank - 1)
        end = b.randint(first + 2, x.rank)
        shape[first:end] = [product(shape[first:end])]
    splits = [(k, d) for k, size in enumerate(shape) for d in (2, 3, 4, 8) if not any(n % d for n in size)]
    if splits and b.chance(0.7):
        axis, divisor = b.choice(splits)
        parts = [fixed(divisor), each_run(lambda n: n // divisor, shape[axis])]
        shape = replaced(shape, axis, *b.sample(parts, 2))
    if not min(product(shape)):
        return b.op("Reshape", x, b.ints(shape), allowzero=1)
    if shape[0] == x.shape[0] and b.chance(0.3):
        shape[0] = fixed(0)
    if b.chance(0.6):
        shape[b.randrange(len(shape))] = fixed(-1)
    return b.op("Reshape", x, b.ints(shape))


def change_rank(b):
    x = b.pick(ranks=range(5))
    units = [axis for axis, size in enumerate(x.shape) if size == fixed(1)]
    if units and b.chance(0.6):
        return b.op("Squeeze", x, b.constant([b.choice(units)]))
    if b.chance(0.4):
        return b.op("Flatten", x, axis=b.randint(0, x.rank))
    return b.op("Unsqueeze", x, b.constant([b.randint(-x.rank - 1, x.rank)]))


def slice_(b):
    x = b.pick(ranks=SOME_AXES)
    axes = b.sample(range(x.rank), b.randint(1, min(x.rank, 2)))
    starts, ends, steps = [], [], []
    for axis in axes:
        size, step = x.shape[axis], b.choice([1, 1, 1, 2, 3, -1, -2])
        low = b.choice([fixed(0), fixed(1), fixed(-3), b.between(fixed(0), size)])
        high = b.choice([fixed(2**62), fixed(-1), fixed(5), size, b.between(fixed(0), size)])
        starts.append(low if step > 0 else high)
        ends.append(high if step > 0 else b.choice([low, fixed(-(2**62))]))
        steps.append(fixed(step))
    return b.op("Slice", x, b.ints(starts), b.ints(ends), b.constant(axes), b.ints(steps))


def split(b):
    x = b.pick(ranks=SOME_AXES)
    axis = b.axis(x)
    first = b.between(fixed(0), x.shape[axis])
    return b.ops(
        "Split", x, b.ints([first, each_run(int.__sub__, x.shape[axis], first)]), axis=axis, outputs=2
    )


def concat(b):
    x = b.pick(ranks=SOME_AXES)
    axis = b.axis(x)
    sizes = [b.choice([x.shape[axis], b.size()]) for _ in range(b.randint(1, 3))]
    pieces = [x, *(b.like(replaced(x.shape, axis, size), x.dtype) for size in sizes)]
    return b.op("Concat", *b.sample(pieces, len(pieces)), axis=axis)


def pad(b):
    x = b.pick(ranks=SOME_AXES)
    mode = b.choice(["constant", "constant", "constant", "edge", "reflect", "wrap"])
    if mode != "constant" and not min(product(x.shape)):
        raise Rejected

    def amount(size):
        if b.chance(0.5):
            return fixed(0)
        if mode == "constant":
            return b.between(each_run(lambda n: -(n > 2), size), fixed(b.choice([2, 2, 9])))
        return b.between(fixed(0), each_run(lambda n: min(n - 1, 3), size))

    fill = b.fresh([], x.dtype) if mode == "constant" and b.chance(0.5) else None
    return b.op("Pad", x, b.ints(list(map(amount, x.shape * 2))), fill, mode=mode)


def repeat(b):
    x = b.pick(ranks=range(5))
    if x.rank and b.chance(0.4):
        return b.op("Tile", x, b.ints([b.between(fixed(1 - b.chance(0.05)), fixed(2)) for _ in x.shape]))
    shape = [b.size() if size == fixed(1) else b.choice([size, fixed(1)]) for size in x.shape]
    return b.op("Expand", x, b.ints([b.size()] * b.randint(0, 1) + shape))


def triangle(b):
    x = b.pick(ranks=range(2, 6))
    return b.op("Trilu", x, b.scalar(b.between(fixed(-3), fixed(3))), upper=b.randint(0, 1))


def blocks(b):
    height, width = (each_run(lambda n: 2 * n, b.size(least=1)) for _ in range(2))
    x = b.like([b.size(), fixed(b.choice([4, 8])), height, width])
    if b.chance(0.5):
        return b.op("SpaceToDepth", x, blocksize=2)
    return b.op("DepthToSpace", x, blocksize=2, mode=b.choice(["DCR", "CRD"]))


def create(b):
    if b.chance(0.3):
        value = numpy_helper.from_array(np.ones(1, b.choice(TYPES)))
        return b.op("ConstantOfShape", b.ints(b.pick(ranks=SOME_AXES).shape), value=value)
    bounds = [fixed(b.randint(-2, 2)), b.size(large=True), fixed(b.choice([1, 1, 2, 3]))]
    return b.op("Range", *map(b.scalar, bounds))


def positions(b):
    """Index arithmetic and masks made of it, which the compiler folds into expressions."""
    x = b.pick(ranks=range(2, 6))
    rows, columns = (b.op("Range", b.constant(0), b.scalar(size), b.constant(1)) for size in x.shape[-2:])
    index = b.op(b.choice(["Sub", "Add", "Mul", "Min"]), b.op("Unsqueeze", rows, b.constant([1])), columns)
    if b.chance(0.5):
        index = b.op(b.choice(["Div", "Mod"]), index, b.constant(b.choice([2, 3, -2])))
    mask = b.op(b.choice(["Less", "Equal", "GreaterOrEqual"]), index, b.constant(b.randint(-1, 2)))
    return b.op("Where", mask, x, b.like(b.narrowed(x.shape), x.dtype))


def gather(b):
    x = b.pick(ranks=SOME_AXES)
    axis = b.axis(x)
    size = x.shape[axis]
    if b.chance(0.2):
        bounds = [each_run(lambda n: n - 1, size), fixed(-1), fixed(-b.randint(1, 2))]
        return b.op("Gather", x, b.op("Range", *map(b.scalar, bounds)), axis=axis)
    indices = b.indices([b.size() for _ in range(b.randint(0, 2))], size, b.choice([I32, I64]))
    return b.op("Gather", x, indices, axis=axis)


def element_indices(b, x, axis):
    shape = [size if b.chance(0.8) else b.between(fixed(0), size) for size in x.shape]
    return b.indices(replaced(shape, axis, b.size()), x.shape[axis], b.choice([I32, I64]))


def gather_elements(b):
    x = b.pick(ranks=SOME_AXES)
    axis = b.axis(x)
    return b.op("GatherElements", x, element_indices(b, x, axis), axis=axis)


def tuples(b, shape, sizes):
    return b.op("Concat", *(b.indices([*shape, fixed(1)], size) for size in sizes), axis=-1)


def gather_nd(b):
    x = b.pick(ranks=SOME_AXES)
    batch = b.randrange(min(x.rank, 2))
    indices = tuples(b, [*x.shape[:batch], b.size()], x.shape[batch : b.randint(batch + 1, x.rank)])
    return b.op("GatherND", x, indices, batch_dims=batch)


def scatter(b):
    x = b.pick([F32, F32, F32, F64, I32, I64], SOME_AXES)
    options = {"reduction": b.choice(["none", "add", "add", "mul", "max", "min"]), "rounds": "sums"}
    if b.chance(0.5):
        axis = b.axis(x)
        indices = element_indices(b, x, axis)
        return b.op("ScatterElements", x, indices, b.like(indices.shape, x.dtype), axis=axis, **options)
    depth, count = b.randint(1, x.rank), b.size()
    updates = b.like([count, *x.shape[depth:]], x.dtype)
    return b.op("ScatterND", x, tuples(b, [count], x.shape[:depth]), updates, **options)


def one_hot(b):
    depth = b.size(large=True, least=1)
    indices = b.indices(b.shape(b.randint(1, 2)), depth)
    return b.op("OneHot", indices, b.scalar(depth), b.fresh([fixed(2)]), axis=b.choice([-1, 0, 1]))


def top_k(b):
    x = b.pick([F32, F32, F64, I32, I64], SOME_AXES, exact=True)
    axis = b.axis(x)
    count = b.choice([x.shape[axis], b.between(fixed(0), x.shape[axis])])
    return b.ops("TopK", x, b.ints([count]), axis=axis, largest=b.randint(0, 1), outputs=2)


def select(b):
    """Sizes that depend on data."""
    x = b.pick([F32, F32, I32, I64, BOOL], range(1, 4), exact=True)
    if b.chance(0.4):
        axis = b.axis(x)
        return b.op("Compress", x, b.like([x.shape[axis]], BOOL), axis=axis)
    if x.dtype != BOOL and b.chance(0.3):
        # ONNX Runtime keeps the two zeros apart.
        x = b.op("Add", x, b.constant(0, x.dtype)) if is_float(x.dtype) else x
        return b.ops("Unique", x, outputs=4)
    found = b.op("NonZero", x)
    return b.op("GatherND", x, b.op("Transpose", found)) if b.chance(0.5) else found


def resize(b):
    x = b.pick([F32], [4], where=lambda x: min(product(x.shape)))
    scales = b.constant([1, 1, *(b.choice([1, 2, 2, 4]) for _ in range(2))], F32)
    if b.chance(0.5):
        options = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return b.op("Resize", x, None, scales, **options)
    return b.op("Resize", x, None, scales, mode="linear", rounds="always")


def long_axis(b):
    """More elements than one task, one block of a sum, or one part of a split reduction takes."""
    size = tuple(b.choice([2049, 4096, 4097, 8193, 33000, 40001]) for _ in range(RUNS))
    size = b.choice([size, fixed(size[0]), (*size[:-1], b.randint(0, 1))])
    shape = [size, *[fixed(b.randint(1, 3))] * b.randint(0, 1)]
    x = b.fresh(b.sample(shape, len(shape)), b.choice([F32, F32, F32, I32]), constant=0)
    return x if is_fixed(size) or b.chance(0.7) else b.op("Neg", x)


MOVES = {
    transpose: 8, reshape: 9, change_rank: 4, slice_: 7, split: 2, concat: 7, pad: 6, repeat: 4, triangle: 1,
    blocks: 0.5, create: 1, positions: 2, gather: 4, gather_elements: 1.5, gather_nd: 1.5, scatter: 3,
    one_hot: 0.5, top_k: 2, select: 3, resize: 1, long_axis: 1,
}  # fmt: skip
