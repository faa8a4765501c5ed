// Times a compiled ragged all-to-all against an exchange of sizes and MPI_Alltoallv, written by hand.
// usage: mpirun -n N bench_ragged MODEL.pliant BYTES...   Prints the microseconds of each, for each size.
#include <mpi.h>
#include <pliant/runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROW_BYTES = 256, ROUNDS = 41 };

typedef struct {
    int ranks;
    char *input, *output, *result;
    int *send_counts, *send_starts, *recv_counts, *recv_starts;
    pliant_context *context;
    const DLTensor *inputs[6], *outputs[1];
} Bench;

static void quit(const char *reason) {
    fprintf(stderr, "%s\n", reason);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static void by_hand(Bench *b) {
    MPI_Alltoall(b->send_counts, 1, MPI_INT, b->recv_counts, 1, MPI_INT, MPI_COMM_WORLD);
    for (int peer = 1; peer < b->ranks; peer++)
        b->recv_starts[peer] = b->recv_starts[peer - 1] + b->recv_counts[peer - 1];
    MPI_Alltoallv(b->input, b->send_counts, b->send_starts, MPI_BYTE, b->result, b->recv_counts,
                  b->recv_starts, MPI_BYTE, MPI_COMM_WORLD);
}

static void by_pliant(Bench *b) {
    if (pliant_run_into(b->context, b->inputs, 6, b->outputs, 1))
        quit(pliant_context_get_error(b->context)->message);
}

static double microseconds(Bench *b, void (*exchange)(Bench *), int calls) {
    exchange(b);
    double start = MPI_Wtime();
    for (int call = 0; call < calls; call++) exchange(b);
    return (MPI_Wtime() - start) * 1e6 / calls;
}

static int compare(const void *x, const void *y) {
    return (*(const double *)x > *(const double *)y) - (*(const double *)x < *(const double *)y);
}

static double median(double *times) {
    qsort(times, ROUNDS, sizeof *times, compare);
    return times[ROUNDS / 2];
}

static void measure(pliant_context *context, int rank, int ranks, int bytes) {
    int counts[4][ranks];
    int64_t vectors[4][ranks], rows = bytes / ROW_BYTES, shape[] = {rows * ranks, ROW_BYTES}, slots = ranks;
    size_t size = (size_t)bytes * (size_t)ranks;
    char *memory = aligned_alloc(4096, 4096 * (size / 1024 + 1)), *expected = memory + 3 * size;
    Bench b = {ranks,     memory,    memory + size, memory + 2 * size, counts[0], counts[1],
               counts[2], counts[3], context};
    for (size_t at = 0; at < 3 * size; at++) memory[at] = (char)(at / ROW_BYTES + (size_t)rank * 7);
    for (int peer = 0; peer < ranks; peer++) {
        b.send_counts[peer] = bytes, b.send_starts[peer] = peer * bytes, b.recv_starts[peer] = 0;
        vectors[0][peer] = peer * rows, vectors[2][peer] = rank * rows,
        vectors[1][peer] = vectors[3][peer] = rows;
    }
    DLTensor tensors[7];
    for (int k = 0; k < 3; k++)
        tensors[k] = (DLTensor){memory + k * size, {kDLCPU}, 2, {kDLUInt, 8, 1}, shape};
    for (int k = 0; k < 4; k++) tensors[3 + k] = (DLTensor){vectors[k], {kDLCPU}, 1, {kDLInt, 64, 1}, &slots};
    for (int k = 0; k < 6; k++) b.inputs[k] = &tensors[k + (k >= 2)];
    b.outputs[0] = &tensors[2];

    by_hand(&b);
    memcpy(expected, b.result, size);
    memset(b.result, 0, size);
    by_pliant(&b);
    if (memcmp(expected, b.result, size) != 0) quit("the two exchanges differ");

    double ours[ROUNDS], theirs[ROUNDS];
    int calls = 4 + (4 << 20) / (bytes + 8192);
    for (int round = 0; round < ROUNDS; round++) {
        ours[round] = microseconds(&b, by_pliant, calls);
        theirs[round] = microseconds(&b, by_hand, calls);
    }
    if (!rank) printf("%f %f\n", median(ours), median(theirs));
    free(memory);
}

int main(int count, char **arguments) {
    MPI_Init(&count, &arguments);
    MPI_Comm world = MPI_COMM_WORLD;
    pliant_error error;
    pliant_model *model = pliant_model_load_on(arguments[1], &world, &error);
    if (!model) quit(error.message);
    const pliant_model_info *info = pliant_model_get_info(model);
    pliant_context *context = pliant_context_new(model);
    for (int k = 2; k < count; k++)
        measure(context, info->rank, info->rank_count, (int)strtol(arguments[k], NULL, 10));
    pliant_context_free(context);
    pliant_model_free(model);
    MPI_Finalize();
}
