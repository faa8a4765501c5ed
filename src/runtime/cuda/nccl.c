// Exchanges of device tensors. The ranks still meet over MPI, and their first meeting starts NCCL for the
// payload.
#include "runtime/cuda/nccl.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/cuda/device.h"
#include "runtime/ranks/ranks.h"
#include "runtime/symbols.h"

typedef struct {
    Communicator base;
    Gpu *gpu;
    ncclComm_t handle;
    FUNCTION_TABLE(NCCL_FUNCTIONS) functions;
} Nccl;

static const char *nccl_failure(const Nccl *nccl, int result) {
    return result ? nccl->functions.ncclGetErrorString(result) : NULL;
}

static const char *make_move(Nccl *nccl, const Move *move, CUstream stream) {
    const Driver *driver = &nccl->gpu->driver;
    if (move->kind == MOVE_SEND)
        return nccl_failure(nccl, nccl->functions.ncclSend(move->from, move->bytes, ncclUint8, move->peer,
                                                           nccl->handle, stream));
    if (move->kind == MOVE_RECEIVE)
        return nccl_failure(nccl, nccl->functions.ncclRecv(move->to, move->bytes, ncclUint8, move->peer,
                                                           nccl->handle, stream));
    CUresult result = move->kind == MOVE_COPY
                          ? driver->cuMemcpyAsync(move->to, move->from, move->bytes, stream)
                          : driver->cuMemsetD8Async(move->to, 0, move->bytes, stream);
    return result ? driver_result_text(driver, result) : NULL;
}

static const char *move_all(Communicator *self, const Move *moves, size_t count, void *stream) {
    Nccl *nccl = (Nccl *)self;
    const char *failure = nccl_failure(nccl, nccl->functions.ncclGroupStart());
    if (failure) return failure;
    for (size_t at = 0; !failure && at < count; at++) failure = make_move(nccl, &moves[at], stream);
    int ended = nccl->functions.ncclGroupEnd();
    return failure ? failure : nccl_failure(nccl, ended);
}

static void close_nccl(Communicator *self) {
    Nccl *nccl = (Nccl *)self;
    nccl->functions.ncclCommDestroy(nccl->handle);
    gpu_release(nccl->gpu);
    free(nccl);
}

static bool load_library(Nccl *nccl, pliant_error *error) {
    return symbols_find(dlopen("libnccl.so.2", RTLD_NOW), FUNCTION_NAMES(NCCL_FUNCTIONS), &nccl->functions) ||
           error_set(
               error, PLIANT_UNSUPPORTED,
               "several GPUs need NCCL 2.7 or later (%s); install it, and name its folder in LD_LIBRARY_PATH",
               dlerror());
}

static void note_start(const Nccl *nccl, int result, pliant_error *error) {
    if (result)
        error_set(
            error, PLIANT_DEVICE_FAILED,
            "NCCL does not start: %s; give each rank a GPU of its own, or set NCCL_DEBUG=WARN to see why",
            nccl_failure(nccl, result));
}

// All ranks succeed or none does, since each step that can fail comes before a meeting.
static bool start_nccl(Device *device, Ranks *ranks, int place) {
    const Communicator *host = ranks->communicator;
    pliant_error *error = device->error;
    union {
        ncclUniqueId id;
        int64_t words[sizeof(ncclUniqueId) / sizeof(int64_t)];
    } note = {0};
    Nccl *nccl = malloc(sizeof *nccl);
    if (!nccl) return error_out_of_memory(error);
    *nccl = (Nccl){{sizeof nccl->base, host->rank, host->count, NULL, move_all, close_nccl}, device->gpu};
    if (load_library(nccl, error) && !host->rank)
        note_start(nccl, nccl->functions.ncclGetUniqueId(&note.id), error);
    if (ranks_meet(ranks, place, false, &(NoteWords){note.words, sizeof note / sizeof *note.words}, 1,
                   error)) {
        memcpy(&note, note_of(ranks, 0)->words, sizeof note);
        note_start(nccl, nccl->functions.ncclCommInitRank(&nccl->handle, host->count, note.id, host->rank),
                   error);
        if (ranks_meet(ranks, place, false, NULL, 0, error)) {
            gpu_retain(device->gpu);
            ranks->device_communicator = &nccl->base;
            return true;
        }
        if (nccl->handle) nccl->functions.ncclCommAbort(nccl->handle);
    }
    free(nccl);
    return false;
}

bool device_begin_exchange(Device *device, const pliant_exchange *exchange, void **operands) {
    Ranks *ranks = device->context->model->ranks;
    if (!ranks->device_communicator && !start_nccl(device, ranks, exchange->number)) return false;
    const Gpu *joined = ((Nccl *)ranks->device_communicator)->gpu;
    if (joined != device->gpu)
        return error_set(device->error, PLIANT_BAD_ARGUMENT,
                         "this rank joined the others on CUDA device %d, and must stay there",
                         joined->number);

    bool is_ragged = exchange->kind == PLIANT_RAGGED_ALL_TO_ALL;
    memcpy(operands, exchange->operands, (is_ragged ? RAGGED_OPERANDS : 1) * sizeof *operands);
    for (int at = INPUT_OFFSETS; is_ragged && at < RAGGED_OPERANDS; at++) {
        operands[at] = reports_add(device, -1, 1, exchange->sizes[0]);
        if (!operands[at] || !transfer_copy(device, operands[at], exchange->operands[at],
                                            exchange->sizes[0] * (int64_t)sizeof(int64_t)))
            return false;
    }
    // The meeting carries the verdict of the checks so far.
    return device->report_count ? reports_wait(device) : queue_flush(device);
}
