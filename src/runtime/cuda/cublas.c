// Matmuls by cuBLASLt. Its matrices are column-major, so it sees the sums as right^T x left, with the depth
// of both along memory. That is also the only form in which it multiplies integers.
#include "runtime/cuda/cublas.h"

#include <stdlib.h>

#include "runtime/cuda/routines.h"
#include "runtime/symbols.h"

enum { MOST_WORKSPACE_BYTES = 32 << 20 }; // as NVIDIA advises for sm_90

typedef struct {
    FUNCTION_TABLE(CUBLAS_FUNCTIONS);
    cublasLtHandle_t handle;
} Cublas;

typedef struct {
    int operands, sums, arithmetic;
    union {
        float f32;
        double f64;
        int32_t i32;
    } one;
} Types;

// Pedantic f32 is never turned into TF32, whatever the environment asks.
static const Types TYPES[] = {
    [PLIANT_MATMUL_BF16] = {CUDA_R_16BF, CUDA_R_32F, CUBLAS_COMPUTE_32F, {.f32 = 1}},
    [PLIANT_MATMUL_F16] = {CUDA_R_16F, CUDA_R_32F, CUBLAS_COMPUTE_32F, {.f32 = 1}},
    [PLIANT_MATMUL_F32] = {CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F_PEDANTIC, {.f32 = 1}},
    [PLIANT_MATMUL_F64] = {CUDA_R_64F, CUDA_R_64F, CUBLAS_COMPUTE_64F, {.f64 = 1}},
    [PLIANT_MATMUL_I8] = {CUDA_R_8I, CUDA_R_32I, CUBLAS_COMPUTE_32I, {.i32 = 1}},
};

typedef struct {
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t left, right, sums;
    cublasLtMatmulPreference_t preference;
} Descriptors;

// A dense [batch, lines, length].
static int describe_tensor(const Cublas *c, cublasLtMatrixLayout_t *layout, int type, int64_t batch,
                           int64_t lines, int64_t length) {
    return c->cublasLtMatrixLayoutCreate(layout, type, (uint64_t)length, (uint64_t)lines, length)
        ?: c->cublasLtMatrixLayoutSetAttribute(*layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &(int32_t){(int32_t)batch}, sizeof(int32_t))
        ?: c->cublasLtMatrixLayoutSetAttribute(*layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &(int64_t){lines * length}, sizeof(int64_t));
}

// None of this depends on addresses or on free memory, so the same sizes always get the same algorithm. One
// that splits the depth must add the parts in a step of its own.
static int describe_preference(const Cublas *c, cublasLtMatmulPreference_t *preference) {
    int status = c->cublasLtMatmulPreferenceCreate(preference)
        ?: c->cublasLtMatmulPreferenceSetAttribute(*preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &(uint64_t){MOST_WORKSPACE_BYTES}, sizeof(uint64_t))
        ?: c->cublasLtMatmulPreferenceSetAttribute(*preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &(uint32_t){CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE}, sizeof(uint32_t));
    for (int matrix = CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
         !status && matrix <= CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES; matrix++)
        status = c->cublasLtMatmulPreferenceSetAttribute(
            *preference, matrix, &(uint32_t){PLIANT_DEVICE_ALIGNMENT}, sizeof(uint32_t));
    return status;
}

static int describe(const Cublas *c, const pliant_product *p, Descriptors *d) {
    const Types *types = &TYPES[p->routine];
    return c->cublasLtMatmulDescCreate(&d->operation, types->arithmetic, types->sums)
        ?: c->cublasLtMatmulDescSetAttribute(d->operation, CUBLASLT_MATMUL_DESC_TRANSA, &(int32_t){CUBLAS_OP_T}, sizeof(int32_t))
        ?: describe_tensor(c, &d->left, types->operands, p->batch, p->rows, p->depth)
        ?: describe_tensor(c, &d->right, types->operands, p->batch, p->columns, p->depth)
        ?: describe_tensor(c, &d->sums, types->sums, p->batch, p->rows, p->columns)
        ?: describe_preference(c, &d->preference);
}

// The library keeps its latest choices, so asking again is cheap.
static int multiply(const Cublas *c, const Descriptors *d, RoutineCall *call, CUstream stream) {
    const pliant_product *p = &call->product;
    cublasLtMatmulHeuristicResult_t best = {0};
    int found = 0;
    int status = c->cublasLtMatmulAlgoGetHeuristic(c->handle, d->operation, d->right, d->left, d->sums,
                                                   d->sums, d->preference, 1, &best, &found);
    if (status || !found) return status ?: CUBLAS_STATUS_NOT_SUPPORTED;
    call->workspace_bytes = best.workspaceSize;
    if (!p->sums) return 0;
    return c->cublasLtMatmul(c->handle, d->operation, &TYPES[p->routine].one, p->right, d->right, p->left,
                             d->left, &(int64_t){0}, p->sums, d->sums, p->sums, d->sums, &best.algo,
                             call->workspace, call->workspace_bytes, stream);
}

static const char *compute(void *started, RoutineCall *call, CUstream stream) {
    const Cublas *c = started;
    Descriptors d = {0};
    int status = describe(c, &call->product, &d) ?: multiply(c, &d, call, stream);
    if (d.preference) c->cublasLtMatmulPreferenceDestroy(d.preference);
    if (d.sums) c->cublasLtMatrixLayoutDestroy(d.sums);
    if (d.right) c->cublasLtMatrixLayoutDestroy(d.right);
    if (d.left) c->cublasLtMatrixLayoutDestroy(d.left);
    if (d.operation) c->cublasLtMatmulDescDestroy(d.operation);
    return status ? c->cublasLtGetStatusString(status) : NULL;
}

static void *start(void *library) {
    Cublas *c = malloc(sizeof *c);
    if (c && symbols_find(library, FUNCTION_NAMES(CUBLAS_FUNCTIONS), c) && !c->cublasLtCreate(&c->handle))
        return c;
    free(c);
    return NULL;
}

static void stop(void *started) {
    Cublas *c = started;
    c->cublasLtDestroy(c->handle);
    free(c);
}

const Vendor CUBLAS = {"cuBLASLt", "PLIANT_CUBLASLT", {"libcublasLt.so.13", "libcublasLt.so.12"}, start, stop,
                       compute};
