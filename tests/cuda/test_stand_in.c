// The stand-in must catch the mistakes that it is there for, and get CUDA's warp functions right.
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>
#undef fail

#include "runtime/cuda/driver.h"
#include "target/cuda/nvrtc.h"

enum { THREADS = 64 };

static const char SOURCE[] =
    "#define KERNEL(name) extern \"C\" __global__ void __launch_bounds__(64) name(int *y)\n"
    "#define T int(threadIdx.x)\n"
    "KERNEL(reversed) { __shared__ int s[64]; s[T] = T; __syncthreads(); y[T] = s[63 - T]; }\n"
    "KERNEL(racing) { __shared__ int s[64]; s[T] = T; y[T] = s[63 - T]; }\n"
    "KERNEL(swapped) { y[T] = __shfl_xor_sync(~0U, T, 3); }\n"
    "KERNEL(shifted) { y[T] = __shfl_up_sync(~0U, T, 2) + __shfl_sync(~0U, T, 1); }\n"
    "KERNEL(voted) { y[T] = __ballot_sync(~0U, T < 34); }\n"
    "KERNEL(matched) { y[T] = __match_any_sync(~0U, T / 4); }\n"
    "KERNEL(divergent) { if (T < 32) __syncthreads(); else __syncthreads(); }\n"
    "KERNEL(deserted) { if (T) __syncthreads(); }\n"
    "KERNEL(stuck) { if (T % 2) __syncwarp(); __syncthreads(); }\n"
    "KERNEL(overrun) { y[T + 1] = 0; }\n"
    "KERNEL(outside) { __shared__ int s[63]; s[T] = T; y[0] = s[y[0] & 1]; }\n"
    "KERNEL(misaligned) { *(float4 *)(y + 1) = float4{}; }\n";

static Driver driver;
static CUmodule module;
static void *on_device;
static int y[THREADS];

static void load_module(Job *job, void *unused) {
    (void)unused;
    Package package = {0};
    build_device_code(job, SOURCE, &package);
    assert_int_equal(driver.cuModuleLoadData(&module, package.device_code.items[0].code.data), CUDA_SUCCESS);
}

static int set_up(void **state) {
    (void)state;
    CUcontext context;
    assert_true(driver_load(&driver, &(pliant_error){0}));
    driver.cuDevicePrimaryCtxRetain(&context, 0);
    driver.cuCtxPushCurrent(context);
    Job job;
    job_start(&job);
    if (!job_attempt(&job, load_module, NULL)) assert_string_equal(job.failure, "");
    job_end(&job);
    return driver.cuMemAlloc(&on_device, sizeof y);
}

// Returns the error's text.
static const char *launch(const char *name, unsigned threads, void *memory) {
    CUfunction kernel;
    assert_int_equal(driver.cuModuleGetFunction(&kernel, module, name), CUDA_SUCCESS);
    CUresult result = driver.cuLaunchKernelEx(&(CUlaunchConfig){{1, 1, 1}, {threads, 1, 1}}, kernel,
                                              (void *[]){&memory, NULL}, NULL);
    if (!result) result = driver.cuMemcpyAsync(y, on_device, sizeof y, NULL);
    if (!result) result = driver.cuStreamSynchronize(NULL);
    const char *text;
    driver.cuGetErrorString(result, &text);
    return text;
}

static const int *results_of(const char *name) {
    assert_string_equal(launch(name, THREADS, on_device), "no error");
    return y;
}

static void threads_work_together(void **state) {
    (void)state;
    assert_int_equal(results_of("reversed")[3], 60);
    assert_int_equal(results_of("swapped")[33], 34);
    assert_int_equal(results_of("shifted")[33], 33 + 33);
    assert_int_equal(results_of("shifted")[40], 38 + 33);
    assert_int_equal(results_of("voted")[63], 3);
    assert_int_equal(results_of("matched")[37], 0xf0);
}

static void a_missing_barrier_shows_either_way(void **state) {
    (void)state;
    bool first_is_wrong = results_of("racing")[0] < 0;
    assert_true(y[first_is_wrong ? 0 : THREADS - 1] < 0);
    assert_true(results_of("racing")[first_is_wrong ? THREADS - 1 : 0] < 0);
}

#define assert_contains(text, part) assert_string_equal(strstr(text, part) ? part : text, part)

static void mistakes_are_errors(void **state) {
    (void)state;
    static const char *const CASES[][2] = {
        {"divergent", "not at the same barrier"},
        {"deserted", "not at the same barrier"},
        {"stuck", "lanes that never come"},
        {"overrun", "thread 63 of block 0 of overrun touched memory outside"},
        {"outside", "outside an array"},
        {"misaligned", "misaligned access"},
    };
    for (int k = 0; k < COUNT_OF(CASES); k++)
        assert_contains(launch(CASES[k][0], THREADS, on_device), CASES[k][1]);
    assert_contains(launch("reversed", THREADS, y), "not the device's");
    assert_contains(launch("reversed", THREADS + 1, on_device), "cannot have 1 blocks of 65 threads");
    assert_int_equal(results_of("reversed")[0], 63);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(threads_work_together),
                                       cmocka_unit_test(a_missing_barrier_shows_either_way),
                                       cmocka_unit_test(mistakes_are_errors)};
    return cmocka_run_group_tests(tests, set_up, NULL);
}
