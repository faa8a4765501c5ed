// Random expressions and facts over a few variables, checked against brute force.
#include <stdlib.h>

#include "arith/arith.h"
#include "job_testing.h"

enum { VARIABLES = 4, LOWEST = -4, HIGHEST = 6, MAX_FACTS = 4, MAX_POINTS = 96 };
static const char *const names[VARIABLES] = {"a", "b", "c", "d"};

typedef enum {
    NUMBER,
    VARIABLE,
    ADD,
    SUB,
    MUL,
    DIV,
    MOD,
    MIN,
    MAX,
    SELECT,
    LT,
    LE,
    EQ,
    NE,
    AND,
    OR,
    NOT
} Operation;

// An expression as it was written, whose meaning owes nothing to the code under test.
typedef struct Tree {
    Operation operation;
    int64_t leaf;
    const struct Tree *operands[3];
} Tree;

typedef struct {
    int64_t at[VARIABLES];
} Point;

typedef struct {
    Job *job;
    Arith *arith;
    uint64_t seed;
    Text facts;
    int point_count;
    Point points[MAX_POINTS]; // where the facts hold
} Trial;

static int pick(Trial *t, int count) { return roll(&t->seed, count); }

static const Tree *leaf(Trial *t, Operation operation, int64_t value) {
    return keep(t, Tree, {operation, value});
}

static const Tree *node(Trial *t, Operation operation, const Tree *x, const Tree *y) {
    return keep(t, Tree, {operation, 0, {x, y}});
}

static const Tree *random_condition(Trial *t, int depth);

static const Tree *random_leaf(Trial *t) {
    static const int numbers[] = {0, 1, 1, 2, 2, 3, 4, 4, 6, 8, 12, -1, -2, -3};
    if (pick(t, 3)) return leaf(t, VARIABLE, pick(t, VARIABLES));
    return leaf(t, NUMBER, numbers[pick(t, COUNT_OF(numbers))]);
}

// Shapes that the rules for division look for, which chance alone would seldom make.
static const Tree *random_index(Trial *t, const Tree *x) {
    const Tree *y = random_leaf(t), *z = random_leaf(t), *yz = node(t, MUL, y, z);
    Operation division = pick(t, 2) ? DIV : MOD;
    switch (pick(t, 5)) {
    case 0: return node(t, division, node(t, ADD, node(t, MUL, x, y), random_leaf(t)), yz);
    case 1: return node(t, division, node(t, ADD, node(t, MUL, x, y), z), y);
    case 2: return node(t, division, node(t, MOD, x, yz), y);
    case 3:
        return node(t, ADD, node(t, MUL, node(t, division, node(t, DIV, x, y), z), y), node(t, MOD, x, y));
    default: return node(t, ADD, node(t, MUL, node(t, DIV, x, y), yz), node(t, MUL, node(t, MOD, x, y), z));
    }
}

static const Tree *random_number(Trial *t, int depth) {
    static const Operation operations[] = {ADD, ADD, SUB, MUL, MUL, DIV, DIV, MOD, MOD, MIN, MAX, SELECT};
    if (depth <= 0 || !pick(t, 6)) return random_leaf(t);
    if (!pick(t, 24)) return random_condition(t, depth - 1);
    const Tree *x = random_number(t, depth - 1);
    if (!pick(t, 6)) return random_index(t, x);
    const Tree *y = random_number(t, depth - 1 - pick(t, 2));
    Operation operation = operations[pick(t, COUNT_OF(operations))];
    if (operation != SELECT) return node(t, operation, x, y);
    return keep(t, Tree, {SELECT, 0, {random_condition(t, depth - 2), x, y}});
}

static const Tree *random_condition(Trial *t, int depth) {
    static const Operation relations[] = {LT, LT, LE, LE, EQ, NE};
    bool is_logical = depth > 0 && !pick(t, 4);
    const Tree *x = is_logical ? random_condition(t, depth - 1) : random_number(t, depth);
    const Tree *y = is_logical ? random_condition(t, depth - 1) : random_number(t, depth - pick(t, 3));
    return node(t, is_logical ? (Operation)(AND + pick(t, 3)) : relations[pick(t, COUNT_OF(relations))], x,
                y);
}

