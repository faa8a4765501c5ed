// The little of NCCL that moves payload between GPUs. It is declared here, so that Pliant builds without it.
#pragma once

#include "runtime/cuda/driver.h"

typedef struct NcclCommunicator *ncclComm_t;
typedef struct {
    char bytes[128];
} ncclUniqueId;

enum { ncclUint8 = 1 };

// X(result, name, parameters...). An int result is 0 for success.
#define NCCL_FUNCTIONS(X)                                                                                    \
    X(const char *, ncclGetErrorString, int result)                                                          \
    X(int, ncclGetUniqueId, ncclUniqueId *id)                                                                \
    X(int, ncclCommInitRank, ncclComm_t *communicator, int count, ncclUniqueId id, int rank)                 \
    X(int, ncclCommAbort, ncclComm_t communicator)                                                           \
    X(int, ncclCommDestroy, ncclComm_t communicator)                                                         \
    X(int, ncclGroupStart, void)                                                                             \
    X(int, ncclGroupEnd, void)                                                                               \
    X(int, ncclSend, const void *from, size_t count, int type, int peer, ncclComm_t communicator,            \
      CUstream stream)                                                                                       \
    X(int, ncclRecv, void *to, size_t count, int type, int peer, ncclComm_t communicator, CUstream stream)
