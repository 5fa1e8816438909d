#include "common/base/scheduling_class.h"

#include <sched.h>
#include <string.h>
#include <sys/resource.h>

#include "common/base/hash.h"
#include "common/base/host.h"

int64_t scheduling_class_find(const char *root)
{
    label boot = host_boot_id(root);
    cpu_set_t allowed[MAX_PROCESSORS / CPU_SETSIZE];
    if (!boot.chars[0] || sched_getaffinity(0, sizeof allowed, allowed) != 0)
        return 0;
    const double claims[] = {sched_getscheduler(0), getpriority(PRIO_PROCESS, 0),
                             host_cpu_quota(root), host_cpu_weight(root)};
    hasher *h = hasher_new();
    hasher_add(h, boot.chars, strlen(boot.chars));
    hasher_add(h, allowed, sizeof allowed);
    hasher_add(h, claims, sizeof claims);
    content_hash hash = hasher_finish(h);

    int64_t number;
    memcpy(&number, hash.bytes, sizeof number);
    return number & INT64_MAX;
}
