/* Monotonic time, comparable within one host only. */
#pragma once

#include <stdint.h>

int64_t clock_now_us(void);
int64_t clock_now_ns(void);

/* The time for which all of this process's threads have run. */
int64_t clock_processor_ns(void);

/* The time for which the calling thread has run. */
int64_t clock_thread_ns(void);
