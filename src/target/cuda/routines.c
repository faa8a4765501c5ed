// Large products, which are offered to cuBLASLt or cuDNN at run time. Those want dense tensors in a layout of
// their own and fuse nothing, so kernels before the call may copy its operands, and one after it finishes the
// sums.
#include "target/cuda/routines.h"

#include "ir/convolution.h"
#include "ir/transform.h"
#include "passes/convert.h"
#include "runtime/abi.h"
#include "target/cuda/dense.h"

enum { MOST_BYTE_DEPTH = 1 << 16 }; // past that, a sum of bytes could overflow

// A product is worth offering if it has at least these sizes, and 2^work multiplies. They are where a
// library's gain over the model's own kernels should outweigh the copies: see docs/cuda.md.
typedef struct {
    pliant_routine number;
    Type values, operands; // what both sides hold, and the type that they are passed in
    int rows, columns, depth, work;
} Choice;

static const Choice CHOICES[] = {
    {PLIANT_MATMUL_BF16, TYPE_BF16, TYPE_BF16, 1024, 256, 768, 30},
    {PLIANT_MATMUL_F16, TYPE_F16, TYPE_F16, 256, 64, 256, 28},
    {PLIANT_MATMUL_F32, TYPE_F32, TYPE_F32, 1024, 1024, 1024, 30},
    {PLIANT_MATMUL_F64, TYPE_F64, TYPE_F64, 16, 16, 16, 22},
    {PLIANT_MATMUL_I8, TYPE_U8, TYPE_I8, 16, 16, 16, 22},
    // cuDNN would round the sums of 16-bit operands to 16 bits, but TF32 holds every value of both types.
    {PLIANT_CONVOLUTION_TF32, TYPE_BF16, TYPE_F32, 2048, 256, 256, 31},
    {PLIANT_CONVOLUTION_TF32, TYPE_F16, TYPE_F32, 1024, 32, 32, 28},
    {PLIANT_CONVOLUTION_F64, TYPE_F64, TYPE_F64, 16, 8, 8, 22},
    {PLIANT_WINOGRAD_F32, TYPE_F32, TYPE_F32, 1024, 128, 128, 31},
};

struct Offer {
    const Choice *choice;
    Value *value;
    Matmul matmul;
    const Scalar *left; // of a convolution, the image
    Layout of_left, of_right, of_sums;
    Routine routine;
};

static void arrange_matmul(Graph *g, const Matmul *matmul, Offer *to) {
    Span batch = whole_span(g, matmul->batch), rows = whole_span(g, matmul->rows);
    Span columns = padded_span(g, matmul->columns), depth = padded_span(g, matmul->depth);
    to->of_left = (Layout){3, {batch, rows, depth}};
    to->of_right = (Layout){3, {batch, columns, depth}};
    to->of_sums = (Layout){3, {batch, rows, columns}};
    const Expr *sizes[] = {batch.extent, rows.extent, columns.extent, depth.extent};
    for (int at = 0; at < COUNT_OF(sizes); at++) push(g, &to->routine.sizes, sizes[at]);
}

static void arrange_convolution(Graph *g, const Convolution *convolution, Offer *to) {
    Arith *a = g->arith;
    const Window *y = &convolution->windows[0], *x = &convolution->windows[1];
    Span images = whole_span(g, convolution->images), filters = padded_span(g, convolution->filters);
    Span channels = padded_span(g, convolution->channels), down = whole_span(g, y->taps),
         across = whole_span(g, x->taps);
    to->left = convolution->image;
    to->of_left = (Layout){4, {images, whole_span(g, y->inputs), whole_span(g, x->inputs), channels}};
    to->of_right = to->choice->number == PLIANT_WINOGRAD_F32 ? (Layout){4, {filters, channels, down, across}}
                                                             : (Layout){4, {filters, down, across, channels}};
    to->of_sums = (Layout){4, {images, whole_span(g, y->outputs), whole_span(g, x->outputs), filters}};
    const Expr *sizes[] = {expr_int(a, 1), images.extent, filters.extent, channels.extent};
    for (int at = 0; at < COUNT_OF(sizes); at++) push(g, &to->routine.sizes, sizes[at]);
    for (const Window *w = y; w <= x; w++) {
        const Expr *fields[] = {axes_count(g, &w->inputs), axes_count(g, &w->outputs),
                                axes_count(g, &w->taps), expr_int(a, w->stride), expr_int(a, w->dilation)};
        for (int at = 0; at < COUNT_OF(fields); at++) push(g, &to->routine.sizes, fields[at]);
    }
}

static Type values_of(const Matmul *matmul) {
    if (matmul->left->type != TYPE_F32) return matmul->left->type;
    return is_widened(matmul->left, TYPE_F16) && is_widened(matmul->right, TYPE_F16) ? TYPE_F16 : TYPE_F32;
}

// NULL if no library is faster. `convolution` is NULL for a plain matmul.
static const Choice *choose(Graph *g, const Matmul *matmul, const Convolution *convolution) {
    Type values = values_of(matmul);
    if (!is_narrow(matmul) && matmul->sum->type != TYPE_F32 && matmul->sum->type != TYPE_F64) return NULL;
    // Tiles multiply such weights in half the time.
    if (values == TYPE_F32 && is_widened(matmul->right, TYPE_BF16)) return NULL;
    if (values == TYPE_F32 && convolution && !is_three_by_three(g, convolution)) return NULL;
    for (const Choice *choice = CHOICES; choice < CHOICES + COUNT_OF(CHOICES); choice++)
        if (choice->values == values && (choice->number >= PLIANT_CONVOLUTION_TF32) == (convolution != NULL))
            return choice;
    return NULL;
}

