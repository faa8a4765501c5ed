// The ragged all-to-all and its three lowerings. The runtime checks the direct one. The other two trade their
// slots first, and make the same checks in the graph.
#include "ops/collectives.h"
#include "runtime/ranks/ragged_messages.h"

static const Scalar *both(Graph *g, const Scalar *x, const Scalar *y) {
    return scalar_binary(g, FN_AND, x, y);
}
static const Scalar *integer(Graph *g, int value) { return scalar_of(g, TYPE_I64, value); }
static const Scalar *entry(Graph *g, Value *vector, int axis) {
    return load(g, vector, SHAPE(g->axes[axis]));
}
static Shape row_shape(const Value *x) { return shape_part(&x->shape, 1, x->shape.rank); }

// What a group must agree on: the number of slots, and the shape of a row.
static Shape agreed_sizes(Graph *g, const Ragged *r) {
    return shape_join(g, r->send_sizes->shape, row_shape(r->input));
}

static Value *direct(Graph *g, Ragged r, RankGroups groups) {
    Value *operands[] = {r.input, r.output, r.input_offsets, r.send_sizes, r.output_offsets, r.recv_sizes};
    return graph_exchange(g, PLIANT_RAGGED_ALL_TO_ALL, groups, agreed_sizes(g, &r),
                          (Values){operands, COUNT_OF(operands)});
}

// Each peer gets the entries of the vectors that concern it, all in one exchange.
static Values trade_slots(Graph *g, Values vectors, RankGroups groups, Shape agreed) {
    Values traded = {0};
    Value *table = op_exchange(g, PLIANT_ALL_TO_ALL, op_stack(g, vectors, 1), groups, agreed);
    for (int k = 0; k < vectors.count; k++) push(g, &traded, op_slice_at(g, table, 1, expr_int(g->arith, k)));
    return traded;
}

static void ensure_slices(Graph *g, Value *offsets, Value *sizes, const Value *x, const char *message) {
    Value *inside = FORMULA(g, "size == 0 || size > 0 && offset >= 0 && offset <= rows - size",
                            {"size", sizes}, {"offset", offsets}, {"rows", op_size(g, x->shape.at[0])});
    ensure_each(g, sizes->shape, entry(g, inside, 0), message, scalar_index(g, g->axes[0]),
                entry(g, sizes, 0), entry(g, offsets, 0), scalar_index(g, x->shape.at[0]));
}

static void ensure_apart(Graph *g, Value *offsets, Value *sizes) {
    const Expr *one = g->axes[0], *other = g->axes[1];
    Value *overlap =
        FORMULA(g, "m != 0 && n != 0 && p < q + n && q < p + m", {"p", op_unsqueeze(g, offsets, one_axis(1))},
                {"m", op_unsqueeze(g, sizes, one_axis(1))}, {"q", offsets}, {"n", sizes});
    const Scalar *apart = scalar_binary(g, FN_OR, scalar_condition(g, expr_le(g->arith, other, one)),
                                        scalar_unary(g, FN_NOT, load(g, overlap, SHAPE(one, other))));
    ensure_each(g, overlap->shape, apart, RAGGED_OVERLAP("%E"), one, other);
}

// What the senders say of each slot's rows.
typedef struct {
    Value *offsets;
    Value *longest; // of all the slices that the slot's sender sends
} Arrivals;

static Arrivals check_slots(Graph *g, const Ragged *r, RankGroups groups) {
    ensure_slices(g, r->input_offsets, r->send_sizes, r->input, RAGGED_BAD_SOURCE("%V"));
    Value *longest =
        op_broadcast_to(g, op_reduce(g, FN_MAX, r->send_sizes, one_axis(0)), r->send_sizes->shape);
    Values traded = trade_slots(g, (Values){(Value *[]){r->send_sizes, r->output_offsets, longest}, 3},
                                groups, agreed_sizes(g, r));
    const Scalar *sent = entry(g, traded.items[0], 0), *expected = entry(g, r->recv_sizes, 0);
    ensure_each(g, r->recv_sizes->shape, scalar_binary(g, FN_EQ, sent, expected), RAGGED_SIZES_DISAGREE("%V"),
                scalar_index(g, g->axes[0]), expected, sent);
    ensure_slices(g, traded.items[1], r->recv_sizes, r->output, RAGGED_BAD_DESTINATION("%V"));
    ensure_apart(g, traded.items[1], r->recv_sizes);
    return (Arrivals){traded.items[1], traded.items[2]};
}

// Position i1 of the slice of slot i0.
typedef struct {
    const Scalar *is_real, *position[MAX_RANK];
} SliceRow;

