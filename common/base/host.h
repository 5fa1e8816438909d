/* What this process may use of the machine. */
#pragma once

#include <stdint.h>

#include "common/base/text.h"

enum {
    MAX_THREADS = 1024,
    MAX_PROCESSORS = 8192, /* that Linux supports */
};

/* The processors in its affinity mask, or fewer if a cgroup's quota says so. At least 1. */
int host_usable_threads(void);

/* The tightest CPU quota of its cgroups (version 1 or 2) and their ancestors, in processors;
 * infinity if there is none. /proc and /sys are looked for under `root`, which is normally "". */
double host_cpu_quota(const char *root);

/* The product of the CPU weights of its cgroups and their ancestors; 1 if there are none. */
double host_cpu_weight(const char *root);

/* What the kernel picked at random when it started; empty if that cannot be read. */
label host_boot_id(const char *root);

/* The bytes that it could take on top of what it has: what the machine has available without
 * swapping, or less if a cgroup says so. INT64_MAX if neither can be read. */
int64_t host_free_memory(const char *root);

/* The bytes that it has resident now; 0 if that cannot be read. */
int64_t host_resident_memory(void);

/* Lifts the limit on open files as far as is allowed: the usual 1,024 is too few for the sockets of
 * a large cluster, or for a model with a file for each weight. */
void host_raise_file_limit(void);
