"""Recipes for what has schedules of its own: matmuls, convolutions, pools and attention."""

import numpy as np

from fuzzer.arithmetic import is_modest, is_small, spelled_softmax
from fuzzer.builder import BOOL, F16, F32, F64, I32, I64, each_run, product
from fuzzer.case import fixed, is_fixed
from fuzzer.oracle import Rejected


def weights(b, shape, depth, dtype=F32, constant=0.6):
    """Scaled so that a sum of `depth` products stays small."""
    return b.like(shape, dtype, constant=constant, scale=1 / 4 if max(depth) > 16 and dtype == F32 else 1)


def matmul(b):
    x = b.pick([F32] * 12 + [F64, F16, I32, I64], range(1, 5), where=is_small)
    on_left = b.chance(0.75) or x.rank == 1
    depth, other = x.shape[-1 if on_left else -2], b.size(large=True)
    batch = b.choice([[], [], x.shape[:-2], b.narrowed(x.shape[:-2])])
    shape = [depth] if b.chance(0.1) else [*batch, depth, other] if on_left else [*batch, other, depth]
    w = weights(b, shape, depth, x.dtype)
    return b.op("MatMul", *((x, w) if on_left else (w, x)), rounds="sums")


def gemm(b):
    x = b.pick([F32], [2])
    flip_x, flip_w, columns = b.randint(0, 1), b.randint(0, 1), b.size(large=True)
    rows, depth = x.shape[flip_x], x.shape[not flip_x]
    w = weights(b, [columns, depth] if flip_w else [depth, columns], depth)
    bias = b.like(b.narrowed([rows, columns])) if b.chance(0.7) else None
    return b.op("Gemm", x, w, bias, transA=flip_x, transB=flip_w, alpha=b.choice([1.0, 0.5]), rounds="sums")


def einsum(b):
    x = b.pick([F32], range(1, 5))
    first = "abcd"[: x.rank]
    sizes = dict(zip(first, x.shape, strict=True)) | {"y": b.size(), "z": b.size(large=True)}
    second = "".join(b.sample(list(sizes), b.randint(1, 3)))
    letters = sorted(set(first + second))
    result = "".join(b.sample(letters, b.randint(0, min(len(letters), 4))))
    if max(product([sizes[letter] for letter in letters])) > 500_000:
        raise Rejected
    y = b.like([sizes[letter] for letter in second])
    return b.op("Einsum", x, y, equation=f"{first},{second}->{result}", rounds="sums")


def image(b, channels, axes, least=1):
    """An earlier result that will do, or a new one with about this many channels."""

    def fits(x):
        enough = is_fixed(x.shape[1]) and channels / 2 <= x.shape[1][0] <= 72
        return enough and min(map(min, x.shape[2:])) >= least

    earlier = [x for x in b.results if x.rank == axes + 2 and x.dtype == F32 and fits(x)]
    if earlier and b.chance(0.85):
        return earlier[-1]
    sizes = [each_run(lambda n: min(n, 19), b.size(large=axes < 3, least=least)) for _ in range(axes)]
    return b.like([each_run(lambda n: min(n, 3), b.size()), fixed(channels), *sizes], constant=0.05)


def windows(b, axes):
    kernel = [b.choice([1, 2, 3, 3, 5]) for _ in range(axes)]
    options = {"kernel_shape": kernel, "strides": [b.choice([1, 1, 2, 3]) for _ in kernel]}
    return options | {"pads": [b.randrange(size) for size in kernel * 2]}


def require_room(x, options):
    """The runtime rounds the size of an image that is smaller than its window towards zero."""
    axes, pads = x.rank - 2, options["pads"]
    for k, dilation in enumerate(options.get("dilations", [1] * axes)):
        if min(x.shape[2 + k]) + pads[k] + pads[axes + k] <= (options["kernel_shape"][k] - 1) * dilation:
            raise Rejected


