// Linked into a copy of the command with --wrap, this writes each question that a compile asks of the prover
// to standard error: whether Pliant proves it, the claim, and then the facts, with tabs between.
#include <stdio.h>

#include "arith/reason.h"

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names
bool __real_proves(Arith *a, const Expr *condition), __wrap_proves(Arith *a, const Expr *condition);
Verdict __real_prove(Arith *a, const Expr *condition), __wrap_prove(Arith *a, const Expr *condition);
const Expr *__real_expr_simplify(Arith *a, const Expr *x), *__wrap_expr_simplify(Arith *a, const Expr *x);

static void record(Arith *a, const Expr *claim, bool proved) {
    if (expr_is_constant(claim)) return;
    fprintf(stderr, "%d\t%s", proved, expr_string(a, claim));
    each (assumption, a->facts->assumptions)
        fprintf(stderr, "\t%s", expr_string(a, assumption->premises->condition));
    fputc('\n', stderr);
}

bool __wrap_proves(Arith *a, const Expr *condition) {
    bool proved = __real_proves(a, condition);
    record(a, condition, proved);
    return proved;
}

Verdict __wrap_prove(Arith *a, const Expr *condition) {
    Verdict verdict = __real_prove(a, condition);
    record(a, condition, verdict == PROVED);
    record(a, expr_not(a, condition), verdict == REFUTED);
    return verdict;
}

// To simplify a guard is to ask whether it always holds, or never.
const Expr *__wrap_expr_simplify(Arith *a, const Expr *x) {
    const Expr *simple = __real_expr_simplify(a, x);
    if (expr_as_atom(x) && atom_is_condition(expr_as_atom(x))) {
        record(a, x, expr_is(simple, 1));
        record(a, expr_not(a, x), expr_is(simple, 0));
    }
    return simple;
}
// NOLINTEND(bugprone-reserved-identifier)
