// Sizes that are read at run time, and checks.
#include "ir/effects.h"

#include <string.h>

#include "ir/flow.h"
#include "ir/index_arithmetic.h"
#include "ir/transform.h"

static const char HOLE[] = "{}";

int count_holes(const char *message) {
    int holes = 0;
    for (const char *hole = strstr(message, HOLE); hole; hole = strstr(hole + 1, HOLE)) holes++;
    return holes;
}

const char *filled_message(Graph *g, const Value *check, const char *const *fillings) {
    Text text = text_new(g->job);
    const char *rest = check->message;
    for (int k = 0; k < check->extra.count; k++) {
        const char *hole = strstr(rest, HOLE);
        text_printf(&text, "%.*s%s", (int)(hole - rest), rest, fillings[k]);
        rest = hole + strlen(HOLE);
    }
    return formatted(g, "%s%s", text_string(&text), rest);
}

static _Noreturn void refuse(Graph *g, const Value *check) {
    Vec(const char *) fillings = {0};
    each (shown, check->extra) {
        const Scalar *x = *shown;
        if (x->kind == SCALAR_CONSTANT)
            push(g, &fillings, formatted(g, "%lld", (long long)x->number.integer));
        else
            push(g, &fillings, x->index ? expr_string(g->arith, x->index) : "?");
    }
    fail(g, "%s", filled_message(g, check, fillings.items));
}

static bool is_inhabited(Graph *g, const Shape *domain) {
    for (int axis = 0; axis < domain->rank; axis++)
        if (!proves(g->arith, expr_lt(g->arith, expr_int(g->arith, 0), domain->at[axis]))) return false;
    return true;
}

const Expr *effect_fact(Graph *g, const Value *effect) {
    if (effect->op == OP_SIZE) return effect->known;
    return effect->op != OP_CHECK || effect->domain.rank ? NULL : scalar_expr(g, effect->body);
}

void assume_effect(Graph *g, const Value *effect) {
    const Expr *fact = effect_fact(g, effect);
    if (fact && !expr_is(fact, 0)) assume(g->arith, fact);
    if (is_bound(effect)) cross_bound(g, effect);
}

// A check that is sure to fail is an error now, unless it is in a region, which may never run. There
// only its first position is kept, so that it is a condition on sizes, which nothing gets past.
static void record_failure(Graph *g, Value *check) {
    if (!g->region) refuse(g, check);
    Shape first = check->domain;
    for (int axis = 0; axis < first.rank; axis++) first.at[axis] = expr_int(g->arith, 0);
    each (shown, check->extra) *shown = scalar_at(g, *shown, &first);
    check->domain = (Shape){0};
    check->body = scalar_of(g, TYPE_BOOL, 0);
    push(g, &g->effects, check);
    g->region->doomed = true;
    if (g->region->abandons) refuse(g, check);
}

void record_effect(Graph *g, Value *effect) {
    if (effect->op == OP_CHECK) {
        const Expr *condition = scalar_expr(g, effect->body);
        FactScope scope = enter_ranges(g, g->axes, &effect->domain);
        Verdict verdict = condition ? prove(g->arith, condition) : UNKNOWN;
        facts_leave(g->arith, scope);
        if (verdict == PROVED) return;
        if (verdict == REFUTED && is_inhabited(g, &effect->domain)) {
            record_failure(g, effect);
            return;
        }
    }
    push(g, &g->effects, effect);
    assume_effect(g, effect);
}

static void show(Graph *g, const Scalar *x, Text *message, Scalars *shown) {
    if (x->kind == SCALAR_CONSTANT) {
        text_printf(message, "%lld", (long long)x->number.integer);
    } else {
        text_printf(message, "%s", HOLE);
        push(g, shown, scalar_cast(g, TYPE_I64, x));
    }
}

static void show_shape(Graph *g, const Shape *shape, Text *message, Scalars *shown) {
    text_printf(message, "[");
    for (int axis = 0; axis < shape->rank; axis++) {
        if (axis) text_printf(message, ", ");
        show(g, scalar_index(g, shape->at[axis]), message, shown);
    }
    text_printf(message, "]");
}

