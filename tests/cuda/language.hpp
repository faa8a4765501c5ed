// What CUDA adds to C++, as far as Pliant's kernels use it.
#pragma once

#include <math.h>
#include <string.h>

#include "machine.h"

#define __CUDACC__ 1
#define __CUDA_ARCH__ 800
#define __device__
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))
// Only one block runs at a time. Nothing else of a module is in its .bss, which the driver poisons.
#define __shared__ static

#define STAND_IN_EXPORT extern "C" __attribute__((visibility("default")))
extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];
STAND_IN_EXPORT Machine stand_in_machine;
Machine stand_in_machine = {{}, {}, {}, {}, nullptr, nullptr, __bss_start, _end};

#define threadIdx (+stand_in_machine.thread)
#define blockIdx (+stand_in_machine.block)
#define blockDim (+stand_in_machine.threads)
#define gridDim (+stand_in_machine.blocks)
inline Extent operator+(Extent extent) { return extent; }

struct __align__(8) float2 {
    float x, y;
};
struct __align__(8) uint2 {
    unsigned x, y;
};
struct __align__(16) float4 {
    float x, y, z, w;
};

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }

// Threads only take turns at barriers and exchanges, so any plain update is atomic.
template <class T, class U> inline T atomicAdd(T *place, U value) {
    const T old = *place;
    *place = old + (T)value;
    return old;
}

template <class T, class U> inline T atomicMax(T *place, U value) {
    const T old = *place;
    if ((T)value > old) *place = (T)value;
    return old;
}

namespace stand_in {

inline void barrier(int site) {
    stand_in_machine.barrier(site);
    asm volatile("" ::: "memory");
}

template <class T> inline const Exchange *exchange(unsigned mask, T value) {
    Word word = 0;
    __builtin_memcpy(&word, &value, sizeof value);
    const Exchange *offered = stand_in_machine.exchange(mask, word);
    asm volatile("" ::: "memory");
    return offered;
}

inline int lane() { return threadIdx.x % 32; }

template <class T> inline T shuffle(unsigned mask, T value, int source) {
    static_assert(sizeof(T) == 4 || sizeof(T) == 8);
    __builtin_memcpy(&value, &exchange(mask, value)->values[source], sizeof value);
    return value;
}

template <class T> inline unsigned lanes_with(const Exchange *offered, T value) {
    unsigned lanes = 0;
    for (int lane = 0; lane < 32; lane++)
        lanes |= unsigned(!__builtin_memcmp(&offered->values[lane], &value, sizeof value)) << lane;
    return lanes & offered->lanes;
}

template <class T> inline T take(const char *&parameters) {
    static_assert(sizeof(T) % sizeof(Word) == 0, "parameters are words");
    T value;
    __builtin_memcpy(&value, parameters, sizeof value);
    parameters += sizeof value;
    return value;
}

template <class T> inline void visit_if_pointer(const T &, void (*)(const void *)) {}
template <class T> inline void visit_if_pointer(T *pointer, void (*visit)(const void *)) { visit(pointer); }

template <auto KERNEL> struct Entry;
template <class... Parameters, void (*KERNEL)(Parameters...)> struct Entry<KERNEL> {
    Entry(Parameters... values) { KERNEL(values...); }
    // Braces, unlike a call, take their items in order.
    static void run(const char *words) { Entry{take<Parameters>(words)...}; }
    static void visit_pointers(const char *words, void (*visit)(const void *)) {
        (visit_if_pointer(take<Parameters>(words), visit), ...);
    }
    static constexpr KernelEntry describe(const char *name, int most_threads = 1024, int = 0) {
        return {name, &stand_in_machine, most_threads, (sizeof(Parameters) + ... + 0), run, visit_pointers};
    }
};

} // namespace stand_in

#define __syncthreads() stand_in::barrier(__COUNTER__)
inline void __syncwarp(unsigned mask = ~0U) { stand_in::exchange(mask, 0); }

template <class T> inline auto __shfl_sync(unsigned mask, T value, int source, int width = 32) {
    return stand_in::shuffle(mask, +value, (stand_in::lane() & -width) + (source & (width - 1)));
}

template <class T> inline auto __shfl_xor_sync(unsigned mask, T value, int distance) {
    return stand_in::shuffle(mask, +value, (stand_in::lane() ^ distance) % 32);
}

template <class T> inline auto __shfl_up_sync(unsigned mask, T value, int distance) {
    const int lane = stand_in::lane();
    return stand_in::shuffle(mask, +value, lane >= distance ? lane - distance : lane);
}

inline unsigned __ballot_sync(unsigned mask, int vote) {
    return stand_in::lanes_with(stand_in::exchange(mask, int(vote != 0)), 1);
}

template <class T> inline unsigned __match_any_sync(unsigned mask, T value) {
    return stand_in::lanes_with(stand_in::exchange(mask, +value), +value);
}
