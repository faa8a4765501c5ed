// A stand-in for NCCL. Messages are files in a folder that the unique id names, and a group runs when it
// ends.
#include "runtime/cuda/nccl.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "stand_in.h"

#define DECLARE(result, name, ...) EXPORTED result name(__VA_ARGS__);
NCCL_FUNCTIONS(DECLARE)

enum { INVALID_USAGE = 5, MOST_RANKS = 8, MOST_RECEIVES = 256 };

struct NcclCommunicator {
    ncclUniqueId folder;
    int rank;
    int sent[MOST_RANKS], received[MOST_RANKS];
};

typedef struct {
    char path[256];
    void *to;
    size_t bytes;
    CUstream stream;
} Receive;

static Receive receives[MOST_RECEIVES];
static int receive_count = -1; // outside a group

const char *ncclGetErrorString(int result) { return result ? "invalid usage" : "no error"; }

int ncclGetUniqueId(ncclUniqueId *id) {
    return mkdtemp(strcpy(id->bytes, "/tmp/pliant-stand-in-XXXXXX")) ? 0 : INVALID_USAGE;
}

int ncclCommInitRank(ncclComm_t *communicator, int count, ncclUniqueId id, int rank) {
    if (count > MOST_RANKS || access(id.bytes, W_OK)) return INVALID_USAGE;
    *communicator = malloc(sizeof **communicator);
    **communicator = (struct NcclCommunicator){id, rank};
    return 0;
}

int ncclCommDestroy(ncclComm_t communicator) {
    rmdir(communicator->folder.bytes);
    free(communicator);
    return 0;
}

int ncclCommAbort(ncclComm_t communicator) { return ncclCommDestroy(communicator); }

int ncclGroupStart(void) { return receive_count++ < 0 ? 0 : INVALID_USAGE; }

int ncclSend(const void *from, size_t count, int type, int peer, ncclComm_t communicator, CUstream stream) {
    char path[256], partial[256], *bytes = malloc(count);
    snprintf(partial, sizeof partial, "%s/%d", communicator->folder.bytes, communicator->rank);
    snprintf(path, sizeof path, "%s/%d-%d-%d", communicator->folder.bytes, communicator->rank, peer,
             communicator->sent[peer]++);
    bool sent = receive_count >= 0 && type == ncclUint8 && !cuMemcpyAsync(bytes, from, count, stream) &&
                !cuStreamSynchronize(stream);
    FILE *file = fopen(partial, "w");
    sent &= fwrite(bytes, 1, count, file) == count;
    free(bytes);
    return !fclose(file) && sent && !rename(partial, path) ? 0 : INVALID_USAGE;
}

int ncclRecv(void *to, size_t count, int type, int peer, ncclComm_t communicator, CUstream stream) {
    if (receive_count < 0 || receive_count == MOST_RECEIVES || type != ncclUint8) return INVALID_USAGE;
    Receive *receive = &receives[receive_count++];
    *receive = (Receive){.to = to, count, stream};
    snprintf(receive->path, sizeof receive->path, "%s/%d-%d-%d", communicator->folder.bytes, peer,
             communicator->rank, communicator->received[peer]++);
    return 0;
}

static bool take(const Receive *receive) {
    FILE *file;
    while (!(file = fopen(receive->path, "r"))) usleep(1000);
    char *bytes = malloc(receive->bytes + 1);
    bool taken = fread(bytes, 1, receive->bytes + 1, file) == receive->bytes &&
                 !cuMemcpyAsync(receive->to, bytes, receive->bytes, receive->stream) &&
                 !cuStreamSynchronize(receive->stream);
    fclose(file);
    free(bytes);
    return !remove(receive->path) && taken;
}

int ncclGroupEnd(void) {
    bool taken = true;
    for (int at = 0; at < receive_count; at++) taken &= take(&receives[at]);
    receive_count = -1;
    return taken ? 0 : INVALID_USAGE;
}
