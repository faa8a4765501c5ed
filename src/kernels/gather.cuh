// The runtime's own kernels, which all device code carries. abi.h describes them.
#pragma once

#include "ptx.cuh"

struct GatherAxes {
    struct {
        i64 size, stride;
    } at[GATHER_AXES];
};

template <int BYTES> struct alignas(BYTES) Unit { char bytes[BYTES]; };

INLINE void copy_unit(char *to, const char *from, i64 unit) {
    switch (unit) {
    case 16: *(Unit<16> *)to = *(const Unit<16> *)from; break;
    case 8: *(Unit<8> *)to = *(const Unit<8> *)from; break;
    case 4: *(Unit<4> *)to = *(const Unit<4> *)from; break;
    case 2: *(Unit<2> *)to = *(const Unit<2> *)from; break;
    default: *to = *from;
    }
}

INLINE i64 place_in_grid() { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }
INLINE i64 grid_threads() { return (i64)gridDim.x * blockDim.x; }

extern "C" __global__ void pliant_gather(char *to, const char *from, i64 unit, i64 count, i64 rank,
                                         GatherAxes axes) {
    await_earlier_kernels();
    for (i64 at = place_in_grid(); at < count; at += grid_threads()) {
        const char *source = from;
        i64 rest = at, axis = 0;
        for (; axis < rank - 1; rest /= axes.at[axis++].size)
            source += rest % axes.at[axis].size * axes.at[axis].stride;
        copy_unit(to + at * unit, source + rest * axes.at[axis].stride, unit);
    }
}

extern "C" __global__ void pliant_spread(char *to, const char *from, i64 unit, i64 count, i64 length,
                                         i64 pitch) {
    await_earlier_kernels();
    for (i64 at = place_in_grid(); at < count; at += grid_threads())
        copy_unit(to + (at / length * pitch + at % length) * unit, from + at * unit, unit);
}
