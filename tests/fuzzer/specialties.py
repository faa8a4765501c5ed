"""Recipes for the rest of the library: quantised types, steps, signals, sampling, and rarer layers."""

import numpy as np
import onnx.parser

from fuzzer.arithmetic import is_modest, partner
from fuzzer.builder import F32, I32, product
from fuzzer.case import RUNS, fixed
from fuzzer.layers import image, require_room, windows
from fuzzer.moves import SOME_AXES
from fuzzer.oracle import Rejected

BYTES = [np.dtype("i1"), np.dtype("u1")]


def has_elements(x):
    return min(product(x.shape)) > 0


def quantize(b):
    """Scales are powers of two, so that there are ties, and no other rounding."""
    x, code = b.pick([F32], SOME_AXES, exact=True), b.choice(BYTES)
    axis = b.axis(x)
    shape = b.choice([[], [x.shape[axis]]])
    scale = b.filled(shape, lambda _, sizes: b.numbers.choice([1 / 64, 0.5, 1, 2], sizes).astype(F32), 0.8)
    zero = b.fresh(shape, code, constant=0.8)
    codes = b.op("QuantizeLinear", x, scale, zero, axis=axis)
    return codes if b.chance(0.2) else b.op("DequantizeLinear", codes, scale, zero, axis=axis, rounds="sums")


def quantized_matmul(b):
    depth, columns = b.size(large=True), b.size(large=True)
    x = b.like([*b.shape(b.randint(1, 2)), depth], b.choice(BYTES), constant=0)
    w = b.like([depth, columns], b.choice(BYTES), constant=0.8)
    x_zero, w_zero = b.fresh([], x.dtype), b.fresh([], w.dtype, constant=0.8)
    if b.chance(0.4):
        return b.op("MatMulInteger", x, w, x_zero, w_zero)
    w = b.op("DequantizeLinear", w, b.constant(0.25, F32), w_zero)
    if b.chance(0.3):
        return b.op("MatMul", b.like(x.shape), w, rounds="sums")
    return b.op("MatMul", b.op("DequantizeLinear", x, b.constant(0.5, F32), x_zero), w, rounds="sums")


def quantized_convolve(b):
    x, options = b.cast(image(b, b.choice([1, 3, 8, 17]), 2), BYTES[1]), windows(b, 2)
    require_room(x, options)
    shape = [fixed(b.choice([1, 5, 17])), x.shape[1], *map(fixed, options["kernel_shape"])]
    w = b.fresh(shape, x.dtype, constant=0.8)
    return b.op("ConvInteger", x, w, b.fresh([], x.dtype), b.fresh([], x.dtype), **options)


def recurrent(b):
    steps, batch, features = b.between(fixed(1), fixed(5)), b.size(least=1), b.size(large=True, least=1)
    x = b.like([steps, batch, features], constant=0)
    name, gates = b.choice([("RNN", 1), ("GRU", 3), ("LSTM", 4)])
    direction, width = b.choice(["forward", "reverse", "bidirectional"]), b.choice([1, 3, 16, 17])
    sides, rows = fixed(1 + (direction == "bidirectional")), fixed(gates * width)
    w, r = (b.fresh([sides, rows, n], constant=0.8, scale=1 / 8) for n in (features, fixed(width)))
    bias = b.fresh([sides, fixed(2 * gates * width)]) if b.chance(0.5) else None
    lengths = lengths_up_to(b, steps, batch, I32) if b.chance(0.3) else None
    state = b.like([sides, batch, fixed(width)]) if b.chance(0.5) else None
    options = {"linear_before_reset": b.randint(0, 1)} if name == "GRU" else {}
    options |= {"hidden_size": width, "direction": direction, "outputs": 2 + (name == "LSTM")}
    return b.ops(name, x, w, r, bias, lengths, state, rounds="always", **options)


def lengths_up_to(b, longest, count, dtype):
    return b.given([b.numbers.integers(1, longest[k] + 1, count[k]).astype(dtype) for k in range(RUNS)])


def loop(b):
    """Carries two tensors, which may trade places, and stacks a row for each step."""
    x = b.pick([F32], range(4))
    step = b.choice(["Add(p, q)", "Max(p, q)", "Identity(q)", "Neg(p)"])
    body = onnx.parser.parse_graph(
        f"""body (int64 step, bool go, p, q) => (bool on, next, other, row) {{
            on = Identity(go)  next = {step}  other = Identity({b.choice("pq")})  row = Sub(next, q) }}"""
    )
    count = b.scalar(b.between(fixed(1), fixed(3)))
    operands = count, b.constant(True, np.dtype("?")), x, b.like(x.shape)
    return b.ops("Loop", *operands, body=body, outputs=3, rounds="sums")


def fourier(b):
    x = b.pick([F32], range(2, 4), where=lambda x: has_elements(x) and max(map(max, x.shape)) < 70)
    signal = b.op("Unsqueeze", x, b.constant([-1]))
    if x.rank == 2 and b.chance(0.4):
        length = b.between(fixed(1), x.shape[1])
        hop = b.scalar(b.between(fixed(1), fixed(3)))
        return b.op("STFT", signal, hop, b.like([length]), onesided=b.randint(0, 1), rounds="always")
    axis = b.constant(b.randrange(1, x.rank))
    spectrum = b.op("DFT", signal, None, axis, onesided=b.randint(0, 1), rounds="always")
    return b.op("DFT", spectrum, None, axis, inverse=1) if b.chance(0.3) else spectrum


