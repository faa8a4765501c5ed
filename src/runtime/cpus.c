#include "runtime/cpus.h"

#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// The number in a file's first or second field; 0 if there is none, as where a quota is "max".
static long read_field(const char *folder, const char *name, bool second) {
    char path[PATH_MAX], line[64];
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path) return 0;
    FILE *file = fopen(path, "re");
    if (!file) return 0;
    const char *field = fgets(line, sizeof line, file);
    fclose(file);
    if (field && second) field = strchr(field, ' ');
    return field ? strtol(field, NULL, 10) : 0;
}

static long quota_of(const char *folder, bool unified) {
    long quota = read_field(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", false);
    if (quota <= 0) return INT_MAX;
    long period = read_field(folder, unified ? "cpu.max" : "cpu.cfs_period_us", unified);
    return period > 0 ? (quota - 1) / period + 1 : INT_MAX;
}

// Walking up also serves a container, which sees its own group at the mount and not under the group's path.
static long tightest_quota(const char *mount, char *group, bool unified) {
    long tightest = INT_MAX;
    for (char *end = strchr(group, 0); end; end = strrchr(group, '/')) {
        *end = 0;
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%s%s%s", mount, unified ? "" : "/cpu", group);
        long quota = quota_of(folder, unified);
        if (quota < tightest) tightest = quota;
    }
    return tightest;
}

static bool lists_cpu(char *controllers) {
    for (const char *name; (name = strsep(&controllers, ","));)
        if (strcmp(name, "cpu") == 0) return true;
    return false;
}

int cpus_in_quota(const char *membership, const char *mount) {
    FILE *file = fopen(membership, "re");
    if (!file) return INT_MAX;
    long tightest = INT_MAX;
    // Each line is "number:controllers:path". The unified hierarchy of version 2 lists no controllers.
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");
        if (!group) continue;
        bool unified = !*controllers;
        long quota = unified || lists_cpu(controllers) ? tightest_quota(mount, group, unified) : INT_MAX;
        if (quota < tightest) tightest = quota;
    }
    fclose(file);
    return (int)tightest;
}

int cpus_available(void) {
    cpu_set_t allowed;
    // The call fails on a machine with more CPUs than the set holds.
    int cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                   : (int)sysconf(_SC_NPROCESSORS_ONLN);
    int quota = cpus_in_quota("/proc/self/cgroup", "/sys/fs/cgroup");
    return cpus < quota ? cpus : quota;
}
