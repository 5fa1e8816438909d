#include "common/base/host.h"

#include <math.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "common/base/arena.h"

/* Empty if the file cannot be read. */
static label read_first_line(const char *path)
{
    label line = {""};
    FILE *file = fopen(path, "re");
    if (file) {
        if (!fgets(line.chars, sizeof line.chars, file))
            line.chars[0] = '\0';
        (void)fclose(file);
    }
    return line;
}

/* The first two numbers in a file, with 0 for any that is not there. */
static void read_numbers(const char *path, double numbers[2])
{
    label line = read_first_line(path);
    char *rest;
    numbers[0] = strtod(line.chars, &rest);
    numbers[1] = strtod(rest, NULL);
}

/* No limit reads "max" in version 2 and -1 in version 1. */
static double group_quota(arena *memory, const char *folder, bool is_version_2)
{
    double quota[2];
    double period[2];
    if (is_version_2) {
        read_numbers(arena_printf(memory, "%s/cpu.max", folder), quota);
        period[0] = quota[1];
    } else {
        read_numbers(arena_printf(memory, "%s/cpu.cfs_quota_us", folder), quota);
        read_numbers(arena_printf(memory, "%s/cpu.cfs_period_us", folder), period);
    }
    return quota[0] > 0 && period[0] > 0 ? quota[0] / period[0] : INFINITY;
}

static double group_weight(arena *memory, const char *folder, bool is_version_2)
{
    double weight[2];
    const char *name = is_version_2 ? "cpu.weight" : "cpu.shares";
    read_numbers(arena_printf(memory, "%s/%s", folder, name), weight);
    return weight[0] > 0 ? weight[0] : 1;
}

/* The number after the first word of a line, in a file such as /proc/meminfo; or `otherwise`. */
static double read_named_number(const char *path, const char *name, double otherwise)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return otherwise;
    double found = otherwise;
    char line[256];
    while (fgets(line, sizeof line, file)) {
        size_t length = strcspn(line, ": ");
        if (length == strlen(name) && strncmp(line, name, length) == 0)
            found = strtod(line + length + 1, NULL);
    }
    (void)fclose(file);
    return found;
}

/* No limit reads "max" in version 2, and is a huge number in version 1. */
static double read_memory_limit(arena *memory, const char *folder, const char *name)
{
    double limit[2];
    read_numbers(arena_printf(memory, "%s/%s", folder, name), limit);
    return limit[0] > 0 ? limit[0] : INFINITY;
}

/* Cached files count as free, since the kernel drops them before it kills anything. */
static double group_free_memory(arena *memory, const char *folder, bool is_version_2)
{
    double limit = is_version_2 ? fmin(read_memory_limit(memory, folder, "memory.max"),
                                       read_memory_limit(memory, folder, "memory.high"))
                                : read_memory_limit(memory, folder, "memory.limit_in_bytes");
    double used[2];
    const char *usage = is_version_2 ? "memory.current" : "memory.usage_in_bytes";
    read_numbers(arena_printf(memory, "%s/%s", folder, usage), used);
    const char *stat = arena_printf(memory, "%s/memory.stat", folder);
    double files =
        read_named_number(stat, is_version_2 ? "active_file" : "total_active_file", 0) +
        read_named_number(stat, is_version_2 ? "inactive_file" : "total_inactive_file", 0);
    return fmax(limit - fmax(used[0] - files, 0), 0);
}

static double product(double a, double b)
{
    return a * b;
}

/* Something that cgroups ration. */
typedef struct {
    const char *controller;
    double (*allowed_in)(arena *memory, const char *folder, bool is_version_2);
    double (*combine)(double inner, double outer);
    double without_groups;
} resource;

static const resource CPU_QUOTA = {"cpu", group_quota, fmin, INFINITY};
static const resource CPU_WEIGHT = {"cpu", group_weight, product, 1};
static const resource FREE_MEMORY = {"memory", group_free_memory, fmin, INFINITY};

/* Walking up also serves a container, which may see its own group mounted as the top one. */
static double lineage_quota(const resource *r, const char *root, char *group, bool is_version_2)
{
    arena memory = {0};
    const char *mount =
        is_version_2 ? "/sys/fs/cgroup" : arena_printf(&memory, "/sys/fs/cgroup/%s", r->controller);
    double quota = r->without_groups;
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        *end = '\0';
        const char *folder = arena_printf(&memory, "%s%s%s", root, mount, group);
        quota = r->combine(quota, r->allowed_in(&memory, folder, is_version_2));
    }
    arena_release(&memory);
    return quota;
}

static bool lists(char *controllers, const char *wanted)
{
    while (controllers) {
        if (strcmp(strsep(&controllers, ","), wanted) == 0)
            return true;
    }
    return false;
}

/* A line reads "ID:CONTROLLERS:GROUP", and has no controllers in version 2. */
static double membership_quota(const resource *r, const char *root, char *line)
{
    line[strcspn(line, "\n")] = '\0';
    (void)strsep(&line, ":");
    char *controllers = strsep(&line, ":");
    if (!line)
        return r->without_groups;
    bool is_version_2 = *controllers == '\0';
    return is_version_2 || lists(controllers, r->controller)
               ? lineage_quota(r, root, line, is_version_2)
               : r->without_groups;
}

static double overall_quota(const resource *r, const char *root)
{
    text path = {0};
    text_append(&path, "%s/proc/self/cgroup", root);
    FILE *file = fopen(text_chars(&path), "re");
    text_release(&path);
    if (!file)
        return r->without_groups;

    double quota = r->without_groups;
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, file) > 0)
        quota = r->combine(quota, membership_quota(r, root, line));
    free(line);
    (void)fclose(file);
    return quota;
}

double host_cpu_quota(const char *root)
{
    return overall_quota(&CPU_QUOTA, root);
}

double host_cpu_weight(const char *root)
{
    return overall_quota(&CPU_WEIGHT, root);
}

int64_t host_free_memory(const char *root)
{
    text path = {0};
    text_append(&path, "%s/proc/meminfo", root);
    double available = 1024 * read_named_number(text_chars(&path), "MemAvailable", INFINITY);
    text_release(&path);
    double bytes = fmin(available, overall_quota(&FREE_MEMORY, root));
    return bytes < 0x1p62 ? (int64_t)bytes : INT64_MAX;
}

int64_t host_resident_memory(void)
{
    return 1024 * (int64_t)read_named_number("/proc/self/status", "VmRSS", 0);
}

int host_usable_threads(void)
{
    cpu_set_t allowed[MAX_PROCESSORS / CPU_SETSIZE];
    int processors = 1;
    if (sched_getaffinity(0, sizeof allowed, allowed) == 0)
        processors = CPU_COUNT_S(sizeof allowed, allowed);
    return (int)fmin(fmin(processors, MAX_THREADS), ceil(host_cpu_quota("")));
}

label host_boot_id(const char *root)
{
    text path = {0};
    text_append(&path, "%s/proc/sys/kernel/random/boot_id", root);
    label id = read_first_line(text_chars(&path));
    text_release(&path);
    return id;
}

void host_raise_file_limit(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &files);
    }
}
