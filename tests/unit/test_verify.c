#include "text_testing.h"

// Spoils a valid graph in the way that the trial names.
static const char *spoil(Job *job, const Trial *trial) {
    Graph *g = parsed(job, "input x: f32[n] y[i < n] = sum(r < n: x[r] * x[i]) output y");
    Arith *a = g->arith;
    Value *x = g->inputs.items[0].value, *y = g->outputs.items[0].value;
    const Scalar *element = load(g, x, axes_of(g, 1)), *term = y->body->args[0];
    const Scalar *stray = load(g, x, (Shape){1, {x->shape.at[0]}});
    Scalar mistyped = *element, nested = *y->body;
    mistyped.type = TYPE_F64;
    nested.args = (const Scalar *[]){y->body};
    const struct {
        const char *name;
        const Scalar *body;
    } bodies[] = {
        {"nothing", y->body},
        {"another type", scalar_cast(g, TYPE_I32, element)},
        {"a mistyped load", scalar_cast(g, TYPE_F32, &mistyped)},
        {"a free reduction axis", term},
        {"an axis past the rank", load(g, x, (Shape){1, {g->axes[1]}})},
        {"an unbound size", scalar_cast(g, TYPE_F32, scalar_index(g, graph_variable(g, "k")))},
        {"a foreign input", load(g, keep(g, Value, *x), axes_of(g, 1))},
        {"nested reductions", &nested},
        {"two reductions", scalar_binary(g, FN_ADD, y->body, scalar_reduce(g, FN_MAX, x->shape, term))},
        {"a stray load", stray},
        {"a stray load under a guard",
         scalar_select(g, scalar_condition(g, expr_eq(a, g->axes[0], expr_int(a, 0))),
                       load(g, x, (Shape){1, {expr_offset(a, g->axes[0], -1)}}), element)},
    };
    int k = 0;
    while (strcmp(bodies[k].name, trial->text) != 0) k++;
    y->body = bodies[k].body;
    graph_verify(g);
    return "valid";
}

static void broken_rules_are_found(void **state) {
    (void)state;
    expect_of((Trial){spoil, "nothing"}, "valid");
    expect_of((Trial){spoil, "another type"},
              "!node 'y' (line 1): internal error: a value of shape [n] has fields");
    expect_of((Trial){spoil, "a mistyped load"}, "!does not suit its operands");
    expect_of((Trial){spoil, "a free reduction axis"}, "!r0 is not in scope");
    expect_of((Trial){spoil, "an axis past the rank"}, "!i1 is not in scope");
    expect_of((Trial){spoil, "an unbound size"}, "!k is not in scope");
    expect_of((Trial){spoil, "a foreign input"}, "!do not suit its op");
    expect_of((Trial){spoil, "nested reductions"}, "!a reduction holds another");
    expect_of((Trial){spoil, "two reductions"}, "!more than one reduction");
    expect_of((Trial){spoil, "a stray load"}, "!the index n is outside axis 0 of [n]");
    expect_of((Trial){spoil, "a stray load under a guard"}, "!is outside axis 0");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(broken_rules_are_found)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
