// Runs kernels. Blocks run one after another, and each thread of a block is a fiber.
//
// A warp runs as far as it can before the next one starts, and a lane before the next lane. The order is
// reversed from one block to the next, so whichever thread reads without a barrier is soon the first to run.
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "stand_in.h"

enum {
    WARP = 32,
    STACK_BYTES = (256 << 10) + 5 * 64, // not a power of two, or all stacks would share their cache lines
};

typedef void *Registers[5]; // for __builtin_setjmp, which costs a few nanoseconds

typedef struct {
    enum { READY, AT_BARRIER, AT_EXCHANGE, DONE } state;
    Registers start, paused;
    void **resume; // one of those
    int site;
    unsigned mask;
    Word offer;
    const Exchange *result;
} Fiber;

static Fiber fibers[MOST_THREADS], *current;
static Exchange exchanges[MOST_THREADS];
static Registers scheduler;
static const KernelLaunch *running;
static bool backwards;
static sigjmp_buf on_failure;
static const char *failure;

static void pause_fiber(void) { fiber_switch(current->resume = current->paused, scheduler); }

static void barrier(int site) {
    current->state = AT_BARRIER;
    current->site = site;
    pause_fiber();
}

static const Exchange *exchange(unsigned mask, Word value) {
    current->state = AT_EXCHANGE;
    current->mask = mask;
    current->offer = value;
    pause_fiber();
    return current->result;
}

__attribute__((noinline)) static void run_thread(void) {
    running->kernel->run(running->parameters);
    current->state = DONE;
}

// Each thread starts at the same point of this frame, however the fiber's last one ended.
static void begin_fiber(void) {
    if (__builtin_setjmp(current->start)) run_thread();
    fiber_jump(scheduler);
}

__attribute__((noinline)) static void create_fiber(char *stack) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    makecontext(&context, begin_fiber, 0);
    if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