static const Tree *random_fact(Trial *t) {
    const Tree *x = random_leaf(t), *y = random_leaf(t), *z = random_leaf(t);
    switch (pick(t, 8)) {
    case 0:
    case 1: return node(t, AND, node(t, LE, leaf(t, NUMBER, 0), x), node(t, LT, x, random_number(t, 1)));
    case 2: return node(t, EQ, node(t, MOD, x, y), leaf(t, NUMBER, pick(t, 2)));
    case 3: return node(t, OR, node(t, EQ, x, y), node(t, EQ, x, z));
    default: return random_condition(t, pick(t, 3));
    }
}

static int64_t floor_div(int64_t x, int64_t y) { return y ? (x - (x % y + y) % y) / y : 0; }

static int64_t value_at(const Tree *tree, const Point *point) {
    int64_t x[3] = {0};
    for (int k = 0; k < 3 && tree->operands[k]; k++) x[k] = value_at(tree->operands[k], point);
    switch (tree->operation) {
    case NUMBER: return tree->leaf;
    case VARIABLE: return point->at[tree->leaf];
    case ADD: return x[0] + x[1];
    case SUB: return x[0] - x[1];
    case MUL: return x[0] * x[1];
    case DIV: return floor_div(x[0], x[1]);
    case MOD: return x[0] - x[1] * floor_div(x[0], x[1]);
    case MIN: return x[0] < x[1] ? x[0] : x[1];
    case MAX: return x[0] > x[1] ? x[0] : x[1];
    case SELECT: return x[0] ? x[1] : x[2];
    case LT: return x[0] < x[1];
    case LE: return x[0] <= x[1];
    case EQ: return x[0] == x[1];
    case NE: return x[0] != x[1];
    case AND: return x[0] && x[1];
    case OR: return x[0] || x[1];
    default: return !x[0];
    }
}

static const Expr *build(Arith *a, const Tree *tree) {
    static const Expr *(*const builders[])(Arith *, const Expr *, const Expr *) = {
        [ADD] = expr_add, [SUB] = expr_sub, [MUL] = expr_mul, [DIV] = expr_div, [MOD] = expr_mod,
        [MIN] = expr_min, [MAX] = expr_max, [LT] = expr_lt,   [LE] = expr_le,   [EQ] = expr_eq,
        [NE] = expr_ne,   [AND] = expr_and, [OR] = expr_or,
    };
    if (tree->operation == NUMBER) return expr_int(a, tree->leaf);
    if (tree->operation == VARIABLE) return expr_variable(a, names[tree->leaf]);
    const Expr *x = build(a, tree->operands[0]), *y = build(a, tree->operands[1]);
    if (tree->operation == NOT) return expr_not(a, x);
    if (tree->operation == SELECT) return expr_select(a, x, y, build(a, tree->operands[2]));
    return builders[tree->operation](a, x, y);
}

static int64_t variable_at(const Atom *variable, void *point) {
    return ((Point *)point)->at[*variable->name - 'a'];
}

// Assumes random facts, and samples the points that they allow.
static void set_up_facts(Trial *t) {
    const Tree *facts[2 * VARIABLES + MAX_FACTS];
    int count = 0;
    for (int k = 0; k < VARIABLES; k++) {
        const Tree *variable = leaf(t, VARIABLE, k);
        if (pick(t, 4)) facts[count++] = node(t, LE, leaf(t, NUMBER, pick(t, 2)), variable);
        if (!pick(t, 3))
            facts[count++] = node(t, LE, variable, leaf(t, NUMBER, pick(t, 2) ? HIGHEST : 1LL << 46));
    }
    for (int k = pick(t, MAX_FACTS + 1); k > 0; k--) facts[count++] = random_fact(t);
    t->facts = text_new(t->job);
    for (int k = 0; k < count; k++) {
        assume(t->arith, build(t->arith, facts[k]));
        text_printf(&t->facts, "%s; ", expr_string(t->arith, build(t->arith, facts[k])));
    }
    t->point_count = 0;
    for (int attempt = 0; attempt < 40 * MAX_POINTS && t->point_count < MAX_POINTS; attempt++) {
        Point point;
        for (int k = 0; k < VARIABLES; k++) point.at[k] = LOWEST + pick(t, HIGHEST - LOWEST + 1);
        int held = 0;
        while (held < count && value_at(facts[held], &point)) held++;
        if (held == count) t->points[t->point_count++] = point;
    }
}

