// A mixture on one rank. Each rank fetches a share of every expert's rows, and a ragged all-to-all brings
// them to the expert's owner. Another gives all ranks the results. Routing is replicated, so all know the
// sizes.
#include "ops/collectives.h"
#include "passes/shard/cuts.h"

typedef struct {
    Exprs input_offsets, send_sizes, output_offsets, recv_sizes;
} Slots;

static void add_slot(Graph *g, Slots *slots, Share sent, const Expr *destination, const Expr *received) {
    push(g, &slots->input_offsets, sent.first);
    push(g, &slots->send_sizes, sent.count);
    push(g, &slots->output_offsets, destination);
    push(g, &slots->recv_sizes, received);
}

static Value *zero_rows(Graph *g, const Value *like, const Expr *rows) {
    Shape shape = like->shape;
    shape.at[0] = rows;
    return op_zeros(g, like->type, shape);
}

static Value *exchange_rows(Graph *g, Values pieces, const Slots *slots, Value *output) {
    Ragged operands = {pieces.count ? op_concat(g, pieces, 0) : zero_rows(g, output, expr_int(g->arith, 0)),
                       output};
    operands.input_offsets = op_size_list(g, slots->input_offsets);
    operands.send_sizes = op_size_list(g, slots->send_sizes);
    operands.output_offsets = op_size_list(g, slots->output_offsets);
    operands.recv_sizes = op_size_list(g, slots->recv_sizes);
    return op_ragged_all_to_all(g, operands, one_group(g));
}

// Places past the last expert have no rows.
static const Expr *rows_between(Graph *g, const Mixture *mixture, int from, int to) {
    const Expr *rows = expr_int(g->arith, 0);
    for (int k = from; k < to && k < mixture->count; k++)
        rows = expr_add(g->arith, rows, mixture->items[k].rows);
    return rows;
}

// Returns the rows of this rank's experts, end to end.
static Value *dispatch(Program *p, const Mixture *mixture, int per_rank) {
    Graph *g = p->g;
    Arith *a = g->arith;
    int first = p->rank * per_rank;
    Values fetched = {0};
    Slots slots = {0};
    const Expr *start = expr_int(a, 0);
    for (int k = 0; k < g->ranks.count * per_rank; k++) {
        int peer = k / per_rank, own = first + k % per_rank;
        Share share = share_of(g, rows_between(g, mixture, k, k + 1), p->rank);
        add_slot(g, &slots, (Share){start, share.count},
                 expr_add(a, rows_between(g, mixture, peer * per_rank, k), share.first),
                 share_of(g, rows_between(g, mixture, own, own + 1), peer).count);
        start = expr_add(a, start, share.count);
        if (k >= mixture->count) continue;
        const Expert *expert = &mixture->items[k];
        push(g, &fetched, build_part(p, expert->entry, &(Cut){0, false, 1, expert->rows, 1}));
    }
    graph_set_origin(g, mixture->items[0].entry->origin);
    return exchange_rows(
        g, fetched, &slots,
        zero_rows(g, mixture->items[0].entry, rows_between(g, mixture, first, first + per_rank)));
}

// Returns the results of all the experts, end to end.
static Value *combine(Program *p, const Mixture *mixture, int per_rank, Values results) {
    Graph *g = p->g;
    int first = p->rank * per_rank;
    Slots slots = {0};
    for (int peer = 0; peer < g->ranks.count; peer++)
        add_slot(g, &slots, (Share){expr_int(g->arith, 0), rows_between(g, mixture, first, first + per_rank)},
                 rows_between(g, mixture, 0, first),
                 rows_between(g, mixture, peer * per_rank, (peer + 1) * per_rank));
    graph_set_origin(g, mixture->items[0].exit->origin);
    return exchange_rows(g, results, &slots,
                         zero_rows(g, mixture->items[0].exit, rows_between(g, mixture, 0, mixture->count)));
}

// A view of one expert's rows, among those of the experts from `first` on.
static Value *rows_of(Graph *g, const Mixture *mixture, Value *packed, int first, int expert) {
    return op_narrow(g, packed, 0, rows_between(g, mixture, first, expert), mixture->items[expert].rows);
}

void build_mixture(Program *p, const Mixture *mixture) {
    Graph *g = p->g;
    int per_rank = experts_per_rank(g, mixture), first = p->rank * per_rank;
    // What an expert reads may need an exchange, in which the ranks that do not own it must take part too.
    each (expert, *mixture)
        each (member, expert->members) build_operands(p, *member);
    Value *dispatched = dispatch(p, mixture, per_rank);
    Values results = {0};
    for (int k = first; k < first + per_rank && k < mixture->count; k++) {
        const Expert *expert = &mixture->items[k];
        map_put(g->job, &p->wholes, expert->entry, rows_of(g, mixture, dispatched, first, k));
        each (member, expert->members) build_whole(p, *member);
        push(g, &results, map_get(&p->wholes, expert->exit));
    }
    Value *combined = combine(p, mixture, per_rank, results);
    for (int k = 0; k < mixture->count; k++)
        map_put(g->job, &p->wholes, mixture->items[k].exit, rows_of(g, mixture, combined, 0, k));
}