// The row is clamped, since nothing waits for a check on data.
static SliceRow slice_row(Graph *g, Value *offsets, Value *sizes, const Value *x) {
    const Scalar *step = scalar_index(g, g->axes[1]),
                 *row = scalar_binary(g, FN_ADD, entry(g, offsets, 0), step);
    const Scalar *last = scalar_index(g, expr_offset(g->arith, x->shape.at[0], -1));
    SliceRow at = {scalar_binary(g, FN_LT, step, entry(g, sizes, 0)),
                   {scalar_binary(g, FN_MAX, scalar_binary(g, FN_MIN, row, last), integer(g, 0))}};
    for (int axis = 1; axis < x->shape.rank; axis++) at.position[axis] = scalar_index(g, g->axes[axis + 1]);
    return at;
}

static const Scalar *has_rows(Graph *g, const Value *x) {
    return scalar_condition(g, expr_lt(g->arith, expr_int(g->arith, 0), x->shape.at[0]));
}

static Value *dense(Graph *g, Ragged r, RankGroups groups) {
    Arrivals arrivals = check_slots(g, &r, groups);
    const Scalar *longest = only_element(g, op_reduce(g, FN_MAX, arrivals.longest, one_axis(0)));
    const Expr *length =
        graph_size(g, scalar_binary(g, FN_MAX, longest, integer(g, 0)), expr_int(g->arith, 0), NULL);
    Shape shape = shape_join(g, SHAPE(r.send_sizes->shape.at[0], length), row_shape(r.input));

    SliceRow from = slice_row(g, r.input_offsets, r.send_sizes, r.input);
    const Scalar *zero = scalar_of(g, r.input->type, 0);
    const Scalar *element = scalar_select(g, from.is_real, load_at(g, r.input, from.position), zero);
    Value *padded = graph_compute(g, shape, scalar_select(g, has_rows(g, r.input), element, zero));
    Value *received = op_all_to_all(g, padded, 0, 0, groups);

    SliceRow to = slice_row(g, arrivals.offsets, r.recv_sizes, r.output);
    return graph_scatter(g, r.output, shape, both(g, has_rows(g, r.output), to.is_real), to.position,
                         load(g, received, axes_of(g, shape.rank)), FN_NONE);
}

// Each group as a grid, with a row for each of its hosts and a column for each position on a host.
typedef struct {
    int hosts, positions;
    RankGroups across, inside; // the columns and the rows of all the grids
    int64_t *peers;            // [rank, host, position]: who is there, in that rank's group
} Grid;

// Returns whether the group has equally many ranks on each of its hosts, and so fills the grid.
static bool place_on_grid(Graph *g, const int *group, const Grid *grid, int64_t *peers) {
    int size = grid->hosts * grid->positions, placed = 0;
    for (int host = 0; placed < size; host++) {
        int before = placed;
        for (int peer = 0; peer < size; peer++)
            if (group[peer] / g->ranks.per_host == host) peers[placed++] = peer;
        if (placed != before && placed != before + grid->positions) return false;
    }
    return true;
}

static bool find_grid(Graph *g, RankGroups groups, Grid *grid) {
    int size = groups.size, count = g->ranks.count, positions = 0;
    for (int peer = 0; peer < size; peer++)
        positions += groups.ranks[peer] / g->ranks.per_host == groups.ranks[0] / g->ranks.per_host;
    int hosts = size / positions, *across = allocate(g, int, count), *inside = allocate(g, int, count);
    if (positions == 1 || hosts == 1 || size % positions) return false;
    *grid =
        (Grid){hosts, positions, {hosts, across}, {positions, inside}, allocate(g, int64_t, count * size)};
    for (int at = 0; at < count; at++) {
        int place = at % size, first = at - place;
        int64_t *peers = grid->peers + (ptrdiff_t)groups.ranks[at] * size;
        if (!place_on_grid(g, groups.ranks + first, grid, peers)) return false;
        inside[at] = groups.ranks[first + peers[place]];
        across[first + place % positions * hosts + place / positions] = inside[at];
    }
    return true;
}

// A vector of slots, from the order of the peers to that of the grid.
static Value *in_grid_order(Graph *g, const Grid *grid, Value *slots, const Expr *updates) {
    int size = grid->hosts * grid->positions;
    Value *table =
        graph_constant(g, TYPE_I64, shape_of_ints(g, 2, (int64_t[]){g->ranks.count, size}), grid->peers);
    Value *by_peer = op_reshape(g, slots, SHAPE(expr_int(g->arith, size), updates));
    return op_flatten(g, op_take(g, by_peer, op_slice_at(g, table, 0, graph_rank(g)), 0), 0, 2);
}

// From [host, position, update] to [position, host, update].
static Value *by_position(Graph *g, const Grid *grid, Value *slots, const Expr *updates) {
    Shape shape = SHAPE(expr_int(g->arith, grid->hosts), expr_int(g->arith, grid->positions), updates);
    return op_flatten(g, op_move_axis(g, op_reshape(g, slots, shape), 1, 0), 0, 3);
}