// `depth` is that of one tap, for a convolution.
static const Expr *is_large(Graph *g, const Choice *choice, const Matmul *matmul, const Axes *depth) {
    Arith *a = g->arith;
    const Expr *rows = axes_count(g, &matmul->rows), *columns = axes_count(g, &matmul->columns);
    const Expr *work = expr_mul(a, expr_mul(a, axes_count(g, &matmul->batch), rows),
                                expr_mul(a, columns, axes_count(g, &matmul->depth)));
    const Expr *sizes[] = {rows, columns, axes_count(g, depth), work}, *large = expr_int(a, 1);
    const int64_t least[] = {choice->rows, choice->columns, choice->depth, (int64_t)1 << choice->work};
    for (int at = 0; at < COUNT_OF(sizes); at++)
        large = expr_and(a, large, expr_le(a, expr_int(a, least[at]), sizes[at]));
    if (choice->values == TYPE_U8)
        large = expr_and(a, large, expr_le(a, axes_count(g, depth), expr_int(a, MOST_BYTE_DEPTH)));
    return expr_simplify(a, large);
}

const Offer *offer_product(Plan *plan, Value *value, const Matmul *matmul) {
    Graph *g = plan->g;
    Convolution convolution;
    bool convolves = is_convolution(g, matmul);
    if (convolves && !match_convolution(g, matmul, &convolution)) return NULL;
    const Choice *choice = choose(g, matmul, convolves ? &convolution : NULL);
    const Expr *large =
        choice ? is_large(g, choice, matmul, convolves ? &convolution.channels : &matmul->depth) : NULL;
    if (!large || prove(g->arith, large) == REFUTED) return NULL;

    const char *library = convolves ? "cuDNN" : "cuBLASLt";
    const Expr *answer = expr_variable(g->arith, formatted(g, "<%s at step %d>", library, plan->steps.count));
    Offer *offer =
        keep(g, Offer, {choice, value, *matmul, matmul->left, .routine = {library, choice->number, answer}});
    if (convolves)
        arrange_convolution(g, &convolution, offer);
    else
        arrange_matmul(g, matmul, offer);
    Kernel *k = kernel_new(g, formatted(g, "offer_to_%s", library));
    k->routine = &offer->routine;
    k->condition = large;
    plan_add(plan, k);
    return offer;
}

const Expr *is_declined(Graph *g, const Offer *offer) {
    Arith *a = g->arith;
    return offer ? expr_eq(a, offer->routine.answer, expr_int(a, 0)) : expr_int(a, 1);
}

// cuBLASLt only has signed bytes, so the left side goes in 128 lower. This is what the sums then lack.
static const Scalar *lost_by_lowering(Graph *g, const Matmul *matmul) {
    const Scalar *term =
        scalar_binary(g, FN_MUL, scalar_cast(g, TYPE_I32, matmul->right), scalar_of(g, TYPE_I32, 128));
    Axes axes = axes_join(g, matmul->batch, &matmul->columns);
    return load(g, stored_along(g, scalar_with_args(g, matmul->sum, &term), &axes), axes.variables);
}

static void add_call(Plan *plan, Routine routine, const Expr *taken) {
    Kernel *k = kernel_new(plan->g, routine.library);
    k->routine = keep(plan, Routine, routine);
    k->condition = taken;
    kernel_result(k, routine.sums);
    kernel_parameter(k, routine.left);
    kernel_parameter(k, routine.right);
    each (buffer, k->buffers) (*buffer)->aligned = true;
    plan_add(plan, k);
}

void add_routine(Plan *plan, const Offer *offer, const Scalar *right) {
    Graph *g = plan->g;
    Value *value = offer->value;
    const Scalar *left = offer->left, *sum = offer->matmul.sum;
    const Expr *taken = expr_not(g->arith, is_declined(g, offer));
    Type type = offer->choice->operands;
    bool lowers = type == TYPE_I8;
    if (lowers) left = scalar_binary(g, FN_XOR, left, scalar_of(g, TYPE_U8, 128));
    bool is_result = value->body == sum && !lowers && lies_as(g, stored_element(g, value), &offer->of_sums);

    Routine routine = offer->routine;
    routine.left = lay_out(plan, scalar_cast(g, type, left), &offer->of_left, taken);
    routine.right = lay_out(plan, scalar_cast(g, type, right), &offer->of_right, taken);
    routine.sums = is_result ? value : dense_tensor(g, sum->type, &offer->of_sums, taken);
    add_call(plan, routine, taken);
    if (is_result) return;
    const Scalar *computed = dense_element(g, routine.sums, &offer->of_sums);
    if (lowers) computed = scalar_binary(g, FN_ADD, computed, lost_by_lowering(g, &offer->matmul));
    Kernel *k =
        add_map(plan, "finish", domain_axes(g, value), value, scalar_replace(g, value->body, sum, computed));
    k->condition = taken;
}
