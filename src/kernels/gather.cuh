// The runtime's own kernel, which all device code carries. abi.h describes it.
#pragma once

struct GatherAxes {
    struct {
        long long size, stride;
    } at[GATHER_AXES];
};

template <int BYTES> struct alignas(BYTES) GatherUnit { char bytes[BYTES]; };

template <int BYTES> __device__ __forceinline__ void gather_unit(char *to, const char *from) {
    *(GatherUnit<BYTES> *)to = *(const GatherUnit<BYTES> *)from;
}

extern "C" __global__ void pliant_gather(char *to, const char *from, long long unit, long long count,
                                         long long rank, GatherAxes axes) {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;\ngriddepcontrol.launch_dependents;" ::: "memory");
#endif
    long long step = (long long)gridDim.x * blockDim.x;
    for (long long at = (long long)blockIdx.x * blockDim.x + threadIdx.x; at < count; at += step) {
        const char *source = from;
        long long rest = at, axis = 0;
        for (; axis < rank - 1; rest /= axes.at[axis++].size)
            source += rest % axes.at[axis].size * axes.at[axis].stride;
        source += rest * axes.at[axis].stride;
        switch (unit) {
        case 16: gather_unit<16>(to + at * 16, source); break;
        case 8: gather_unit<8>(to + at * 8, source); break;
        case 4: gather_unit<4>(to + at * 4, source); break;
        case 2: gather_unit<2>(to + at * 2, source); break;
        default: gather_unit<1>(to + at, source);
        }
    }
}
