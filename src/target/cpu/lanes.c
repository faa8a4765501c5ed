// Scalars, a vector of elements at a time. f32, bf16, bools and small integers have vectors. Whatever else
// varies from lane to lane is computed by a small loop over the lanes, so every scalar can be printed.
#include "target/cpu/lanes.h"

#include <math.h>

#include "ir/transform.h"
#include "loops/strides.h"

static const char *const VECTOR_TYPES[TYPE_COUNT] = {
    [TYPE_BOOL] = "vmask", [TYPE_F32] = "vf32", [TYPE_BF16] = "vi32", [TYPE_I32] = "vi32",
    [TYPE_I16] = "vi32",   [TYPE_U16] = "vi32", [TYPE_I8] = "vi32",   [TYPE_U8] = "vi32",
};

bool has_vector(const Scalar *x) { return VECTOR_TYPES[x->type]; }
static const char *vector_type(const Scalar *x) { return VECTOR_TYPES[x->type]; }
static bool in_integer_lanes(const Scalar *x) { return x->type != TYPE_F32 && x->type != TYPE_BOOL; }
static const char *active_mask(const Lanes *lanes) {
    return lanes->active ? lanes->active : "splat_vmask(1)";
}

static const char *lane_by_lane(Printer *p, const Scalar *x, const Lanes *lanes) {
    const Atom *atom = expr_as_atom(lanes->variable);
    const char *name = temporary(p, "t"), *first = print_expr(p, lanes->variable);
    line(p, "%s %s = {0};", x->type == TYPE_BOOL ? "u32" : vector_type(x), name);
    line(p, "for (int each = 0; each < LANES; each++) {");
    if (lanes->active) line(p, "if (!lane_of_vmask(%s, each)) continue;", lanes->active);
    // What is known of the first lane does not hold for the others.
    Scope *scope = p->scope;
    p->scope = allocate(p, Scope, 1);
    map_put(p->job, &p->names, atom, formatted(p, "(%s + each)", first));
    line(p, x->type == TYPE_BOOL ? "%s |= (u32)%s << each;" : "%s[each] = %s;", name, print_scalar(p, x));
    map_put(p->job, &p->names, atom, first);
    p->scope = scope;
    line(p, "}");
    return x->type == TYPE_BOOL ? formatted(p, "bits_to_vmask(%s)", name) : name;
}

// A function that only the C library has, on operands that are vectors.
static const char *call_by_lane(Printer *p, const Scalar *x, const char *const *operands) {
    const char *names[2] = {0}, *elements[2] = {0};
    for (int k = 0; k < x->count; k++) {
        line(p, "vf32 %s = %s;", names[k] = temporary(p, "t"), operands[k]);
        elements[k] = formatted(p, "%s[each]", names[k]);
    }
    line(p, "for (int each = 0; each < LANES; each++) %s = %s;", elements[0],
         print_call(p, x->function, "f32", elements));
    return names[0];
}

static const char *print_load(Printer *p, const Scalar *x, const Lanes *lanes) {
    const Expr *stride = scalar_stride(p->g, x->args[0], lanes->variable);
    if (!stride || (x->type != TYPE_F32 && !expr_is(stride, 1))) return NULL;
    const char *first = print_place(p, x);
    if (x->type == TYPE_BOOL) return formatted(p, "load_vmask(&%s, %s)", first, active_mask(lanes));
    if (in_integer_lanes(x))
        return formatted(p, "load_v%s(&%s, %s)", TYPES[x->type].c_name, first, active_mask(lanes));
    if (!expr_is(stride, 1))
        return formatted(p, "load_strided_vf32(&%s, %s, %s)", first, print_expr(p, stride),
                         active_mask(lanes));
    return lanes->active ? formatted(p, "load_masked_vf32(&%s, %s)", first, lanes->active)
                         : formatted(p, "load_vf32(&%s)", first);
}

