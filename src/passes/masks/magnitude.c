// A norm puts each row z inside a ball, whatever came before. The queries of a head are then
//
//     q = (z * gain + shift) W + bias,   so   |q| <= |z| * |diag(gain) W| + |shift W| + |bias|
//
// in 2-norms, the same holds for keys, and |q . k| <= |q| |k|. Everything else is bounded element by element.
#include "passes/masks/magnitude.h"

#include <math.h>

#include "ir/interpret.h"
#include "ir/transform.h"
#include "passes/masks/tables.h"

enum { MAX_DEPTH = 4096, MAX_STEPS = 256 }; // past these, a looser bound has to do
enum { WIDEST_HEAD = 512 };                 // whose weights are still weighed as a matrix
static const double ROUNDING = 1.0625;      // far more than sums in f32 can add
static const double LEAST_EPSILON = 1e-30;  // under a norm's root. It must outweigh squares that underflow

static const Scalar *number(Graph *g, double x) { return scalar_of(g, TYPE_F32, x); }
static const Scalar *plus(Graph *g, const Scalar *x, const Scalar *y) {
    return scalar_binary(g, FN_ADD, x, y);
}
static const Scalar *times(Graph *g, const Scalar *x, const Scalar *y) {
    return scalar_binary(g, FN_MUL, x, y);
}
static const Scalar *size_of(Graph *g, const Expr *x) { return scalar_cast(g, TYPE_F32, scalar_index(g, x)); }
static const Scalar *root_of(Graph *g, const Expr *x) { return scalar_unary(g, FN_SQRT, size_of(g, x)); }

static bool is_fixed(Graph *g, const Scalar *x) {
    return x->kind == SCALAR_CONSTANT || reads_only_constants(g, x);
}

// x, behind any number of loads.
static const Scalar *defined(Graph *g, const Scalar *x) {
    for (const Scalar *next; (next = scalar_definition(g, x)) != x;) x = next;
    return x;
}

// Norms.

// f such that x >= f * sum + a positive epsilon, for a sum of squares that is stored in *sum; otherwise 0.
static double share_of_squares(Graph *g, const Scalar *x, bool has_epsilon, const Scalar **sum) {
    x = defined(g, x);
    if (x->kind == SCALAR_REDUCE) {
        const Scalar *term = x->args[0];
        *sum = x;
        return has_epsilon && x->function == FN_ADD && x->extents->rank == 1 &&
               scalar_is_call(term, FN_MUL) && term->args[0] == term->args[1];
    }
    if (x->kind != SCALAR_APPLY || x->count != 2 || x->args[1]->kind != SCALAR_CONSTANT) return 0;
    double constant = x->args[1]->number.real;
    if (!(constant >= LEAST_EPSILON)) return 0;
    double share = share_of_squares(g, x->args[0], has_epsilon || x->function == FN_ADD, sum);
    switch (x->function) {
    case FN_ADD: return share;
    case FN_MUL: return share * constant;
    case FN_DIV: return share / constant;
    default: return 0;
    }
}

// s, if x is 1 / sqrt(s); otherwise NULL.
static const Scalar *under_inverse_root(Graph *g, const Scalar *x) {
    x = defined(g, x);
    if (scalar_is_call(x, FN_POW) && scalar_is(x->args[1], -0.5)) return x->args[0];
    const Scalar *root =
        scalar_is_call(x, FN_DIV) && scalar_is(x->args[0], 1) ? defined(g, x->args[1]) : NULL;
    return root && scalar_is_call(root, FN_SQRT) ? root->args[0] : NULL;
}

// A bound on the 2-norm of x along `axis`, if x is a row divided by its own size; otherwise NULL.
static const Scalar *normalised_length(Graph *g, const Scalar *x, const Expr *axis, const Expr *extent) {
    if (x->type != TYPE_F32 || (!scalar_is_call(x, FN_DIV) && !scalar_is_call(x, FN_MUL))) return NULL;
    for (int side = 0; side <= (x->function == FN_MUL); side++) {
        const Scalar *row = x->args[side], *factor = x->args[!side], *sum = NULL;
        if (scalar_mentions(factor, axis)) continue;
        if (x->function == FN_DIV) factor = scalar_binary(g, FN_DIV, number(g, 1), factor);
        const Scalar *square = under_inverse_root(g, factor);
        double share = square ? share_of_squares(g, square, false, &sum) : 0;
        if (share > 0 && sum->extents->at[0] == extent &&
            scalar_substitute(g, sum->args[0]->args[0], bound_axes(g, sum), &(Shape){1, {axis}}) == row)
            return number(g, 1 / sqrt(share));
    }
    return NULL;
}

// Bounds on single elements.

static const Scalar *largest(Magnitudes *m, const Scalar *x, const Axes *axes, Map *done);

static double largest_constant(const Value *constant) {
    double most = 0;
    for (int64_t at = shape_static_count(&constant->shape); at--;) {
        double magnitude = fabs(number_load(constant->type, constant->data, at).real);
        if (!(magnitude <= most)) most = isnan(magnitude) ? INFINITY : magnitude;
    }
    return most;
}

