/* Tells which threads one scheduler treats alike. */
#pragma once

#include <stdint.h>

/* A number that the calling thread has in common with those that run under the same kernel, on the
 * same cores, with the same priority and the same CPU limits of their cgroups. It is never
 * negative, and 0 if the kernel cannot be told from others. `root` is as in host.h. */
int64_t scheduling_class_find(const char *root);