static void create_fibers(void) {
    char *stacks = mmap(NULL, (size_t)MOST_THREADS * STACK_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (stacks == MAP_FAILED) abort();
    for (size_t i = 0; i < MOST_THREADS; i++) {
        current = &fibers[i];
        create_fiber(stacks + i * STACK_BYTES);
    }
}

_Noreturn static void fail_launch(const char *why) {
    failure = why;
    siglongjmp(on_failure, 1);
}

static void on_signal(int signal) {
    fail_launch(signal == SIGSEGV  ? "touched memory outside its buffers"
                : signal == SIGFPE ? "divided by zero"
                                   : "made a misaligned access, or indexed outside an array");
}

static unsigned in_order(unsigned at, unsigned count) { return backwards ? count - 1 - at : at; }

// Lets the lanes that `leader` named go on, if all of them that still run have come with the same mask.
static bool complete_exchange(Fiber *lanes, unsigned count, unsigned leader) {
    unsigned mask = lanes[leader].mask, present = 0;
    if (!(mask >> leader & 1)) fail_launch("left its own lane out of a mask");
    for (unsigned lane = 0; lane < count; lane++) {
        if (!(mask >> lane & 1) || lanes[lane].state == DONE) continue;
        if (lanes[lane].state != AT_EXCHANGE || lanes[lane].mask != mask) return false;
        present |= 1U << lane;
    }
    Exchange *result = &exchanges[lanes - fibers + leader];
    result->lanes = present;
    if (~present) poison(result->values, sizeof result->values);
    for (unsigned lane = 0; lane < count; lane++) {
        if (!(present >> lane & 1)) continue;
        result->values[lane] = lanes[lane].offer;
        lanes[lane].result = result;
        lanes[lane].state = READY;
    }
    return true;
}

static void run_warp(Fiber *lanes, unsigned count) {
    for (bool moved = true; moved;) {
        for (unsigned at = 0; at < count; at++) {
            current = &lanes[in_order(at, count)];
            running->kernel->machine->thread.x = (unsigned)(current - fibers);
            if (current->state == READY) fiber_switch(scheduler, current->resume);
        }
        moved = false;
        for (unsigned lane = 0; lane < count; lane++)
            if (lanes[lane].state == AT_EXCHANGE) moved |= complete_exchange(lanes, count, lane);
    }
}

static void run_block(unsigned threads) {
    for (Fiber *fiber = fibers; fiber < fibers + threads; fiber++) {
        fiber->state = READY;
        fiber->resume = fiber->start;
    }
    for (unsigned warps = (threads + WARP - 1) / WARP;;) {
        for (unsigned at = 0; at < warps; at++) {
            unsigned first = in_order(at, warps) * WARP;
            run_warp(fibers + first, threads - first < WARP ? threads - first : WARP);
        }
        for (Fiber *fiber = fibers; fiber < fibers + threads; fiber++) {
            running->kernel->machine->thread.x = (unsigned)(fiber - fibers);
            if (fiber->state == AT_EXCHANGE) fail_launch("waits for lanes that never come");
            if (fiber->state != fibers->state || (fiber->state == AT_BARRIER && fiber->site != fibers->site))
                fail_launch("is not at the same barrier as thread 0");
        }
        if (fibers->state == DONE) return;
        for (Fiber *fiber = fibers; fiber < fibers + threads; fiber++) fiber->state = READY;
    }
}

static void open_buffer(const void *pointer) {
    // Rows that a loop never wrote have no address, and touching that would fault.
    if (pointer && !memory_open(pointer))
        fail_launch("was given an address that is not the device's, or was freed");
}

static void run_grid(const KernelLaunch *launch) {
    Machine *machine = launch->kernel->machine;
    *machine = (Machine){{0},     {0},      {launch->threads},     {launch->blocks},
                         barrier, exchange, machine->shared_begin, machine->shared_end};
    launch->kernel->visit_pointers(launch->parameters, open_buffer);
    poison(machine->shared_begin, (size_t)(machine->shared_end - machine->shared_begin));
    for (unsigned block = launch->blocks; block--;) {
        machine->block.x = block;
        backwards = !backwards;
        run_block(launch->threads);
    }
}

CUresult launch_run(const KernelLaunch *launch) {
    static const int SIGNALS[] = {SIGSEGV, SIGILL, SIGTRAP, SIGFPE};
    enum { COUNT = sizeof SIGNALS / sizeof *SIGNALS };
    struct sigaction handler = {.sa_handler = on_signal}, earlier[COUNT];
    if (!current) create_fibers();
    running = launch;
    failure = NULL;
    for (int i = 0; i < COUNT; i++) sigaction(SIGNALS[i], &handler, &earlier[i]);
    if (!sigsetjmp(on_failure, true)) run_grid(launch);
    for (int i = 0; i < COUNT; i++) sigaction(SIGNALS[i], &earlier[i], NULL);
    memory_close();
    if (!failure) return CUDA_SUCCESS;
    const Machine *machine = launch->kernel->machine;
    return refuse(LAUNCH_FAILED, "thread %u of block %u of %s %s", machine->thread.x, machine->block.x,
                  launch->kernel->name, failure);
}

CUresult launch_prepare(KernelLaunch *launch, const CUDA_KERNEL_NODE_PARAMS *described) {
    const KernelEntry *kernel = (const KernelEntry *)described->function;
    const unsigned *grid = described->grid, *block = described->block;
    if (grid[1] * grid[2] * block[1] * block[2] != 1 || described->shared_bytes || described->extra)
        return refuse(INVALID_VALUE, "the stand-in does not know this kind of launch");
    if (!grid[0] || grid[0] > MOST_BLOCKS || !block[0] || block[0] > MOST_THREADS ||
        block[0] > (unsigned)kernel->most_threads)
        return refuse(INVALID_VALUE, "%s cannot have %u blocks of %u threads", kernel->name, grid[0],
                      block[0]);
    // Pliant gives the address of each word, and then null, which lets their number be checked.
    size_t bytes = 0;
    while (described->parameters[bytes / sizeof(Word)]) bytes += sizeof(Word);
    if (bytes != kernel->parameter_bytes || bytes > MOST_PARAMETER_BYTES)
        return refuse(INVALID_VALUE, "%s takes %lu bytes of parameters, not %zu", kernel->name,
                      kernel->parameter_bytes, bytes);
    launch->kernel = kernel;
    launch->blocks = grid[0];
    launch->threads = block[0];
    for (size_t at = 0; at < bytes; at += sizeof(Word))
        memcpy(launch->parameters + at, described->parameters[at / sizeof(Word)], sizeof(Word));
    return CUDA_SUCCESS;
}
