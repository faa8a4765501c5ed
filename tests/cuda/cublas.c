// A stand-in for cuBLASLt, with the rules of its manual for the products that Pliant asks of it.
#include "runtime/cuda/cublas.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/scalar.h"
#include "stand_in.h"

#define DECLARE(result, name, ...) EXPORTED result name(__VA_ARGS__);
CUBLAS_FUNCTIONS(DECLARE)

enum { INVALID = 7, WORKSPACE_BYTES = 3000 };

struct CublasOperation {
    int arithmetic, scale_type;
    int32_t transposes_a;
};

struct CublasLayout {
    int type;
    int32_t batch;
    int64_t rows, columns, pitch, batch_pitch;
};

struct CublasPreference {
    uint64_t workspace_bytes;
    uint32_t reductions, alignments[4];
};

const char *cublasLtGetStatusString(int status) {
    return status == INVALID ? "invalid value" : "not supported";
}

int cublasLtCreate(cublasLtHandle_t *handle) {
    *handle = malloc(1);
    return 0;
}

int cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *operation, int arithmetic, int scale_type) {
    *(*operation = malloc(sizeof **operation)) = (struct CublasOperation){arithmetic, scale_type};
    return 0;
}

int cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *layout, int type, uint64_t rows, uint64_t columns,
                               int64_t pitch) {
    *(*layout = malloc(sizeof **layout)) =
        (struct CublasLayout){type, 1, (int64_t)rows, (int64_t)columns, pitch};
    return 0;
}

int cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *preference) {
    *(*preference = malloc(sizeof **preference)) = (struct CublasPreference){0, 7, {256, 256, 256, 256}};
    return 0;
}

int cublasLtDestroy(cublasLtHandle_t handle) { return free(handle), 0; }
int cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) { return free(operation), 0; }
int cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) { return free(layout), 0; }
int cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) { return free(preference), 0; }

#define SET(field) (bytes == sizeof(field) ? (memcpy(&(field), value, bytes), 0) : INVALID)

int cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation, int attribute, const void *value,
                                   size_t bytes) {
    return attribute == CUBLASLT_MATMUL_DESC_TRANSA ? SET(operation->transposes_a) : INVALID;
}

int cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout, int attribute, const void *value,
                                     size_t bytes) {
    if (attribute == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) return SET(layout->batch);
    return attribute == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET ? SET(layout->batch_pitch) : INVALID;
}

int cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference, int attribute,
                                         const void *value, size_t bytes) {
    if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) return SET(preference->workspace_bytes);
    if (attribute == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) return SET(preference->reductions);
    unsigned matrix = (unsigned)attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
    return matrix < 4 ? SET(preference->alignments[matrix]) : INVALID;
}

static int bytes_of(int type) {
    return type == CUDA_R_8I ? 1 : type == CUDA_R_16F || type == CUDA_R_16BF ? 2 : type == CUDA_R_64F ? 8 : 4;
}

static bool types_agree(cublasLtMatmulDesc_t operation, int operands, int sums) {
    if (operation->scale_type != sums) return false;
    if (operands == CUDA_R_8I) return sums == CUDA_R_32I && operation->arithmetic == CUBLAS_COMPUTE_32I;
    if (operands == CUDA_R_64F) return sums == CUDA_R_64F && operation->arithmetic == CUBLAS_COMPUTE_64F;
    return sums == CUDA_R_32F && (operation->arithmetic == CUBLAS_COMPUTE_32F ||
                                  operation->arithmetic == CUBLAS_COMPUTE_32F_PEDANTIC);
}

static bool is_aligned(cublasLtMatrixLayout_t x) {
    return x->pitch >= x->rows && x->pitch * bytes_of(x->type) % 16 == 0;
}

// It has no algorithm for a batch of 3, so that tests can see a product declined.
int cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                                   cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                   cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                   cublasLtMatmulPreference_t preference, int wanted,
                                   cublasLtMatmulHeuristicResult_t *results, int *found) {
    if (!handle || wanted < 1 || operation->transposes_a != CUBLAS_OP_T || c != d || a->rows != b->rows ||
        a->columns != d->rows || b->columns != d->columns || a->batch != d->batch || b->batch != d->batch ||
        a->type != b->type || !types_agree(operation, a->type, d->type))
        return INVALID;
    *found = is_aligned(a) && is_aligned(b) && is_aligned(d) && d->batch != 3;
    *results = (cublasLtMatmulHeuristicResult_t){
        .workspaceSize = preference->workspace_bytes < WORKSPACE_BYTES ? 0 : WORKSPACE_BYTES};
    for (int matrix = 0; matrix < 4; matrix++) results->algo.data[matrix] = preference->alignments[matrix];
    results->algo.data[4] = results->workspaceSize;
    return 0;
}

