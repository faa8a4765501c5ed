// The thread pool, and the default number of threads.
#include <dirent.h>
#include <fenv.h>
#include <ftw.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "runtime/cpus.h"
#include "runtime/pool.h"

enum { MOST_TASKS = 300, MOST_THREADS = 8, PATIENCE_SECONDS = 120 };

// Plain counters, so that ThreadSanitizer sees any two threads that touch one without order.
typedef struct {
    int by_task[MOST_TASKS], by_thread[MOST_THREADS];
} Tally;

static void count_tasks(void *argument, int thread, int64_t begin, int64_t end) {
    Tally *tally = argument;
    for (int64_t task = begin; task < end; task++) tally->by_task[task]++;
    tally->by_thread[thread]++;
    if (begin % 7 == 0) sched_yield();
}

// Returns null if a launch went wrong.
static void *launch_many(void *argument) {
    for (int round = 0; round < 1500; round++) {
        int tasks = round * 17 % MOST_TASKS, threads = 1 + round % MOST_THREADS, grain = 1 + round % 11 % 5;
        Tally tally = {0};
        pool_run(count_tasks, &tally, tasks, grain, threads);
        for (int task = 0; task < MOST_TASKS; task++)
            if (tally.by_task[task] != (task < tasks)) return NULL;
        for (int thread = pool_useful_threads(threads, tasks, grain); thread < MOST_THREADS; thread++)
            if (tally.by_thread[thread]) return NULL;
    }
    return argument;
}

static void does_each_task_once_for_several_callers(void **state) {
    pthread_t callers[3];
    assert_non_null(launch_many(state));
    for (int i = 0; i < 3; i++) pthread_create(&callers[i], NULL, launch_many, state);
    for (int i = 0; i < 3; i++) {
        void *result;
        pthread_join(callers[i], &result);
        assert_non_null(result);
    }
}

static void add_lengths(void *total, int thread, int64_t begin, int64_t end) {
    (void)thread;
    *(_Atomic int64_t *)total += end - begin;
}

static void splits_any_number_of_tasks(void **state) {
    (void)state;
    _Atomic int64_t total = 0;
    pool_run(add_lengths, (void *)&total, INT64_MAX, 1, 7);
    assert_int_equal(total, INT64_MAX);
}

// No task ends until all have begun, so each needs a thread of its own.
typedef struct {
    atomic_int arrived;
    int rounding[4];
} Meeting;

static void meet(void *argument, int thread, int64_t begin, int64_t end) {
    (void)thread, (void)end;
    Meeting *meeting = argument;
    volatile float tiny = 1e-20F;
    meeting->rounding[begin] = 1 + tiny > 1 ? FE_UPWARD : FE_TONEAREST;
    meeting->arrived++;
    while (meeting->arrived < 4) sched_yield();
}

static void workers_wake_and_use_the_callers_rounding(void **state) {
    (void)state;
    int modes[] = {FE_UPWARD, FE_TONEAREST};
    for (int round = 0; round < 10; round++) {
        Meeting meeting = {0};
        fesetround(modes[round % 2]);
        pool_run(meet, &meeting, 4, 1, 4);
        for (int task = 0; task < 4; task++) assert_int_equal(meeting.rounding[task], modes[round % 2]);
        usleep(3000); // they fall asleep, and have to be woken
    }
}

static void launch_inside(void *total, int thread, int64_t begin, int64_t end) {
    (void)thread;
    pool_run(add_lengths, total, 10 * (end - begin), 1, 4);
}

static void a_busy_pool_leaves_the_work_to_the_caller(void **state) {
    (void)state;
    _Atomic int64_t total = 0;
    pool_run(launch_inside, (void *)&total, 100, 1, 4);
    assert_int_equal(total, 1000);
}