def sample(b):
    x = image(b, b.choice([1, 3, 17]), 2, least=2)
    grid = b.fresh([x.shape[0], b.size(), b.size(), fixed(2)], scale=3 / 4)
    options = {"mode": b.choice(["linear", "cubic"]), "align_corners": b.randint(0, 1)}
    options["padding_mode"] = b.choice(["zeros", "border", "reflection"])
    return b.op("GridSample", x, grid, rounds="always", **options)


def regions(b):
    x, count = image(b, b.choice([1, 3, 17]), 2), b.size(least=1)
    if not has_elements(x):
        raise Rejected
    corner = b.op("Abs", b.fresh([count, fixed(2)], scale=2))
    far = b.op("Add", corner, b.op("Abs", b.fresh([count, fixed(2)], scale=3)))
    images = b.given([b.numbers.integers(x.shape[0][k], size=count[k]) for k in range(RUNS)])
    options = {name: b.randint(1, 3) for name in ("output_height", "output_width", "sampling_ratio")}
    return b.op("RoiAlign", x, b.op("Concat", corner, far, axis=1), images, rounds="always", **options)


def resize_to(b):
    x = image(b, b.choice([1, 3, 16]), 2)
    options = {"mode": b.choice(["linear", "cubic"]), "rounds": "always"}
    options["coordinate_transformation_mode"] = b.choice(["half_pixel", "align_corners", "asymmetric"])
    return b.op("Resize", x, None, None, b.ints([*x.shape[:2], b.size(least=1), b.size(least=1)]), **options)


def image_layer(b):
    x, options = image(b, b.choice([2, 4, 16, 18]), 2), windows(b, 2)
    if not is_modest(x):
        raise Rejected
    kind = b.randrange(4)
    if kind == 0:
        return b.op("LRN", x, size=b.choice([1, 3, 5]), alpha=0.5, rounds="always")
    if kind == 1:
        groups = b.choice([n for n in (1, 2, 3, 4) if x.shape[1][0] % n == 0])
        scale, bias = b.fresh(x.shape[1:2]), b.fresh(x.shape[1:2])
        return b.op("GroupNormalization", x, scale, bias, num_groups=groups, epsilon=0.25, rounds="always")
    require_room(x, options)
    if kind == 2:
        return b.op("LpPool", x, p=b.randint(1, 2), rounds="always", **options)
    if x.tolerance:
        raise Rejected
    return b.ops("MaxPool", x, outputs=2, **options)


def fold_columns(b):
    kernel, strides = ([b.randint(1, 3) for _ in range(2)] for _ in range(2))
    counts = [b.size(least=1) for _ in range(2)]
    space = [tuple((n - 1) * s + k for n in size) for size, k, s in zip(counts, kernel, strides, strict=True)]
    x = b.like([b.size(least=1), fixed(b.randint(1, 3) * kernel[0] * kernel[1]), product(counts)])
    return b.op("Col2Im", x, b.ints(space), b.constant(kernel), strides=strides, rounds="sums")


def rotate(b):
    batch, tokens, pairs = b.size(least=1), b.size(large=True, least=1), b.choice([1, 2, 8, 9])
    x = b.like([batch, fixed(b.randint(1, 3)), tokens, fixed(2 * pairs)])
    cosines, sines = (b.like([batch, tokens, fixed(pairs)]) for _ in range(2))
    return b.op("RotaryEmbedding", x, cosines, sines, interleaved=b.randint(0, 1), rounds="sums")


def rearrange(b):
    x = b.pick([F32, I32], range(2, 5), where=has_elements)
    if b.chance(0.5):
        lengths = lengths_up_to(b, x.shape[0], x.shape[1], np.int64)
        return b.op("ReverseSequence", x, lengths, time_axis=0, batch_axis=1)
    return b.op("CenterCropPad", x, b.ints([b.size(least=1)]), axes=[b.axis(x)])


def rare_function(b):
    x = b.pick([F32], SOME_AXES, exact=True)
    kind = b.randrange(4)
    if kind == 0:
        return b.op("Hardmax", x, axis=b.axis(x))
    if kind == 1:
        return b.op("PRelu", x, partner(b, x), rounds="sums")
    if kind == 2:
        return b.op("EyeLike", b.op("Flatten", x, axis=b.axis(x)), k=b.randint(-2, 2))
    order = b.between(fixed(1), fixed(3))
    return b.op("Det", b.like([b.size(least=1), order, order]), rounds="always")


SPECIALTIES = {
    quantize: 2, quantized_matmul: 2, quantized_convolve: 0.5, recurrent: 1, loop: 1.5, fourier: 0.7,
    sample: 0.5, regions: 0.5, resize_to: 0.7, image_layer: 1.5, fold_columns: 0.3, rotate: 0.5,
    rearrange: 1, rare_function: 1.5,
}  # fmt: skip
