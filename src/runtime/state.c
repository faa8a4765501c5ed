#include "runtime/state.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/cuda/device.h"
#include "runtime/tensor.h"

enum { LEAST_SPARE = 64 };

struct Room {
    Room *next;
    atomic_int users;        // its memory goes with the last of them
    atomic_int owners;       // of this record: the users together, and the tie's list
    _Atomic int64_t written; // along the axis
    int64_t capacity;
    MemoryBlock block;
    Gpu *gpu;                // if the block is there
    _Atomic CUstream stream; // that wrote to it last
    int64_t shape[];         // with the capacity on the axis
};

static void disown(Room *room) {
    if (atomic_fetch_sub(&room->owners, 1) == 1) free(room);
}

void room_release(Room *room) {
    if (!room || atomic_fetch_sub(&room->users, 1) > 1) return;
    if (room->gpu) {
        gpu_free(room->gpu, room->block, room->stream);
        gpu_release(room->gpu);
    } else {
        memory_free(room->block);
    }
    disown(room);
}

int64_t room_capacity(const Room *room) { return room->capacity; }

void tie_close(Tie *tie) {
    for (Room *room = tie->rooms, *next; room; room = next) {
        next = room->next;
        disown(room);
    }
}

static bool retain_if_used(Room *room) {
    int users = room->users;
    while (users && !atomic_compare_exchange_weak(&room->users, &users, users + 1)) continue;
    return users;
}

// Finds and retains the room that starts at `data`, or lists `fresh`. Unused rooms are dropped on the way.
static Room *visit_rooms(Tie *tie, const char *data, Room *fresh) {
    if (atomic_exchange(&tie->in_use, true)) return NULL;
    Room *found = NULL;
    for (Room **link = &tie->rooms, *room; (room = *link);) {
        if (room->block.data == data && retain_if_used(room)) found = room;
        if (room == found || room->users) {
            link = &room->next;
        } else {
            *link = room->next;
            disown(room);
        }
    }
    if (fresh) {
        fresh->owners++;
        fresh->next = tie->rooms;
        tie->rooms = fresh;
    }
    tie->in_use = false;
    return found;
}

static void view_room(Room *room, DLTensor *output) {
    tensor_set_dense_strides(
        &(DLTensor){.ndim = output->ndim, .shape = room->shape, .strides = output->strides});
    output->data = room->block.data;
}

static bool is_same_view(const Tie *tie, const Room *room, const DLTensor *input, const DLTensor *view) {
    int64_t dense = 1;
    for (int axis = input->ndim - 1; axis >= 0; dense *= input->shape[axis--]) {
        int64_t stride = input->strides ? input->strides[axis] : dense;
        if (axis != tie->axis && input->shape[axis] != room->shape[axis]) return false;
        if (input->shape[axis] > 1 && stride != view->strides[axis]) return false;
    }
    return true;
}

bool extend_in_place(Tie *tie, const DLTensor *input, DLTensor *output, Device *device,
                     Extension *extension) {
    int64_t from = input->shape[tie->axis], to = output->shape[tie->axis];
    Room *room = tensor_bytes(input) ? visit_rooms(tie, tensor_data(input), NULL) : NULL;
    if (!room) return false;
    view_room(room, output);
    if (to > room->capacity || !is_same_view(tie, room, input, output) ||
        !atomic_compare_exchange_strong(&room->written, &(int64_t){from}, to)) {
        room_release(room);
        return false;
    }
    if (device) room->stream = device->stream;
    *extension = (Extension){room, from, to};
    return true;
}

bool extend_in_new_room(Tie *tie, const DLTensor *input, DLTensor *output, Device *device,
                        Extension *extension) {
    int64_t from = input->shape[tie->axis], to = output->shape[tie->axis];
    Room *room = calloc(1, sizeof *room + (size_t)output->ndim * sizeof *room->shape);
    if (!room) return false;
    memcpy(room->shape, output->shape, (size_t)output->ndim * sizeof *room->shape);
    room->capacity = room->shape[tie->axis] = to + to / 2 + LEAST_SPARE;
    int64_t bytes =
        tensor_bytes(&(DLTensor){.ndim = output->ndim, .dtype = output->dtype, .shape = room->shape});
    if (bytes >= 0)
        room->block =
            device ? device_allocate(device, ON_DEVICE, (size_t)bytes) : memory_allocate((size_t)bytes);
    if (!room->block.data) {
        free(room);
        return false;
    }
    if (device) room->gpu = gpu_retain(device->gpu), room->stream = device->stream;
    room->users = room->owners = 1;
    room->written = to;
    visit_rooms(tie, NULL, room);
    view_room(room, output);
    *extension = (Extension){room, from, to};
    return true;
}

void extension_undo(Extension *extension) {
    if (extension->room)
        atomic_compare_exchange_strong(&extension->room->written, &extension->to, extension->from);
    room_release(extension->room);
    *extension = (Extension){0};
}