static double number_at(int type, const void *numbers, int64_t at) {
    switch (type) {
    case CUDA_R_8I: return ((const i8 *)numbers)[at];
    case CUDA_R_16F: return widen_f16(((const u16 *)numbers)[at]);
    case CUDA_R_16BF: return widen_bf16(((const u16 *)numbers)[at]);
    case CUDA_R_32I: return ((const i32 *)numbers)[at];
    case CUDA_R_32F: return ((const f32 *)numbers)[at];
    default: return ((const f64 *)numbers)[at];
    }
}

typedef struct {
    struct CublasLayout layout;
    void *data;
} Matrix;

typedef struct {
    Matrix a, b, d;
    void *workspace;
    size_t workspace_bytes;
} Matmul;

static double *widened(const Matrix *x, int64_t member) {
    const struct CublasLayout *layout = &x->layout;
    double *wide = calloc((size_t)(layout->rows * layout->columns), sizeof *wide), *next = wide;
    for (int64_t column = 0; column < layout->columns; column++)
        for (int64_t row = 0; row < layout->rows; row++)
            *next++ =
                number_at(layout->type, x->data, member * layout->batch_pitch + column * layout->pitch + row);
    return wide;
}

static void multiply(const Matmul *m, int64_t member) {
    const struct CublasLayout *d = &m->d.layout;
    int64_t depth = m->a.layout.rows;
    double *a = widened(&m->a, member), *b = widened(&m->b, member);
    for (int64_t column = 0; column < d->columns; column++)
        for (int64_t row = 0; row < d->rows; row++) {
            double sum = dot(a + row * depth, b + column * depth, depth);
            int64_t at = member * d->batch_pitch + column * d->pitch + row;
            if (d->type == CUDA_R_32I) ((i32 *)m->d.data)[at] = (i32)sum;
            if (d->type == CUDA_R_32F) ((f32 *)m->d.data)[at] = (f32)sum;
            if (d->type == CUDA_R_64F) ((f64 *)m->d.data)[at] = sum;
        }
    free(a);
    free(b);
}

static CUresult run_matmul(const void *argument) {
    const Matmul *m = argument;
    bool on_device = memory_open(m->a.data) && memory_open(m->b.data) && memory_open(m->d.data) &&
                     memory_open(m->workspace);
    if (on_device) poison(m->workspace, m->workspace_bytes);
    for (int member = 0; on_device && member < m->d.layout.batch; member++) multiply(m, member);
    memory_close();
    return on_device ? CUDA_SUCCESS
                     : refuse(LAUNCH_FAILED, "cuBLASLt was given memory that is not the device's");
}

int cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, const void *alpha, const void *a,
                   cublasLtMatrixLayout_t a_layout, const void *b, cublasLtMatrixLayout_t b_layout,
                   const void *beta, const void *c, cublasLtMatrixLayout_t c_layout, void *d,
                   cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t *algorithm, void *workspace,
                   size_t workspace_bytes, CUstream stream) {
    ENTER_DRIVER;
    const void *matrices[] = {a, b, c, d};
    for (int matrix = 0; matrix < 4; matrix++)
        if ((uintptr_t)matrices[matrix] % algorithm->data[matrix]) return INVALID;
    if (!handle || c_layout != d_layout || (uintptr_t)workspace % 256 ||
        workspace_bytes < algorithm->data[4] || number_at(operation->scale_type, alpha, 0) != 1 ||
        number_at(operation->scale_type, beta, 0) != 0)
        return INVALID;
    Matmul matmul = {
        {*a_layout, (void *)a}, {*b_layout, (void *)b}, {*d_layout, d}, workspace, workspace_bytes};
    stream_add(stream, run_matmul, &matmul, sizeof matmul);
    stand_in_counts.library_calls++;
    return 0;
}
