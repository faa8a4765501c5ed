// Reads a bound node's arguments as tensors, sizes, constants and words.
#include <string.h>

#include "import/call.h"

// No op has more numbers than this in an argument that gives sizes; the longest are the parts of a split.
enum { MAX_LIST = 1 << 16 };

const Argument *find_argument(const Call *c, const char *name) {
    each (argument, c->arguments)
        if (!strcmp(argument->name, name)) return argument;
    return NULL;
}

Value *optional(Call *c, const char *name) { return find_argument(c, name) ? tensor(c, name) : NULL; }

Value *tensor(Call *c, const char *name) {
    const Argument *argument = find_argument(c, name);
    require(c, argument && argument->value, "'%s' must be given, as numbers", name);
    return argument->value;
}

const char *text(Call *c, const char *name) {
    const Argument *argument = find_argument(c, name);
    require(c, argument && argument->text, "'%s' must be given, as a string", name);
    return argument->text;
}

int choice(Call *c, const char *name, const char *choices) {
    const char *given = text(c, name), *word = choices;
    for (int position = 0; *word; position++) {
        size_t length = strcspn(word, " ");
        if (length == strlen(given) && !strncmp(word, given, length)) return position;
        word += length + (word[length] == ' ');
    }
    fail(c, "'%s' is '%s', but must be one of: %s", name, given, choices);
}

Exprs size_list(Call *c, const char *name) {
    const Argument *argument = find_argument(c, name);
    if (argument && argument->sizes) return *argument->sizes;
    Value *x = tensor(c, name);
    int64_t count = shape_static_count(&x->shape);
    require(c, type_is_integer(x->type) || x->type == TYPE_BOOL, "'%s' must hold integers, not %s", name,
            TYPES[x->type].name);
    require(c, count >= 0 && count <= MAX_LIST,
            "'%s' must be a short list of a fixed length, but has the shape %s", name,
            shape_string(c->g, &x->shape));
    return sizes_in(c->g, x);
}

Shape size_shape(Call *c, const char *name) {
    Exprs sizes = size_list(c, name);
    Shape shape = {0};
    each (size, sizes) shape_append(c->g, &shape, *size);
    return shape;
}

const Expr *one_size(Call *c, const char *name) {
    Exprs sizes = size_list(c, name);
    require(c, sizes.count == 1, "'%s' must be one integer, not %d", name, sizes.count);
    return sizes.items[0];
}

static _Noreturn void refuse_variable(Call *c, const char *name) {
    fail(c,
         "the input '%s' has to be constant, but it depends on the model's inputs, or is too costly to "
         "compute",
         name);
}

static int64_t constant_of(Call *c, const char *name, const Expr *size) {
    if (!expr_is_constant(size)) refuse_variable(c, name);
    return size->constant;
}

Integers constant_integers(Call *c, const char *name) {
    Exprs sizes = size_list(c, name);
    Integers integers = {0};
    each (size, sizes) push(c, &integers, constant_of(c, name, *size));
    return integers;
}

int64_t constant_integer(Call *c, const char *name) { return constant_of(c, name, one_size(c, name)); }

double constant_real(Call *c, const char *name) {
    const Scalar *x = only_element(c->g, op_fold(c->g, tensor(c, name)));
    if (x->kind != SCALAR_CONSTANT) refuse_variable(c, name);
    return number_cast(TYPE_F64, x->type, x->number).real;
}

bool flag(Call *c, const char *name) { return find_argument(c, name) && constant_integer(c, name); }

int constant_axis(Call *c, const char *name, int rank) {
    return checked_axis(c->g, constant_integer(c, name), rank);
}

Integers constant_axes(Call *c, const char *name, int rank, int count) {
    Integers axes = {0};
    if (find_argument(c, name))
        axes = constant_integers(c, name);
    else
        for (int k = 0; k < count; k++) push(c, &axes, k);
    AxisSet seen = 0;
    each (axis, axes) {
        int checked = checked_axis(c->g, *axis, rank);
        require(c, !(seen & one_axis(checked)), "axis %d comes twice in '%s'", checked, name);
        seen |= one_axis(checked);
        *axis = checked;
    }
    return axes;
}

AxisSet constant_axis_set(Call *c, const char *name, int rank) {
    Integers axes = constant_axes(c, name, rank, 0);
    AxisSet set = 0;
    each (axis, axes) set |= one_axis((int)*axis);
    return set;
}
