// Fourier transforms, and what goes with them.
#include "import/onnx/importer.h"
#include "ops/fourier.h"

static Value *dft(Graph *g, Call *c) {
    Arith *a = g->arith;
    Value *x = tensor(c, "x");
    int axis =
        optional(c, "axis") ? constant_axis(c, "axis", x->shape.rank) : checked_axis(g, -2, x->shape.rank);
    Fourier how = {x->shape.at[axis], flag(c, "inverse"), flag(c, "onesided")};
    if (how.inverse && how.one_sided) how.length = expr_scale(a, expr_offset(a, how.length, -1), 2);
    if (optional(c, "length")) how.length = one_size(c, "length");
    return op_fourier(g, x, axis, how);
}

static Value *stft(Graph *g, Call *c) {
    Value *x = tensor(c, "x"), *window = optional(c, "window");
    // PyTorch's exporter leaves out the last axis of a real signal.
    if (x->shape.rank == 2) x = op_unsqueeze(g, x, one_axis(2));
    require_rank(g, "the signal", x, 3, 3);
    if (window) require_rank(g, "the window", window, 1, 1);
    const Expr *length = optional(c, "length") ? one_size(c, "length")
                         : window              ? window->shape.at[0]
                                               : x->shape.at[1];
    Value *frames = op_windows(g, op_widen(g, x), 1, length, one_size(c, "step"));
    if (window) {
        ensure_shape(g, "the window", window, SHAPE(length));
        frames = op_mul(g, frames, op_widen(g, window));
    }
    Fourier how = {length, false, flag(c, "onesided")};
    return op_cast(g, x->type, op_fourier(g, op_move_axis(g, frames, 3, 2), 2, how));
}

// The row's formula of an angle x, which makes one turn.
static Value *window(Graph *g, Call *c) {
    const Expr *size = one_size(c, "size"), *period = expr_offset(g->arith, size, flag(c, "periodic") - 1);
    ensure_sizes(g, &SHAPE(size));
    Vec(Operand) operands = {0};
    push(g, &operands,
         (Operand){"x", FORMULA(g, "6.283185307179586 * f64(k) / f64(n)", {"k", op_iota(g, size)},
                                {"n", op_size(g, period)})});
    each (argument, c->arguments)
        if (argument->is_attribute)
            push(g, &operands, (Operand){argument->name, op_cast(g, TYPE_F64, tensor(c, argument->name))});
    return op_cast(g, type_or(c, "output_datatype", TYPE_F32),
                   op_formula(g, c->op->formula, operands.count, operands.items));
}

static Value *number(Graph *g, Call *c, const char *name) {
    return op_cast(g, TYPE_F64, op_reshape(g, tensor(c, name), (Shape){0}));
}

// Triangles, each from one corner to the next but one. The corners are bins that lie evenly on the mel scale.
static Value *mel_weights(Graph *g, Call *c) {
    static const char CORNER[] =
        "let from = log1p(low / 700), step = (log1p(high / 700) - from) / f64(bands + 2) in "
        "floor((length + 1) * (700 * expm1(from + f64(k) * step)) / rate)";
    static const char TRIANGLE[] =
        "bin == top ? 1 : left <= bin && bin < top ? (bin - left) / (top - left) : "
        "top < bin && bin < right ? (right - bin) / (right - top) : 0";
    Arith *a = g->arith;
    const Expr *bands = one_size(c, "bands"), *length = one_size(c, "length");
    ensure_sizes(g, &SHAPE(bands, length));
    Value *corners = FORMULA(g, CORNER, {"low", number(g, c, "low")}, {"high", number(g, c, "high")},
                             {"length", number(g, c, "length")}, {"rate", number(g, c, "rate")},
                             {"bands", op_size(g, bands)}, {"k", op_iota(g, expr_offset(a, bands, 2))});
    Value *bins = op_cast(g, TYPE_F64, op_iota(g, expr_offset(a, expr_div(a, length, expr_int(a, 2)), 1)));
    Value *weights = FORMULA(g, TRIANGLE, {"bin", op_unsqueeze(g, bins, one_axis(1))},
                             {"left", op_narrow(g, corners, 0, expr_int(a, 0), bands)},
                             {"top", op_narrow(g, corners, 0, expr_int(a, 1), bands)},
                             {"right", op_narrow(g, corners, 0, expr_int(a, 2), bands)});
    return op_cast(g, type_or(c, "output_datatype", TYPE_F32), weights);
}

#define WINDOW "size; periodic=1 output_datatype? "

// clang-format off
const Operator SIGNAL_OPERATORS[] = {
    {"BlackmanWindow", 17, WINDOW, window, .formula = "0.42 - 0.5 * cos(x) + 0.08 * cos(2 * x)"},
    {"HammingWindow",   17, WINDOW,                        window, .formula = "(25 - 21 * cos(x)) / 46"},
    {"HammingWindow",   29, WINDOW "alpha=0.54 beta=0.46", window, .formula = "alpha - beta * cos(x)"},
    {"HannWindow",      17, WINDOW,                        window, .formula = "0.5 - 0.5 * cos(x)"},

    {"DFT",             17, "x length?; axis=1 inverse=0 onesided=0",       dft},
    {"DFT",             20, "x length? axis?; inverse=0 onesided=0",        dft},
    {"MelWeightMatrix", 17, "bands length rate low high; output_datatype?", mel_weights},
    {"STFT",            17, "x step window? length?; onesided=1",           stft},
    {0},
};
// clang-format on