static void expect(Trial *t, bool holds, const char *what, const Expr *x, const Point *point) {
    require(t, holds, "%s is wrong for %s, given %sat a=%d b=%d c=%d d=%d", what, expr_string(t->arith, x),
            text_string(&t->facts), (int)point->at[0], (int)point->at[1], (int)point->at[2],
            (int)point->at[3]);
}

static void check_number(Trial *t, const Tree *tree) {
    Arith *a = t->arith;
    const Expr *x = build(a, tree), *simple = expr_simplify(a, x);
    Interval bounds = expr_bounds(a, x);
    expect(t, expr_parse(a, expr_string(a, x)) == x, "printing", x, &(Point){0});
    expect(t, expr_parse(a, expr_string(a, simple)) == simple, "printing", simple, &(Point){0});
    for (Point *point = t->points; point < t->points + t->point_count; point++) {
        int64_t value = value_at(tree, point);
        expect(t, expr_evaluate(x, variable_at, point) == value, "the normal form", x, point);
        expect(t, expr_evaluate(simple, variable_at, point) == value, "simplifying", x, point);
        expect(t, bounds.low <= value && value <= bounds.high, "a bound", x, point);
    }
}

static bool check_claim(Trial *t, const Tree *tree) {
    const Expr *claim = build(t->arith, tree);
    Verdict verdict = prove(t->arith, claim);
    for (Point *point = t->points; point < t->points + t->point_count; point++)
        expect(t, verdict != (value_at(tree, point) ? REFUTED : PROVED), "the verdict", claim, point);
    return verdict != UNKNOWN && !expr_is_constant(claim) && t->point_count;
}

// The claim that only just fails: that x is above the least value that it takes.
static const Tree *near_miss(Trial *t, const Tree *x) {
    int64_t least = INT32_MAX;
    for (Point *point = t->points; point < t->points + t->point_count; point++)
        if (value_at(x, point) < least) least = value_at(x, point);
    return node(t, LT, leaf(t, NUMBER, least), x);
}

enum { QUESTIONS_PER_TRIAL = 8 };

typedef struct {
    uint64_t seed;
    int decided;
} Campaign;

static void run_trial(Job *job, void *argument) {
    Campaign *campaign = argument;
    Trial t = {.job = job, .arith = arith_new(job), .seed = campaign->seed};
    // Two sets of facts in turn, so that anything that outlives its scope shows.
    for (int round = 0; round < 2; round++) {
        FactScope scope = facts_enter(t.arith);
        set_up_facts(&t);
        for (int k = 0; k < QUESTIONS_PER_TRIAL / 2; k++) {
            const Tree *number = random_number(&t, 1 + pick(&t, 3)),
                       *claim = random_condition(&t, 1 + pick(&t, 2));
            check_number(&t, number);
            check_number(&t, claim);
            check_claim(&t, near_miss(&t, number));
            campaign->decided += check_claim(&t, claim);
        }
        facts_leave(t.arith, scope);
    }
}

static void test_answers_agree_with_brute_force(void **state) {
    int trials = *(int *)*state;
    Campaign campaign = {0};
    for (int k = 0; k < trials; k++) {
        Job job;
        job_start(&job);
        campaign.seed = (uint64_t)k;
        bool passed = job_attempt(&job, run_trial, &campaign);
        if (!passed) print_error("trial %d: %s\n", k, job.failure);
        job_end(&job);
        assert_true(passed);
    }
    // A prover that never answered would be sound too.
    assert_true(campaign.decided > trials * QUESTIONS_PER_TRIAL / 10);
}

// A number of trials on the command line makes for a longer hunt.
int main(int argc, char **argv) {
    int trials = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 400;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(test_answers_agree_with_brute_force, &trials)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
