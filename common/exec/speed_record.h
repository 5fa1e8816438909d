/* What to believe of a processor's probe. In a virtual machine, another tenant on the same physical
 * core can take two fifths of the speed for some seconds, and a plan that was made then would stay
 * unbalanced for good. So the best speed that it has shown lately is kept. Not thread-safe. */
#pragma once

#include "common/exec/device.h"

/* All zeros is an empty one. */
typedef struct {
    device_speed best;
    int64_t until_us;
} speed_record;

typedef struct {
    double flops_per_second; /* by the wall clock */
    double bytes_per_second; /* while the threads run */
    double processor_share;  /* the part of the wall clock's time for which the threads ran */
    double allowed_share;    /* by a cgroup's quota; 1 at most */
} probe_findings;

/* Notes the findings, and returns the speed to report. If other programs took some of the
 * processor's time, the record is no guide, and the result says that it lacked cores. */
device_speed speed_record_judge(speed_record *record, const probe_findings *found, int64_t now_us);