static const Scalar *largest_element(Magnitudes *m, Value *value) {
    Graph *g = m->g;
    const Scalar *bound = map_get(&m->largest, value);
    if (bound) return bound;
    Axes axes = domain_axes(g, value);
    if (value->op == OP_CONSTANT) {
        bound = number(g, largest_constant(value));
    } else if (value->op == OP_INPUT) {
        const Scalar *element = scalar_cast(g, TYPE_F32, load(g, value, axes_of(g, value->shape.rank)));
        Axes all = {axes_of(g, value->shape.rank), value->shape};
        bound = scalar_binary(g, FN_MAX,
                              reduce_over(g, FN_MAX, scalar_unary(g, FN_ABS, element), &(Axes){0}, &all),
                              number(g, 0));
    } else {
        bound = value->op == OP_COMPUTE ? largest(m, value->body, &axes, &(Map){0}) : number(g, INFINITY);
    }
    map_put(g->job, &m->largest, value, bound);
    return bound;
}

static const Scalar *largest_result(Magnitudes *m, const Scalar *x, const Axes *axes, Map *done) {
    Graph *g = m->g;
    for (int k = 0; k < axes->variables.rank; k++) {
        const Scalar *length = normalised_length(g, x, axes->variables.at[k], axes->extents.at[k]);
        if (length) return length;
    }
    const Scalar *first = x->args[0], *last = x->args[x->count - 1];
    switch (x->function) {
    case FN_ADD:
    case FN_SUB: return plus(g, largest(m, first, axes, done), largest(m, last, axes, done));
    case FN_MUL: return times(g, largest(m, first, axes, done), largest(m, last, axes, done));
    case FN_DIV:
        if (last->kind != SCALAR_CONSTANT) return number(g, INFINITY);
        return times(g, largest(m, first, axes, done), number(g, 1 / fabs(last->number.real)));
    case FN_MIN:
    case FN_MAX: return scalar_binary(g, FN_MAX, largest(m, first, axes, done), largest(m, last, axes, done));
    case FN_NEG:
    case FN_ABS:
    case FN_GELU:
    case FN_GELU_TANH: return largest(m, first, axes, done);
    case FN_TANH:
    case FN_ERF:
    case FN_SIGMOID:
    case FN_SIN:
    case FN_COS: return number(g, 1);
    default: return number(g, INFINITY);
    }
}

static const Scalar *largest_afresh(Magnitudes *m, const Scalar *x, const Axes *axes, Map *done) {
    Graph *g = m->g;
    if (!type_is_float(x->type))
        return number(g, x->type == TYPE_BOOL ? 1 : ldexp(1, 8 * TYPES[x->type].bytes));
    switch (x->kind) {
    case SCALAR_CONSTANT: return number(g, fabs(x->number.real));
    case SCALAR_LOAD: return largest_element(m, x->source);
    case SCALAR_APPLY: return largest_result(m, x, axes, done);
    case SCALAR_CAST: return largest(m, x->args[0], axes, done);
    case SCALAR_ATTEND: return largest(m, x->args[1], axes, done);
    case SCALAR_SELECT:
        return scalar_binary(g, FN_MAX, largest(m, x->args[1], axes, done),
                             largest(m, x->args[2], axes, done));
    default:
        if (x->function != FN_ADD) return number(g, INFINITY);
        return times(g, largest(m, x->args[0], axes, done), size_of(g, shape_count(g, x->extents)));
    }
}

static const Scalar *largest(Magnitudes *m, const Scalar *x, const Axes *axes, Map *done) {
    const Scalar *bound = map_get(done, x);
    if (bound) return bound;
    if (m->depth == MAX_DEPTH) return number(m->g, INFINITY);
    m->depth++;
    bound = largest_afresh(m, x, axes, done);
    m->depth--;
    map_put(m->g->job, done, x, bound);
    return bound;
}

// Bounds on rows.

// A row along one axis, at each position of some others.
typedef struct {
    const Expr *axis, *extent;
    Axes axes; // all of them
} Row;

static const Scalar *loose_length(Magnitudes *m, const Scalar *x, const Row *row) {
    return times(m->g, largest(m, x, &row->axes, &(Map){0}), root_of(m->g, row->extent));
}

// The square of a matrix's 2-norm is the greatest eigenvalue of its Gram matrix, and so at most the root of
// the sum of that one's squares. `gram` is zeroed room for it.
static double matrix_norm(const float *matrix, int64_t rows, int64_t columns, double *gram) {
    for (const float *row = matrix; row < matrix + rows * columns; row += columns)
        for (int64_t i = 0; i < columns; i++)
            for (int64_t j = 0; j <= i; j++) gram[i * columns + j] += (double)row[i] * row[j];
    double squares = 0;
    for (int64_t at = 0; at < columns * columns; at++) {
        squares += gram[at] * gram[at] * (at / columns == at % columns ? 1 : 2);
        gram[at] = 0;
    }
    return isnan(squares) ? INFINITY : sqrt(sqrt(squares));
}

