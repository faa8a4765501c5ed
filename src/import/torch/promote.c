// PyTorch's type promotion.
#include <string.h>

#include "import/torch/importer.h"

static int category(Type type) { return type_is_float(type) ? 2 : type_is_integer(type); }

static Type promote_types(Type x, Type y) {
    if (category(x) != category(y)) return category(x) > category(y) ? x : y;
    if (TYPES[x].bytes != TYPES[y].bytes) return TYPES[x].bytes > TYPES[y].bytes ? x : y;
    if (x == y) return x;
    return type_is_float(x) ? TYPE_F32 : TYPES[x].bytes == 1 ? TYPE_I16 : TYPE_I64;
}

static bool is_condition(const Argument *argument) {
    return !strcmp(argument->name, "condition") || !strcmp(argument->name, "mask");
}

// Tensors with axes count most, then those of rank 0, then Python's numbers. Those that count less matter
// only if they are of a higher category.
Type common_type(const Call *c) {
    enum { WITH_AXES, WITHOUT_AXES, NUMBERS, GROUP_COUNT };
    Type groups[GROUP_COUNT] = {TYPE_BOOL, TYPE_BOOL, TYPE_BOOL};
    bool has_tensors = false;
    each (argument, c->arguments) {
        if (argument->is_attribute || !argument->value || is_condition(argument)) continue;
        int group = !operand(c, argument->name)   ? NUMBERS
                    : argument->value->shape.rank ? WITH_AXES
                                                  : WITHOUT_AXES;
        groups[group] = promote_types(groups[group], argument->value->type);
        has_tensors |= group != NUMBERS;
    }
    if (has_tensors && groups[NUMBERS] == TYPE_F64) groups[NUMBERS] = TYPE_F32;
    Type type = groups[WITH_AXES];
    for (int group = WITHOUT_AXES; group < GROUP_COUNT; group++)
        if (category(groups[group]) > category(type)) type = groups[group];
    return type;
}

// An op that gives floats of integers computes in the type of its result. So does one on numbers alone.
static Type computing_type(const Call *c) {
    Type common = common_type(c), result = result_type(c);
    if (category(result) > category(common)) common = result;
    // Arithmetic on narrow floats does not round a Python number, but a comparison does.
    if (type_only_stores(common) && result != TYPE_BOOL) return TYPE_F32;
    bool takes_bools = !c->op->formula && FUNCTION_INFO[c->op->function].kinds & KIND_BOOL;
    return common == TYPE_BOOL && !takes_bools ? TYPE_I8 : common;
}

void promote_arguments(Graph *g, Call *c) {
    Type type = computing_type(c);
    each (argument, c->arguments)
        if (argument->value)
            argument->value =
                op_widen(g, op_cast(g, is_condition(argument) ? TYPE_BOOL : type, argument->value));
}

Values promoted_list(Graph *g, Call *c, const char *name) {
    Values given = tensor_list(c, name), promoted = {0};
    require(g, given.count, "'%s' must not be empty", name);
    each (x, given) push(g, &promoted, op_cast(g, result_type(c), *x));
    return promoted;
}

Value *apply_formula(Graph *g, Call *c, const char *formula) {
    promote_arguments(g, c);
    Vec(Operand) operands = {0};
    each (argument, c->arguments)
        if (argument->value) push(g, &operands, (Operand){argument->name, argument->value});
    return op_formula(g, formula, operands.count, operands.items);
}
