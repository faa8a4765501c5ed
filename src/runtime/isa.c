#include "runtime/isa.h"

#if defined(__x86_64__)
#include <cpuid.h>

enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xe6 }; // bits of XCR0

typedef struct {
    unsigned eax, ebx, ecx, edx;
} Leaf;

static Leaf cpuid_leaf(unsigned number) {
    Leaf leaf = {0};
    __get_cpuid_count(number, 0, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
    return leaf;
}

// Which registers the operating system keeps across a switch of threads.
static unsigned saved_registers(void) {
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

static bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

// The levels are those of the x86-64 psABI.
Isa isa_of_host(void) {
    Leaf basic = cpuid_leaf(1), structured = cpuid_leaf(7), extended = cpuid_leaf(0x80000001);
    bool v2 =
        has_all(basic.ecx, bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT | bit_CMPXCHG16B) &&
        has_all(extended.ecx, bit_LAHF_LM);
    bool v3 = v2 && has_all(basic.ecx, bit_AVX | bit_FMA | bit_F16C | bit_MOVBE | bit_OSXSAVE) &&
              has_all(structured.ebx, bit_AVX2 | bit_BMI | bit_BMI2) && has_all(extended.ecx, bit_LZCNT) &&
              has_all(saved_registers(), SAVES_YMM);
    bool v4 =
        v3 && has_all(saved_registers(), SAVES_ZMM) &&
        has_all(structured.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL);
    return v4 ? ISA_X86_64_V4 : v3 ? ISA_X86_64_V3 : ISA_X86_64;
}
#elif defined(__aarch64__)
Isa isa_of_host(void) { return ISA_AARCH64; }
#else
#error "Pliant runs on x86-64 and AArch64"
#endif

bool isa_runs(Isa host, Isa code) {
    return code == host || (ISA_X86_64 <= code && code < host && host <= ISA_X86_64_V4);
}

const char *isa_name(Isa isa) {
    switch (isa) {
    case ISA_X86_64: return "x86-64";
    case ISA_X86_64_V3: return "x86-64-v3";
    case ISA_X86_64_V4: return "x86-64-v4";
    case ISA_AARCH64: return "aarch64";
    }
    return "an unknown CPU";
}