// The greatest 2-norm of x as a matrix over `depth` and the row, or NULL if x is not known by now.
static const Scalar *weight_norm(Graph *g, const Scalar *x, const Axes *depth, const Row *row) {
    if (expr_bounds(g->arith, row->extent).high > WIDEST_HEAD) return NULL;
    Axes axes = {0};
    for (int k = 0; k < row->axes.variables.rank; k++) {
        const Expr *axis = row->axes.variables.at[k];
        if (axis != row->axis && scalar_mentions(x, axis))
            axes_append(g, &axes, axis, row->axes.extents.at[k]);
    }
    int64_t matrices = shape_static_count(&axes.extents), rows = shape_static_count(&depth->extents);
    axes = axes_join(g, axes, depth);
    axes_append(g, &axes, row->axis, row->extent);
    const float *data = x->type == TYPE_F32 ? interpret_constant(g, stored_table(g, x, &axes)) : NULL;
    if (!data) return NULL;
    int64_t columns = row->extent->constant;
    double most = 0, *gram = allocate(g, double, (columns * columns));
    for (int64_t at = 0; at < matrices; at++)
        most = fmax(most, matrix_norm(data + at * rows * columns, rows, columns, gram));
    return number(g, most);
}

// A row that is z * gain + shift, where the 2-norm of z is at most `radius`.
typedef struct {
    const Scalar *radius, *gain, *shift;
} Ball;

static Ball ball_around(Magnitudes *m, const Scalar *x, const Row *row) {
    Graph *g = m->g;
    const Scalar *y = defined(g, x), *radius = normalised_length(g, y, row->axis, row->extent);
    bool linear = (scalar_is_call(y, FN_ADD) || scalar_is_call(y, FN_MUL)) && m->steps-- > 0;
    for (int side = 0; linear && side < 2; side++) {
        const Scalar *fixed = y->args[side];
        if (!is_fixed(g, fixed)) continue;
        Ball ball = ball_around(m, y->args[!side], row);
        if (y->function == FN_MUL) ball.gain = times(g, ball.gain, fixed);
        ball.shift = scalar_binary(g, y->function, ball.shift, fixed);
        return ball;
    }
    return (Ball){radius ? radius : loose_length(m, x, row), number(g, 1), number(g, 0)};
}

// A bound on the 2-norm of a row that is another times weights; NULL if it is not.
static const Scalar *projected_length(Magnitudes *m, const Scalar *sum, const Row *row) {
    Graph *g = m->g;
    if (sum->function != FN_ADD || sum->extents->rank != 1 || !scalar_is_call(sum->args[0], FN_MUL))
        return NULL;
    bool swapped = is_fixed(g, sum->args[0]->args[0]);
    const Scalar *input = sum->args[0]->args[swapped], *weight = sum->args[0]->args[!swapped];
    if (!is_fixed(g, weight) || scalar_mentions(input, row->axis)) return NULL;
    Axes depth = reduction_axes(g, sum);
    Ball ball = ball_around(m, input, &(Row){depth.variables.at[0], depth.extents.at[0], depth});
    const Scalar *stretch = weight_norm(g, times(g, ball.gain, weight), &depth, row);
    const Scalar *centre = weight_norm(
        g, scalar_reduce(g, FN_ADD, depth.extents, times(g, ball.shift, weight)), &(Axes){0}, row);
    return stretch && centre ? plus(g, times(g, ball.radius, stretch), centre) : NULL;
}

static const Scalar *length_of(Magnitudes *m, const Scalar *x, const Row *row) {
    Graph *g = m->g;
    if (m->steps-- <= 0) return loose_length(m, x, row);
    const Scalar *y = defined(g, x), *length = NULL;
    if (is_fixed(g, y)) {
        length = weight_norm(g, y, &(Axes){0}, row);
    } else if (y->kind == SCALAR_REDUCE) {
        length = projected_length(m, y, row);
    } else if (scalar_is_call(y, FN_ADD) || scalar_is_call(y, FN_SUB)) {
        length = plus(g, length_of(m, y->args[0], row), length_of(m, y->args[1], row));
    } else if (scalar_is_call(y, FN_MUL) && y->args[1]->kind == SCALAR_CONSTANT) {
        length = times(g, length_of(m, y->args[0], row), number(g, fabs(y->args[1]->number.real)));
    } else {
        length = normalised_length(g, y, row->axis, row->extent);
    }
    return length ? length : loose_length(m, x, row);
}

const Scalar *dot_magnitude(Magnitudes *m, const Value *value, const Attention *form) {
    Graph *g = m->g;
    // The definitions of queries and keys have an r0 of their own.
    Shape renamed = {2, {expr_variable(g->arith, "$key"), expr_variable(g->arith, "$depth")}};
    Row row = {renamed.at[1], form->depth, domain_axes(g, value)};
    axes_append(g, &row.axes, row.axis, row.extent);
    const Scalar *bound = number(g, ROUNDING), *const sides[] = {form->query, form->key};
    for (int side = 0; side < COUNT_OF(sides); side++) {
        const Scalar *x = scalar_substitute(g, sides[side], g->reduction_axes, &renamed);
        m->steps = MAX_STEPS;
        bound = times(g, bound, m->tight ? length_of(m, x, &row) : loose_length(m, x, &row));
    }
    return bound;
}