// A bound on the lanes' own index holds for a run of them.
static const char *print_bound(Printer *p, const Scalar *x, const Lanes *lanes) {
    Graph *g = p->g;
    Arith *a = g->arith;
    const Atom *atom = x->type == TYPE_BOOL ? expr_as_atom(x->index) : NULL;
    if (atom && (atom->kind == ATOM_AND || atom->kind == ATOM_OR)) {
        const char *first = print_vector(p, scalar_condition(g, atom->args[0]), lanes);
        return print_call(
            p, atom->kind == ATOM_AND ? FN_AND : FN_OR, "vmask",
            (const char *[]){first, print_vector(p, scalar_condition(g, atom->args[1]), lanes)});
    }
    const Expr *step =
        atom && atom->kind == ATOM_NONNEGATIVE ? expr_stride(a, atom->args[0], lanes->variable) : NULL;
    if (!step || !expr_is_constant(step) || !step->constant) return NULL;
    const Expr *slack = atom->args[0];
    if (step->constant < 0)
        return formatted(p, "lanes_below(%s)",
                         print_expr(p, expr_offset(a, expr_div(a, slack, expr_scale(a, step, -1)), 1)));
    return formatted(p, "not_vmask(lanes_below(%s))",
                     print_expr(p, expr_ceil_div(a, expr_scale(a, slack, -1), step)));
}

// Each side runs under its own mask, and not at all if that is empty, so its loads stay in range.
static const char *print_guard(Printer *p, const Scalar *x, const Lanes *lanes) {
    const Scalar *guard = x->args[0];
    bool varies = scalar_mentions(guard, lanes->variable);
    const char *condition = varies ? print_vector(p, guard, lanes) : print_scalar(p, guard);
    const char *name = temporary(p, "t"), *type = vector_type(x);
    bool constant_else = x->args[2]->kind == SCALAR_CONSTANT;
    line(p, "%s %s = %s;", type, name, constant_else ? print_vector(p, x->args[2], lanes) : "{0}");
    for (int side = 1; side <= 2 - constant_else; side++) {
        Lanes own = *lanes;
        if (varies) {
            const char *chosen = formatted(p, side == 1 ? "%s" : "not_vmask(%s)", condition);
            line(p, "const vmask %s = and_vmask(%s, %s);", own.active = temporary(p, "active"), chosen,
                 active_mask(lanes));
            line(p, "if (any_vmask(%s)) {", own.active);
        } else {
            line(p, side == 1 ? "if (%s) {" : "if (!%s) {", condition);
        }
        FactScope facts = enter_block(p);
        assume(p->g->arith, side == 1 ? guard->index : expr_not(p->g->arith, guard->index));
        const char *text = print_vector(p, x->args[side], &own);
        if (varies) text = formatted(p, "select_%s(%s, %s, %s)", type, own.active, text, name);
        line(p, "%s = %s;", name, text);
        close_loop(p, facts);
    }
    return name;
}

static const char *print_term(Printer *p, const Scalar *x, void *lanes) { return print_vector(p, x, lanes); }

Accumulator vector_accumulator(Printer *p, const Scalar *x, const Lanes *lanes) {
    return (Accumulator){"vf32", "vf32", formatted(p, "splat_vf32(%s)", scalar_accumulator(p, x).identity),
                         print_term, .context = (void *)lanes};
}

// A minimum or maximum with a constant is one instruction, but for the sign of a zero. NULL for all else.
static const char *print_clamp(Printer *p, const Scalar *x, const char *const *operands) {
    if (x->function != FN_MIN && x->function != FN_MAX) return NULL;
    int constant = x->args[1]->kind == SCALAR_CONSTANT;
    double limit = x->args[constant]->number.real;
    bool rectifies = x->function == FN_MAX && limit == 0 && !signbit(limit);
    if (x->args[constant]->kind != SCALAR_CONSTANT || isnan(limit) || (limit == 0 && !rectifies)) return NULL;
    const char *text = formatted(p, "at_%s_vf32(%s, %s)", x->function == FN_MAX ? "least" : "most",
                                 operands[!constant], operands[constant]);
    return rectifies ? formatted(p, "(%s + 0.0F)", text) : text;
}

static bool combines_bits(Function function) {
    return function == FN_AND || function == FN_OR || function == FN_XOR;
}

