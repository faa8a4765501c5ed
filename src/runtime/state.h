// Outputs that extend an input in place, as a key-value cache does.
//
// Such an output is a view of the start of a room, which has spare capacity along one axis. When it comes
// back as the input and nobody has extended it yet, the next output is a longer view of the same room. What
// was written is never written again, so every earlier view stays as it was. Any other input is copied to a
// new room.
#pragma once

#include <stdatomic.h>

#include "runtime/error.h"

typedef struct Device Device;
typedef struct Room Room;

// An output, and the input that it extends. Any thread may use it.
typedef struct {
    int32_t output, input, axis;
    // Nobody waits for it: who finds it set makes a copy. So a fork cannot leave a deadlock behind.
    atomic_bool in_use;
    Room *rooms;
} Tie;

// What one run holds of a room.
typedef struct {
    Room *room;
    int64_t from, to; // the stretch of the axis that the run writes
} Extension;

// Sets the data and strides of `output`, whose shape is known, if the input's own room can take it.
bool extend_in_place(Tie *tie, const DLTensor *input, DLTensor *output, Device *device, Extension *extension);
// The same in a new room, to which the input has yet to be copied. It is on the device, unless that is null.
// False if memory ran out.
bool extend_in_new_room(Tie *tie, const DLTensor *input, DLTensor *output, Device *device,
                        Extension *extension);
// Lets a later run write the stretch, since this one failed.
void extension_undo(Extension *extension);

int64_t room_capacity(const Room *room);
// Null is ignored.
void room_release(Room *room);
// Rooms that are still in use live on without it.
void tie_close(Tie *tie);
