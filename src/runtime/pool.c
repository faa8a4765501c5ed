// A launch cuts its tasks into pieces and deals each thread a contiguous share of them. A thread works
// through its own share from the front, and then takes from the back of the others'. The launch is over when
// every piece is done, whoever did it, so it never waits for a thread that is asleep or has lost its CPU.
//
// A worker looks at the launch only while it holds a piece. That keeps the launch alive, and it lets a worker
// that is late for one launch simply join the next.
#include "runtime/pool.h"

#include <fenv.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/memory.h"

enum {
    MOST_PIECES = 16, // in one share
    POLLS_PER_LOOK_AT_CLOCK = 32,
    // A waiter spins through the gap between two steps, then lets other threads have its CPU while it stays
    // ready through the gap between two runs, and only then sleeps.
    SPIN_NANOSECONDS = 20000,
    AWAKE_NANOSECONDS = 1000000,
    SPARE_LINES = 2 * CACHE_LINE, // CPUs fetch lines in pairs
};

// A counter that one thread waits on.
typedef struct {
    atomic_uint rings;
    atomic_bool sleeping;
} Bell;

// The pieces of a share that nobody has taken, and how many threads may take them.
typedef struct {
    uint16_t front, back;
    uint32_t threads;
} Share;

// A thread's place in the pool. Seats are never freed. The first is for whichever thread launches.
typedef struct Seat {
    _Alignas(SPARE_LINES) _Atomic Share share;
    Bell bell;
    int number;
    _Atomic(struct Seat *) next;
} Seat;

typedef struct {
    PoolWork *work;
    void *argument;
    int64_t tasks;
    int pieces;
    femode_t float_mode;
} Launch;

static struct {
    Seat first;
    _Alignas(SPARE_LINES) Launch launch;
    _Alignas(SPARE_LINES) atomic_int unfinished; // pieces
    Bell finished;
    _Alignas(SPARE_LINES) atomic_bool busy;
    int workers; // the seats after the first that have a thread
    pthread_once_t once;
} pool = {.once = PTHREAD_ONCE_INIT};

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    __asm__ volatile("isb");
#endif
}

static void ring(Bell *bell) {
    atomic_fetch_add(&bell->rings, 1);
    if (bell->sleeping && atomic_exchange(&bell->sleeping, false))
        syscall(SYS_futex, &bell->rings, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

// Returns once the bell's count is no longer `heard`.
static void await_ring(Bell *bell, unsigned heard) {
    for (int64_t start = 0;;) {
        for (int poll = 0; poll < POLLS_PER_LOOK_AT_CLOCK; poll++) {
            if (bell->rings != heard) return;
            relax();
        }
        int64_t now = nanoseconds_now();
        if (!start) start = now;
        if (now - start > AWAKE_NANOSECONDS) {
            bell->sleeping = true;
            syscall(SYS_futex, &bell->rings, FUTEX_WAIT_PRIVATE, heard, NULL, NULL, 0);
            bell->sleeping = false;
        } else if (now - start > SPIN_NANOSECONDS) {
            sched_yield();
        }
    }
}

// Takes half of what is left of a share: its owner from the front, and any other thread from the back.
static bool take_pieces(Seat *from, const Seat *taker, int *begin, int *end) {
    Share share = atomic_load(&from->share), rest;
    do {
        if (share.front == share.back || taker->number >= (int)share.threads) return false;
        int count = (share.back - share.front + 1) / 2;
        *begin = from == taker ? share.front : share.back - count;
        *end = *begin + count;
        rest = share;
        if (from == taker)
            rest.front = (uint16_t)*end;
        else
            rest.back = (uint16_t)*begin;
    } while (!atomic_compare_exchange_weak(&from->share, &share, rest));
    return true;
}

// tasks * piece / pieces, without overflow.
static int64_t first_task(const Launch *launch, int piece) {
    return launch->tasks / launch->pieces * piece + launch->tasks % launch->pieces * piece / launch->pieces;
}

// Works until no share has a piece left. Returns whether this thread finished the launch.
static bool take_part(Seat *self) {
    const Launch *launch = &pool.launch;
    int done = 0;
    Seat *seat = self;
    do {
        for (int begin, end; take_pieces(seat, self, &begin, &end); done += end - begin) {
            if (!done && self->number) fesetmode(&launch->float_mode);
            launch->work(launch->argument, self->number, first_task(launch, begin), first_task(launch, end));
        }
        seat = seat->next;
        if (!seat) seat = &pool.first;
    } while (seat != self);
    return done && atomic_fetch_sub(&pool.unfinished, done) == done;
}

static void *serve(void *argument) {
    Seat *self = argument;
    pthread_setname_np(pthread_self(), "pliant");
    for (;;) {
        unsigned heard = self->bell.rings;
        if (take_part(self)) ring(&pool.finished);
        await_ring(&self->bell, heard);
    }
    return NULL;
}

// Only the forking thread lives on in a child, which starts new workers in the old seats when it needs them.
static void forget_workers(void) {
    for (Seat *seat = &pool.first; seat; seat = seat->next) {
        atomic_store(&seat->share, (Share){0});
        seat->bell.sleeping = false;
    }
    pool.workers = 0;
    pool.busy = false;
}

static void watch_forks(void) { pthread_atfork(NULL, NULL, forget_workers); }

static Seat *seat_after(Seat *seat) {
    if (seat->next) return seat->next;
    Seat *next = aligned_alloc(_Alignof(Seat), sizeof *next);
    if (!next) return NULL;
    *next = (Seat){.number = seat->number + 1};
    seat->next = next;
    return next;
}

// Starts as many of the wanted workers as the system allows.
static void start_workers(int wanted) {
    // They inherit a mask that leaves all signals to the program's own threads.
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    for (Seat *seat = &pool.first; pool.workers < wanted && (seat = seat_after(seat));) {
        if (seat->number <= pool.workers) continue;
        pthread_t thread;
        if (pthread_create(&thread, NULL, serve, seat) != 0) break;
        pthread_detach(thread);
        pool.workers++;
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

static bool acquire_pool(void) {
    pthread_once(&pool.once, watch_forks);
    return !pool.busy && !atomic_exchange(&pool.busy, true);
}

void pool_run(PoolWork *work, void *argument, int64_t tasks, int64_t grain, int threads) {
    threads = pool_useful_threads(threads, tasks, grain);
    if (threads == 1 || !acquire_pool()) {
        if (tasks > 0) work(argument, 0, 0, tasks);
        return;
    }
    if (pool.workers < threads - 1) start_workers(threads - 1);
    if (pool.workers < threads - 1) threads = pool.workers + 1;

    int64_t grains = tasks / threads / grain;
    int each = grains < 1 ? 1 : grains > MOST_PIECES ? MOST_PIECES : (int)grains;
    pool.launch = (Launch){work, argument, tasks, each * threads};
    fegetmode(&pool.launch.float_mode);
    atomic_store_explicit(&pool.unfinished, each * threads, memory_order_relaxed);
    unsigned heard = pool.finished.rings;

    Seat *seat = &pool.first;
    for (int thread = 0; thread < threads; thread++, seat = seat->next) {
        Share share = {(uint16_t)(thread * each), (uint16_t)((thread + 1) * each), (uint32_t)threads};
        atomic_store_explicit(&seat->share, share, memory_order_release);
        if (thread) ring(&seat->bell);
    }
    if (!take_part(&pool.first)) await_ring(&pool.finished, heard);
    atomic_store_explicit(&pool.busy, false, memory_order_release);
}