// Whether x is a cast or a function that vector_integers.h has.
static bool has_integer_form(const Scalar *x) {
    Type from = x->args[0]->type;
    if (x->kind == SCALAR_CAST)
        return from == TYPE_F32 || x->type == TYPE_F32 || (type_is_integer(from) && type_is_integer(x->type));
    return x->function == FN_ADD || x->function == FN_SUB || x->function == FN_MUL ||
           combines_bits(x->function);
}

static const char *print_integer_form(Printer *p, const Scalar *x, const char *const *operands) {
    const Scalar *first = x->args[0];
    const char *text = x->kind == SCALAR_CAST ? operands[0] : print_call(p, x->function, "vi32", operands);
    if (x->type == TYPE_I32 && first->type != TYPE_F32) return text;
    return formatted(p, "cast_v%s_%s(%s)", TYPES[x->type].c_name,
                     first->type == TYPE_BF16 ? "vbf16" : vector_type(first), text);
}

// NULL if x has no vector form.
static const char *print_varying(Printer *p, const Scalar *x, const Lanes *lanes) {
    if (x->kind == SCALAR_INDEX) return print_bound(p, x, lanes);
    if (x->kind == SCALAR_LOAD) return print_load(p, x, lanes);
    if (scalar_is_guard(x)) return print_guard(p, x, lanes);
    if (x->extents) {
        Accumulator accumulator = vector_accumulator(p, x, lanes);
        return x->type == TYPE_F32 ? print_accumulation(p, x, &accumulator) : NULL;
    }
    Type operand = x->args[0]->type;
    bool logic = combines_bits(x->function) || x->function == FN_NOT;
    if (!has_vector(x->args[0]) || (x->kind == SCALAR_APPLY && operand == TYPE_BOOL && !logic)) return NULL;

    bool integers = x->kind != SCALAR_SELECT && (in_integer_lanes(x) || in_integer_lanes(x->args[0]));
    if (integers && !has_integer_form(x)) return NULL;

    const char *operands[3] = {0};
    for (int k = 0; k < x->count; k++) operands[k] = print_vector(p, x->args[k], lanes);
    if (integers) return print_integer_form(p, x, operands);
    if (x->kind == SCALAR_SELECT)
        return formatted(p, "select_%s(%s, %s, %s)", vector_type(x), operands[0], operands[1], operands[2]);
    if (x->kind == SCALAR_CAST)
        return formatted(p,
                         operand == TYPE_BOOL ? "select_vf32(%s, splat_vf32(1), splat_vf32(0))"
                                              : "not_vmask(eq_vf32(%s, splat_vf32(0)))",
                         operands[0]);
    const char *bounded = print_clamp(p, x, operands);
    if (bounded) return bounded;
    if (!logic && !(FUNCTION_INFO[x->function].traits & VECTORIZES)) return call_by_lane(p, x, operands);
    return print_call(p, x->function, vector_type(x->args[0]), operands);
}

const char *print_vector(Printer *p, const Scalar *x, const Lanes *lanes) {
    for (const Scope *scope = p->scope; scope; scope = scope->outer)
        if (map_get(&scope->vectors, x)) return map_get(&scope->vectors, x);
    if (!scalar_mentions(x, lanes->variable))
        return formatted(p, "splat_%s(%s)", vector_type(x), print_scalar(p, x));
    const char *text = print_varying(p, x, lanes);
    if (!text) text = lane_by_lane(p, x, lanes);
    return remember(p, &p->scope->vectors, x, vector_type(x), text);
}

void print_vector_store(Printer *p, const Scalar *place, const char *vector, const Lanes *lanes) {
    const char *first = print_place(p, place);
    if (place->type == TYPE_BOOL)
        line(p, "store_vmask(&%s, %s, %s);", first, vector, active_mask(lanes));
    else if (in_integer_lanes(place))
        line(p, "store_v%s(&%s, %s, %s);", TYPES[place->type].c_name, first, vector, active_mask(lanes));
    else if (lanes->active)
        line(p, "store_masked_vf32(&%s, %s, %s);", first, vector, lanes->active);
    else
        line(p, "store_vf32(&%s, %s);", first, vector);
}
