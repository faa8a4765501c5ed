// One node for each structure, and the order among structures.
#include <limits.h>
#include <string.h>

#include "arith/nodes.h"

enum { FIRST_BUCKETS = 1024, FIRST_SCRATCH_BYTES = 32 << 10 };
// Walks recurse, and visit a shared part once for each of its uses.
enum { MAX_DEPTH = 4096, MAX_WEIGHT = 1 << 20 };

Interner *interner_new(Job *job) {
    return keep(job, Interner, {.buckets = allocate(job, Node *, FIRST_BUCKETS), .capacity = FIRST_BUCKETS});
}

void interner_overflow(Arith *a, const char *what) {
    require(a, a->interner->tolerant, "a size or an index is too large to work with: it needs %s", what);
    a->interner->overflowed = true;
}

static Node **bucket_of(const Interner *in, uint64_t hash) { return &in->buckets[hash & (in->capacity - 1)]; }

static void link_node(Interner *in, Node *node) {
    Node **bucket = bucket_of(in, node->hash);
    node->next = *bucket;
    *bucket = node;
}

static void grow_table(Arith *a) {
    Interner *in = a->interner;
    Node **old = in->buckets;
    size_t old_capacity = in->capacity;
    in->buckets = allocate(a, Node *, 4 * old_capacity);
    in->capacity = 4 * old_capacity;
    for (size_t k = 0; k < old_capacity; k++)
        for (Node *node = old[k], *next; node; node = next) {
            next = node->next;
            link_node(in, node);
        }
}

static void *scratch_alloc(Arith *a, size_t bytes) {
    Interner *in = a->interner;
    bytes += -bytes % _Alignof(Node);
    if (in->scratch_used + bytes > in->scratch_size) {
        size_t size = 2 * in->scratch_size + bytes + FIRST_SCRATCH_BYTES;
        in->scratch = allocate(a, char, size);
        in->scratch_size = size;
        in->scratch_used = 0;
    }
    in->scratch_used += bytes;
    return memset(in->scratch + in->scratch_used - bytes, 0, bytes);
}

static void *new_node(Arith *a, NodeKind kind, uint64_t hash, size_t bytes) {
    Interner *in = a->interner;
    Node *node = in->temporary ? scratch_alloc(a, bytes) : job_alloc(a->job, 1, bytes);
    *node = (Node){.older = in->newest_temporary, .hash = hash, .kind = kind, .temporary = in->temporary};
    if (in->temporary)
        in->newest_temporary = node;
    else if (++in->count > in->capacity / 2)
        grow_table(a);
    link_node(in, node);
    return node;
}

void interner_drop_temporaries(Arith *a) {
    Interner *in = a->interner;
    // Taken newest first, each heads its bucket.
    for (Node *node = in->newest_temporary; node; node = node->older) *bucket_of(in, node->hash) = node->next;
    in->newest_temporary = NULL;
    in->scratch_used = 0;
    in->temporary = false;
}

static int saturated(int64_t weight) { return weight < INT_MAX ? (int)weight : INT_MAX; }

static bool is_sum(const Expr *x, int64_t constant, int count, const Term *terms) {
    if (x->constant != constant || x->count != count) return false;
    for (int k = 0; k < count; k++)
        if (x->terms[k].coefficient != terms[k].coefficient || x->terms[k].factors != terms[k].factors)
            return false;
    return true;
}

static const Expr *new_sum(Arith *a, uint64_t hash, int64_t constant, int count, const Term *terms) {
    ExprNode *node = new_node(a, NODE_EXPR, hash, sizeof *node + (size_t)count * sizeof *terms);
    int64_t weight = constant || !count;
    for (int k = 0; k < count; k++) {
        node->terms[k] = terms[k];
        weight += terms[k].coefficient != 1;
        each_factor (factor, &terms[k]) {
            node->variables |= atom_node(*factor)->variables;
            node->kinds |= atom_node(*factor)->kinds;
            if (atom_node(*factor)->depth > node->depth) node->depth = atom_node(*factor)->depth;
            weight += atom_node(*factor)->weight;
        }
    }
    node->expr = (Expr){constant, count, node->terms, hash, saturated(weight)};
    return &node->expr;
}

const Expr *intern_sum(Arith *a, int64_t constant, int count, const Term *terms) {
    uint64_t hash = hash_mix(NODE_EXPR, (uint64_t)constant);
    for (int k = 0; k < count; k++) {
        hash = hash_mix(hash, (uint64_t)terms[k].coefficient);
        each_factor (factor, &terms[k]) hash = hash_mix(hash, (*factor)->hash);
    }
    const Node *node = *bucket_of(a->interner, hash);
    while (node && !(node->hash == hash && node->kind == NODE_EXPR &&
                     is_sum(&((const ExprNode *)node)->expr, constant, count, terms)))
        node = node->next;
    const Expr *x = node ? &((const ExprNode *)node)->expr : new_sum(a, hash, constant, count, terms);
    if (!a->interner->tolerant || x->weight <= MAX_QUESTION_WEIGHT) return x;
    a->interner->overflowed = true;
    return intern_sum(a, 1, 0, NULL);
}