def convolve(b):
    axes = b.choice([1, 2, 2, 2, 3])
    x = image(b, b.choice([1, 2, 3, 4, 8, 16, 17]), axes, least=b.choice([1, 5]))
    channels, options = x.shape[1][0], windows(b, axes)
    groups = b.choice([1, 1, channels, *(n for n in (2, 3) if channels % n == 0)])
    width = b.choice([1, 2, 5, 16, 17, 66] if groups < 4 else [1, 1, 2])
    kernel = list(map(fixed, options["kernel_shape"]))
    depth = product([fixed(channels // groups), *kernel])
    options |= {"group": groups, "dilations": [b.choice([1, 1, 1, 2]) for _ in kernel], "rounds": "always"}
    bias = b.fresh([fixed(groups * width)], constant=0.8) if b.chance(0.5) else None
    if b.chance(0.25):
        w = weights(b, [fixed(channels), fixed(width), *kernel], depth, constant=0.8)
        return b.op("ConvTranspose", x, w, bias, **options)
    require_room(x, options)
    if b.chance(0.15):
        del options["pads"], options["dilations"]
        options["auto_pad"] = b.choice(["SAME_UPPER", "SAME_LOWER"])
        options["strides"] = list(map(min, options["strides"], options["kernel_shape"]))
    w = weights(b, [fixed(groups * width), fixed(channels // groups), *kernel], depth, constant=0.8)
    return b.op("Conv", x, w, bias, **options)


def wide_convolve(b):
    """3x3 with enough channels for Winograd's method."""
    x = image(b, b.choice([48, 49, 64] if b.chance(0.2) else [24, 25, 32, 33]), 2, least=b.choice([1, 3, 6]))
    options = {"kernel_shape": [3, 3], "pads": b.choice([[1] * 4, [b.randint(0, 2) for _ in range(4)]])}
    require_room(x, options)
    width = fixed(b.choice([24, 31, 32, 65]))
    w = b.fresh([width, x.shape[1], fixed(3), fixed(3)], constant=0.95, scale=1 / 16)
    return b.op("Conv", x, w, b.fresh([width], constant=0.9), rounds="always", **options)


def pool(b):
    axes = b.choice([1, 2, 2])
    x = image(b, b.choice([1, 3, 16, 17]), axes)
    if b.chance(0.2):
        return b.op(b.choice(["GlobalAveragePool", "GlobalMaxPool"]), x, rounds="always")
    options = windows(b, axes) | {"ceil_mode": b.randint(0, 1)}
    require_room(x, options)
    if b.chance(0.5):
        return b.op("MaxPool", x, **options)
    return b.op("AveragePool", x, count_include_pad=b.randint(0, 1), rounds="always", **options)


def change_scores(b, scores):
    """One of the things that models do between the dot product and the softmax."""
    kind = b.randrange(7)
    if kind == 0:
        return b.op(b.choice(["Mul", "Div"]), scores, b.constant(b.choice([0.5, 3.0]), F32), rounds="always")
    if kind == 1:
        return b.op("Add", *b.sample([scores, b.like(b.narrowed(scores.shape))], 2))
    if kind == 2:
        return b.op("Tanh", scores, rounds="always")
    if kind == 3:
        return b.op("Add", scores, b.op("Relu", scores))
    if kind == 4:
        return b.op("Trilu", scores, upper=b.randint(0, 1))
    if kind == 5:
        mask = b.like(b.narrowed(scores.shape), BOOL)
        return b.op("Where", mask, scores, b.constant(-30, F32))
    queries, keys = (
        b.op("Range", b.constant(0), b.scalar(size), b.constant(1)) for size in scores.shape[-2:]
    )
    causal = b.op("LessOrEqual", keys, b.op("Unsqueeze", queries, b.constant([1])))
    return b.op("Where", causal, scores, b.constant(b.choice([-np.inf, -1e9]), F32))


def swap_last(b, x):
    return b.op("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])


def attention(b):
    query = b.pick([F32], range(2, 5), where=is_modest)
    *batch, queries, depth = query.shape
    keys, channels = b.choice([queries, b.size(large=True)]), b.choice([depth, b.size(large=True)])
    shared = b.narrowed(batch) if b.chance(0.2) else batch
    key = weights(b, [*shared, keys, depth], depth, constant=0.1)
    if b.chance(0.2):
        past = b.size()
        key = b.op("Concat", b.fresh([*shared, past, depth], scale=1 / 4), key, axis=-2)
    value = b.like([*shared, key.shape[-2], channels], constant=0.1)
    if b.chance(0.8):
        scores = b.op("MatMul", query, swap_last(b, key), rounds="always")
    else:
        scores = swap_last(b, b.op("MatMul", key, swap_last(b, query), rounds="always"))
    for _ in range(b.randint(0, 3)):
        scores = change_scores(b, scores)
    shares = spelled_softmax(b, scores, -1 if b.chance(0.9) else -2)
    if b.chance(0.15):
        shares = b.op("Where", b.op("IsNaN", shares), b.constant(0, F32), shares)
    if b.chance(0.8):
        y = b.op("MatMul", shares, value, rounds="always")
    else:
        y = swap_last(b, b.op("MatMul", swap_last(b, value), swap_last(b, shares), rounds="always"))
    return [shares, y] if b.chance(0.1) else y


def whole_attention(b):
    batch, heads, depth = b.size(least=1), b.randint(1, 2), fixed(b.choice([4, 16, 17]))
    queries = b.size(large=True, least=1)
    causal = b.randint(0, 1)
    keys = queries if causal else b.size(large=True, least=1)
    query = b.like([batch, fixed(heads * b.randint(1, 3)), queries, depth])
    key, value = (b.like([batch, fixed(heads), keys, depth]) for _ in range(2))
    mask = b.fresh([queries, keys]) if b.chance(0.4) else None
    return b.op("Attention", query, key, value, mask, is_causal=causal, rounds="always")


LAYERS = {
    matmul: 9, gemm: 2, einsum: 3, convolve: 6, wide_convolve: 1.5, pool: 2, attention: 4,
    whole_attention: 0.5,
}  # fmt: skip
