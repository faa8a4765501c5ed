// How many threads are worth running.
#pragma once

// The CPUs that this thread's affinity and the process's control groups allow; at least 1.
int cpus_available(void);
// The tightest CPU quota, rounded up, on the groups in the file `membership` and on their ancestors, where
// `mount` is where control groups are mounted. INT_MAX if there is none.
int cpus_in_quota(const char *membership, const char *mount);