static int workers_awake(void) {
    DIR *threads = opendir("/proc/self/task");
    int awake = 0;
    for (const struct dirent *entry; (entry = readdir(threads));) {
        char path[PATH_MAX], status[100];
        snprintf(path, sizeof path, "/proc/self/task/%s/stat", entry->d_name);
        FILE *file = entry->d_name[0] == '.' ? NULL : fopen(path, "r");
        if (!file) continue;
        awake += fgets(status, sizeof status, file) && strstr(status, "(pliant) R");
        fclose(file);
    }
    closedir(threads);
    return awake;
}

static void idle_workers_sleep(void **state) {
    (void)state;
    pool_run(meet, &(Meeting){0}, 4, 1, 4);
    while (workers_awake()) usleep(1000); // or else the alarm ends the test
}

static void *launch_until_told(void *going) {
    *(atomic_bool *)going = true;
    while (*(atomic_bool *)going) pool_run(count_tasks, &(Tally){0}, MOST_TASKS, 1, 4);
    return NULL;
}

static void a_child_forked_during_a_launch_gets_workers(void **state) {
    (void)state;
#ifdef PLIANT_SANITIZE_THREADS
    skip(); // ThreadSanitizer cannot start threads in the child of a process that has several
#endif
    pool_run(meet, &(Meeting){0}, 4, 1, 4);
    atomic_bool going = false;
    pthread_t other;
    pthread_create(&other, NULL, launch_until_told, (void *)&going);
    while (!going) sched_yield();
    for (int round = 0; round < 10; round++) {
        usleep(2000);
        pid_t child = fork();
        if (!child) {
            alarm(PATIENCE_SECONDS);
            pool_run(meet, &(Meeting){0}, 4, 1, 4);
            _exit(0);
        }
        int status = -1;
        waitpid(child, &status, 0);
        assert_int_equal(status, 0);
    }
    going = false;
    pthread_join(other, NULL);
}

static void the_default_follows_affinity(void **state) {
    (void)state;
    cpu_set_t all, one;
    sched_getaffinity(0, sizeof all, &all);
    assert_in_range(cpus_available(), 1, CPU_COUNT(&all));
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    assert_int_equal(cpus_available(), 1);
    sched_setaffinity(0, sizeof all, &all);
}

static void put(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    fputs(text, file);
    fclose(file);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void the_default_follows_control_groups(void **state) {
    (void)state;
    char folder[] = "/tmp/pliant-cgroup-XXXXXX";
    assert_int_equal(chdir(mkdtemp(folder)), 0);
    assert_int_equal(cpus_in_quota("groups", "."), INT_MAX);
    mkdir("pod", 0700);
    mkdir("pod/box", 0700);
    mkdir("cpu", 0700);

    put("groups", "0::/pod/box\n");
    put("pod/box/cpu.max", "max 100000\n");
    assert_int_equal(cpus_in_quota("groups", "."), INT_MAX);
    put("pod/cpu.max", "250000 100000\n");
    assert_int_equal(cpus_in_quota("groups", "."), 3);
    put("pod/box/cpu.max", "50000 100000\n");
    assert_int_equal(cpus_in_quota("groups", "."), 1);

    put("groups", "5:cpuset:/pod\n4:cpu,cpuacct:/docker/unseen\n");
    put("cpu/cpu.cfs_period_us", "100000\n");
    put("cpu/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(cpus_in_quota("groups", "."), INT_MAX);
    put("cpu/cpu.cfs_quota_us", "400000\n");
    assert_int_equal(cpus_in_quota("groups", "."), 4);
    assert_int_equal(chdir("/"), 0);
    nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

int main(void) {
    alarm(PATIENCE_SECONDS); // a fault in the pool is likely to be a hang
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(does_each_task_once_for_several_callers),
        cmocka_unit_test(splits_any_number_of_tasks),
        cmocka_unit_test(workers_wake_and_use_the_callers_rounding),
        cmocka_unit_test(a_busy_pool_leaves_the_work_to_the_caller),
        cmocka_unit_test(idle_workers_sleep),
        cmocka_unit_test(a_child_forked_during_a_launch_gets_workers),
        cmocka_unit_test(the_default_follows_affinity),
        cmocka_unit_test(the_default_follows_control_groups),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