static Value *starts_of(Graph *g, Value *sizes) { return op_scan(g, FN_ADD, sizes, 0, true); }

static Value *room_for(Graph *g, const Expr *rows, const Value *like) {
    return op_zeros(g, like->type, shape_join(g, SHAPE(rows), row_shape(like)));
}

// A slice goes to the rank at its sender's position on the receiver's host, which holds it and hands it on.
static Value *two_level(Graph *g, Ragged r, RankGroups groups, const Grid *grid) {
    Arith *a = g->arith;
    check_slots(g, &r, groups);
    const Expr *updates = expr_simplify(a, expr_div(a, r.send_sizes->shape.at[0], expr_int(a, groups.size)));
    Value *sizes = in_grid_order(g, grid, r.send_sizes, updates);
    Value *destinations = in_grid_order(g, grid, r.output_offsets, updates);
    Values traded = trade_slots(g, (Values){(Value *[]){sizes, destinations}, 2}, grid->across, sizes->shape);
    Value *held_sizes = traded.items[0], *held_starts = starts_of(g, held_sizes);
    const Scalar *total = only_element(g, op_reduce(g, FN_ADD, held_sizes, one_axis(0)));
    const Expr *rows = graph_size(g, scalar_binary(g, FN_MAX, total, integer(g, 0)), expr_int(a, 0), NULL);
    Ragged outer = {r.input,
                    room_for(g, rows, r.input),
                    in_grid_order(g, grid, r.input_offsets, updates),
                    sizes,
                    op_all_to_all(g, held_starts, 0, 0, grid->across),
                    held_sizes};

    // What a rank gets inside its host is what it expects in the end, and not what it held for the others.
    Ragged inner = {direct(g, outer, grid->across), r.output};
    inner.input_offsets = by_position(g, grid, held_starts, updates);
    inner.send_sizes = by_position(g, grid, held_sizes, updates);
    inner.output_offsets = by_position(g, grid, traded.items[1], updates);
    inner.recv_sizes = by_position(g, grid, in_grid_order(g, grid, r.recv_sizes, updates), updates);
    return direct(g, inner, grid->inside);
}

static Value *slot_vector(Graph *g, const char *what, Value *vector, const Value *first) {
    require(g, type_is_integer(vector->type), "%s must hold integers, not %s", what,
            TYPES[vector->type].name);
    require_rank(g, what, vector, 1, 1);
    ensure_shape(g, what, vector, first->shape);
    return op_cast(g, TYPE_I64, vector);
}

Value *op_ragged_all_to_all(Graph *g, Ragged r, RankGroups groups) {
    Arith *a = g->arith;
    require_rank(g, "the input", r.input, 1, MAX_RANK - 1);
    require_rank(g, "the output", r.output, r.input->shape.rank, r.input->shape.rank);
    require(g, r.output->type == r.input->type, "the output must be %s like the input, not %s",
            TYPES[r.input->type].name, TYPES[r.output->type].name);
    ensure_shape(g, "the output", r.output, shape_join(g, SHAPE(r.output->shape.at[0]), row_shape(r.input)));
    r.input_offsets = slot_vector(g, "input_offsets", r.input_offsets, r.input_offsets);
    r.send_sizes = slot_vector(g, "send_sizes", r.send_sizes, r.input_offsets);
    r.output_offsets = slot_vector(g, "output_offsets", r.output_offsets, r.input_offsets);
    r.recv_sizes = slot_vector(g, "recv_sizes", r.recv_sizes, r.input_offsets);
    const Expr *slots = r.send_sizes->shape.at[0];
    ensure(g, expr_eq(a, expr_mod(a, slots, expr_int(a, groups.size)), expr_int(a, 0)),
           "the vectors have %E slots, which cannot be split among %d ranks", slots, groups.size);
    if (expr_is(slots, 0)) return r.output;

    Grid grid;
    if (g->ranks.count == 1 || g->ranks.ragged == RAGGED_DENSE) return dense(g, r, groups);
    if (g->ranks.ragged == RAGGED_TWO_LEVEL && find_grid(g, groups, &grid))
        return two_level(g, r, groups, &grid);
    return direct(g, r, groups);
}

Value *op_packed_all_to_all(Graph *g, Value *x, Value *send_sizes, Value *recv_sizes, const Expr *rows,
                            RankGroups groups) {
    require_rank(g, "the input", x, 1, MAX_RANK - 1);
    Value *destinations = op_all_to_all(g, starts_of(g, recv_sizes), 0, 0, groups);
    return op_ragged_all_to_all(
        g, (Ragged){x, room_for(g, rows, x), starts_of(g, send_sizes), send_sizes, destinations, recv_sizes},
        groups);
}
