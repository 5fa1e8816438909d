#include <math.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/base/host.h"
#include "common/base/quantity.h"
#include "common/base/scheduling_class.h"
#include "tests/support/sandbox.h"

TestSuite(host, .timeout = 60, .init = sandbox_enter, .fini = sandbox_leave);
TestSuite(quantity, .timeout = 60);

/* Returns how many it had. */
static int keep_to_one_core(void)
{
    cpu_set_t cores;
    cr_assert_eq(sched_getaffinity(0, sizeof cores, &cores), 0);
    int before = CPU_COUNT(&cores);
    CPU_ZERO(&cores);
    CPU_SET(sched_getcpu(), &cores);
    cr_assert_eq(sched_setaffinity(0, sizeof cores, &cores), 0);
    return before;
}

Test(host, threads_follow_affinity)
{
    keep_to_one_core();
    cr_assert_eq(host_usable_threads(), 1);
}

Test(host, the_tightest_ancestor_sets_the_quota)
{
    cr_assert(isinf(host_cpu_quota(".")));
    put_file("proc/self/cgroup", "0::/pods/a:b/leaf\n");
    put_file("sys/fs/cgroup/pods/a:b/leaf/cpu.max", "max 100000\n");
    cr_assert(isinf(host_cpu_quota(".")));
    put_file("sys/fs/cgroup/pods/a:b/cpu.max", "400000 100000\n");
    put_file("sys/fs/cgroup/pods/cpu.max", "125000 50000\n");
    cr_assert_eq(host_cpu_quota("."), 2.5);
}

Test(host, a_version_1_container_sees_its_group_at_the_top)
{
    put_file("proc/self/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/docker/f00\n");
    put_file("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    put_file("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    cr_assert(isinf(host_cpu_quota(".")));
    put_file("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "300000\n");
    cr_assert_eq(host_cpu_quota("."), 3);
}

static void expect_another_class(int64_t *last)
{
    int64_t now = scheduling_class_find(".");
    cr_assert(now > 0 && now != *last);
    cr_assert_eq(scheduling_class_find("."), now);
    *last = now;
}

Test(host, the_scheduling_class_follows_whatever_decides_a_share_of_the_cores)
{
    int64_t last = scheduling_class_find(".");
    cr_assert_eq(last, 0);
    put_file("proc/sys/kernel/random/boot_id", "one\n");
    expect_another_class(&last);
    put_file("proc/sys/kernel/random/boot_id", "another\n");
    expect_another_class(&last);

    put_file("proc/self/cgroup", "0::/pods/a\n");
    put_file("sys/fs/cgroup/pods/a/cpu.max", "150000 100000\n");
    expect_another_class(&last);
    put_file("sys/fs/cgroup/pods/cpu.weight", "10\n");
    expect_another_class(&last);
    put_file("sys/fs/cgroup/pods/a/cpu.weight", "40\n");
    expect_another_class(&last);

    put_file("proc/self/cgroup", "0::/pods/twin\n");
    put_file("sys/fs/cgroup/pods/twin/cpu.max", "150000 100000\n");
    put_file("sys/fs/cgroup/pods/twin/cpu.weight", "40\n");
    cr_assert_eq(scheduling_class_find("."), last);

    /* At the lowest priority, or on one core, there is nothing left to give up. */
    int niceness = getpriority(PRIO_PROCESS, 0);
    if (nice(1) > niceness)
        expect_another_class(&last);
    if (keep_to_one_core() > 1)
        expect_another_class(&last);
}

Test(host, free_memory_is_the_least_that_the_machine_and_any_ancestor_allow)
{
    cr_assert_eq(host_free_memory("."), INT64_MAX);
    put_file("proc/meminfo", "MemTotal: 9000 kB\nMemFree: 10 kB\nMemAvailable:    8000 kB\n");
    put_file("proc/self/cgroup", "0::/pods/leaf\n");
    put_file("sys/fs/cgroup/pods/leaf/memory.max", "max\n");
    cr_assert_eq(host_free_memory("."), 8192000);

    put_file("sys/fs/cgroup/pods/memory.max", "5000\n");
    put_file("sys/fs/cgroup/pods/memory.current", "3000\n");
    put_file("sys/fs/cgroup/pods/memory.stat", "file 900\ninactive_file 500\nactive_file 200\n");
    cr_assert_eq(host_free_memory("."), 2700);
    put_file("sys/fs/cgroup/pods/leaf/memory.high", "2000\n");
    cr_assert_eq(host_free_memory("."), 2000);
}

Test(host, free_memory_in_a_version_1_container)
{
    put_file("proc/meminfo", "MemAvailable: 8000 kB\n");
    put_file("proc/self/cgroup", "4:memory:/docker/f00\n");
    put_file("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    cr_assert_eq(host_free_memory("."), 8192000);
    put_file("sys/fs/cgroup/memory/memory.limit_in_bytes", "5000\n");
    put_file("sys/fs/cgroup/memory/memory.usage_in_bytes", "3000\n");
    put_file("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 500\n");
    cr_assert_eq(host_free_memory("."), 2500);
}

Test(quantity, sizes)
{
    static const struct {
        const char *typed;
        int64_t bytes;
    } good[] = {
        {"0", 0},
        {"4096", 4096},
        {"12B", 12},
        {"512MiB", 512 << 20},
        {"1.5GiB", 3 << 29},
        {"1g", 1 << 30},
        {"1Gi", 1 << 30},
        {"2GB", 2000000000},
    };
    int64_t bytes;
    for (int i = 0; i < COUNT_OF(good); i++)
        cr_assert(parse_size(good[i].typed, &bytes) && bytes == good[i].bytes, "%s", good[i].typed);
    static const char *const bad[] = {"",     "-1",  "1.5", "GiB",   "1iB",
                                      "0x10", "inf", "1Q",  "1e19G", "1Gbit"};
    for (int i = 0; i < COUNT_OF(bad); i++)
        cr_assert_not(parse_size(bad[i], &bytes), "%s", bad[i]);
}

Test(quantity, rates_are_in_bits)
{
    double rate;
    cr_assert(parse_bit_rate("1Gbit", &rate) && rate == 125e6);
    cr_assert(parse_bit_rate("2.5gbit/s", &rate) && rate == 312.5e6);
    cr_assert(parse_bit_rate("100Mbps", &rate) && rate == 12.5e6);
    cr_assert_not(parse_bit_rate("100", &rate));
    cr_assert_not(parse_bit_rate("100MBps", &rate));
}