static void add_check(Graph *g, Shape domain, const Scalar *condition, const char *format, va_list values) {
    if (scalar_is(condition, 1)) return;
    Text message = text_new(g->job);
    Scalars shown = {0};
    for (const char *c = format; *c; c++) {
        switch (*c == '%' ? *++c : 0) {
        case 'E': show(g, scalar_index(g, va_arg(values, const Expr *)), &message, &shown); break;
        case 'V': show(g, va_arg(values, const Scalar *), &message, &shown); break;
        case 'S': show_shape(g, va_arg(values, const Shape *), &message, &shown); break;
        case 'd': text_printf(&message, "%d", va_arg(values, int)); break;
        case 's': text_printf(&message, "%s", va_arg(values, const char *)); break;
        default: text_append(&message, c, 1);
        }
    }
    // Along an axis that it does not look at, as of broadcast indices, once is enough.
    for (int axis = 0; axis < domain.rank; axis++) {
        bool varies = scalar_mentions(condition, g->axes[axis]);
        each (value, shown) varies |= scalar_mentions(*value, g->axes[axis]);
        if (!varies) domain.at[axis] = expr_min(g->arith, domain.at[axis], expr_int(g->arith, 1));
    }
    graph_build(g, (Value){OP_CHECK, TYPE_BOOL, .domain = domain, .body = condition, .extra = shown,
                           .message = text_string(&message)});
}

void ensure(Graph *g, const Expr *condition, const char *message, ...) {
    va_list values;
    va_start(values, message);
    add_check(g, (Shape){0}, scalar_condition(g, condition), message, values);
    va_end(values);
}

void ensure_each(Graph *g, Shape domain, const Scalar *condition, const char *message, ...) {
    va_list values;
    va_start(values, message);
    add_check(g, domain, condition, message, values);
    va_end(values);
}

enum { MAX_TRACE_DEPTH = 10 };

// The size that an integer scalar computes, or NULL. Exporters pass sizes through i32: that they fit is
// checked.
static const Expr *trace_size(Graph *g, const Scalar *x, int depth) {
    Arith *a = g->arith;
    if (type_is_float(x->type) || depth > MAX_TRACE_DEPTH) return NULL;
    if (x->kind == SCALAR_INDEX) return x->index;
    if (x->kind == SCALAR_CONSTANT) {
        int64_t value = x->type == TYPE_U64 && x->number.integer < 0 ? MAX_SIZE : x->number.integer;
        return expr_int(a, value > MAX_SIZE ? MAX_SIZE : value < -MAX_SIZE ? -MAX_SIZE : value);
    }
    Shape position;
    if (x->kind == SCALAR_LOAD && x->source->contents && load_position(g, x, &position))
        return trace_size(g, scalar_simplify(g, scalar_at(g, x->source->body, &position)), depth + 1);
    if (x->kind != SCALAR_CAST && x->kind != SCALAR_APPLY) return NULL;
    if (x->type != TYPE_I32 && x->type != TYPE_I64) return NULL;

    const Expr *size = trace_size(g, x->args[0], depth + 1);
    const Expr *other = size && x->count > 1 ? trace_size(g, x->args[1], depth + 1) : size;
    // A constant that saturated is good as a bound, but not to compute with.
    if (!other || expr_is(size, MAX_SIZE) || expr_is(size, -MAX_SIZE) || expr_is(other, MAX_SIZE) ||
        expr_is(other, -MAX_SIZE))
        return NULL;
    if (x->kind == SCALAR_APPLY) size = index_apply(a, x->function, x->type, size, other);
    if (size && x->type == TYPE_I32)
        ensure(
            g,
            expr_and(a, expr_le(a, expr_int(a, INT32_MIN), size), expr_le(a, size, expr_int(a, INT32_MAX))),
            "the size %E does not fit the i32 that the model keeps it in", size);
    return size;
}

static const Expr *bind_size(Graph *g, const Scalar *x, const Expr *low, const Expr *high) {
    Arith *a = g->arith;
    const Value *read = map_get(&g->sizes_read, x);
    if (read && is_visible(read)) return read->size;
    const Expr *size = graph_variable(g, "size");
    const Expr *known = expr_and(a, expr_le(a, low ? low : expr_int(a, -MAX_SIZE), size),
                                 expr_le(a, size, high ? high : expr_int(a, MAX_SIZE)));
    read = graph_build(
        g, (Value){OP_SIZE, TYPE_I64, .body = scalar_cast(g, TYPE_I64, x), .size = size, .known = known});
    map_put(g->job, &g->sizes_read, x, read);
    return size;
}

const Expr *graph_size(Graph *g, const Scalar *x, const Expr *low, const Expr *high) {
    require(g, !type_is_float(x->type), "a size must be an integer, not %s", TYPES[x->type].name);
    x = scalar_simplify(g, x);
    const Expr *size = trace_size(g, x, 0);
    return size ? size : bind_size(g, x, low, high);
}

const Expr *graph_named_size(Graph *g, const Expr *size) {
    return bind_size(g, scalar_index(g, size), expr_int(g->arith, 0), NULL);
}

const Expr *graph_light_size(Graph *g, const Expr *size) {
    if (size->weight > MAX_SIZE_WEIGHT) size = expr_simplify(g->arith, size);
    return size->weight > MAX_SIZE_WEIGHT ? graph_named_size(g, size) : size;
}
