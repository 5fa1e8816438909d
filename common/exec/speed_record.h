/* The best speed that a processor has shown lately. In a virtual machine, another tenant on the
 * same physical core can take two fifths of the speed for some seconds, and a plan that was made
 * then would stay unbalanced for good. Not thread-safe. */
#pragma once

#include "common/exec/device.h"

/* All zeros is an empty one. */
typedef struct {
    device_speed best;
    int64_t until_us;
} speed_record;

/* Notes a measurement, and returns the speed to report. `processor_share` is the part of the wall
 * clock's time for which its threads ran. If other programs took some, the record is no guide, and
 * the result says that it lacked cores. */
device_speed speed_record_judge(speed_record *record, device_speed measured, double processor_share,
                                int64_t now_us);