typedef struct {
    Node node;
    int degree;
    const Atom *factors[];
} ProductNode;

const Atom *const *intern_factors(Arith *a, int degree, const Atom *const *factors) {
    if (degree < 2) return degree ? &atom_node(factors[0])->self : NULL;
    uint64_t hash = NODE_PRODUCT;
    for (int k = 0; k < degree; k++) hash = hash_mix(hash, factors[k]->hash);
    size_t bytes = (size_t)degree * sizeof(const Atom *);
    for (const Node *node = *bucket_of(a->interner, hash); node; node = node->next) {
        if (node->hash != hash || node->kind != NODE_PRODUCT) continue;
        const ProductNode *product = (const ProductNode *)node;
        if (product->degree == degree && !memcmp(product->factors, factors, bytes)) return product->factors;
    }
    ProductNode *product = new_node(a, NODE_PRODUCT, hash, sizeof *product + bytes);
    product->degree = degree;
    return memcpy(product->factors, factors, bytes);
}

static bool same_atom(const Atom *x, const Atom *y) {
    if (x->kind != y->kind) return false;
    return x->kind == ATOM_VARIABLE ? !strcmp(x->name, y->name) : !memcmp(x->args, y->args, sizeof x->args);
}

static const Expr *intern(Arith *a, Atom atom) {
    for (const Node *node = *bucket_of(a->interner, atom.hash); node; node = node->next)
        if (node->hash == atom.hash && node->kind == NODE_ATOM &&
            same_atom(&((const AtomNode *)node)->atom, &atom))
            return ((const AtomNode *)node)->alone;
    size_t name_bytes = atom.name ? strlen(atom.name) + 1 : 0;
    AtomNode *node = new_node(a, NODE_ATOM, atom.hash, sizeof *node + name_bytes);
    if (atom.name) atom.name = memcpy(node + 1, atom.name, name_bytes);
    node->atom = atom;
    node->self = &node->atom;
    node->known.range = (Interval){INT64_MIN, INT64_MAX};
    node->variables = atom.name ? (VariableMask)1 << (atom.hash >> 58) : 0;
    node->kinds = 1U << atom.kind;
    int64_t weight = 1;
    for (int k = 0; k < atom_arity(&atom); k++) {
        node->variables |= expr_variables(atom.args[k]);
        node->kinds |= expr_node(atom.args[k])->kinds;
        if (expr_node(atom.args[k])->depth >= node->depth) node->depth = expr_node(atom.args[k])->depth + 1;
        weight += atom.args[k]->weight;
    }
    node->weight = saturated(weight);
    // An atom always stands for itself, however heavy: only the sums that it goes into can overflow.
    bool tolerant = a->interner->tolerant;
    a->interner->tolerant = false;
    node->alone = intern_sum(a, 0, 1, &(Term){1, 1, &node->self});
    a->interner->tolerant = tolerant;
    if (node->depth > MAX_DEPTH) interner_overflow(a, "more than 4096 levels");
    if (weight > MAX_WEIGHT) interner_overflow(a, "more than 2^20 operations");
    return node->alone;
}

const Expr *intern_atom(Arith *a, AtomKind kind, const Expr *x, const Expr *y, const Expr *z) {
    Atom atom = {.kind = kind, .args = {x, y, z}, .hash = kind};
    for (int k = 0; k < atom_arity(&atom); k++) atom.hash = hash_mix(atom.hash, atom.args[k]->hash);
    return intern(a, atom);
}

const Expr *expr_variable(Arith *a, const char *name) {
    return intern(a, (Atom){.kind = ATOM_VARIABLE, .name = name, .hash = hash_bytes(name, strlen(name))});
}

const Expr *expr_atom(const Atom *atom) { return atom_alone(atom); }

static int order_of(int64_t x, int64_t y) { return (x > y) - (x < y); }

int atom_compare(const Atom *x, const Atom *y) {
    if (x == y) return 0;
    if (x->kind != y->kind) return order_of(x->kind, y->kind);
    if (x->kind == ATOM_VARIABLE) return strcmp(x->name, y->name);
    int k = 0;
    while (x->args[k] == y->args[k]) k++;
    return expr_compare(x->args[k], y->args[k]);
}

// By degree and then as words in a dictionary. Multiplying keeps this order, which long division relies on.
int term_compare(const Term *x, const Term *y) {
    if (x->factors == y->factors) return 0;
    if (x->degree != y->degree) return order_of(y->degree, x->degree);
    int k = 0;
    while (x->factors[k] == y->factors[k]) k++;
    return atom_compare(x->factors[k], y->factors[k]);
}

int expr_compare(const Expr *x, const Expr *y) {
    for (int k = 0; k < x->count && k < y->count; k++) {
        int order = term_compare(&x->terms[k], &y->terms[k]);
        if (!order) order = order_of(y->terms[k].coefficient, x->terms[k].coefficient);
        if (order) return order;
    }
    return x->count != y->count ? order_of(y->count, x->count) : order_of(x->constant, y->constant);
}
