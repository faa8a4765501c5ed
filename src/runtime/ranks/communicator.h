// All that the runtime asks of a transport. Released files carry plug-ins that were built against this, so
// only append.
//
// Notes are what ranks tell one another, and lie in host memory. Payload is the elements of tensors, and lies
// wherever the model's code keeps them: only the communicator touches it.
#pragma once

#include <stddef.h>

typedef enum { MOVE_SEND, MOVE_RECEIVE, MOVE_COPY, MOVE_CLEAR } MoveKind;

// A stretch of payload, which is never empty.
typedef struct {
    MoveKind kind;
    int peer;         // of a send or a receive: another rank
    const void *from; // of a send or a copy
    void *to;         // of all but a send
    size_t bytes;
} Move;

// A function returns null, or else why the transport failed. That text belongs to the communicator.
typedef struct Communicator Communicator;
struct Communicator {
    size_t size; // of this struct, in bytes
    int rank, count;

    // Gives this rank's note to all, and waits for theirs. That of rank r lies at `notes + r * stride`. They
    // may differ in length, but all ranks pass one stride.
    const char *(*share)(Communicator *self, char *notes, size_t stride, size_t own_bytes);
    // Makes the moves, all at once. Between two ranks, sends meet receives in order and in size. On a device
    // they are queued on `stream`; on the host they are complete on return.
    const char *(*move)(Communicator *self, const Move *moves, size_t count, void *stream);
    void (*close)(Communicator *self);
};

// The one symbol that a plug-in exports. All ranks call it together. `given` is the caller's own handle, or
// null for all the processes of the job.
#define COMMUNICATOR_ENTRY_NAME "pliant_open_communicator"
typedef const char *CommunicatorEntry(const void *given, Communicator **opened);
