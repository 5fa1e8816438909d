#include "common/exec/speed_record.h"

#include <math.h>

static const int64_t RECORD_STANDS_US = 5LL * 60 * 1000 * 1000;
static const double UNDISTURBED_SHARE = 0.9;

device_speed speed_record_judge(speed_record *record, device_speed measured, double processor_share,
                                int64_t now_us)
{
    measured.lacked_cores = processor_share < UNDISTURBED_SHARE;
    if (measured.lacked_cores)
        return measured;
    if (now_us >= record->until_us)
        record->best = (device_speed){0};

    device_speed *best = &record->best;
    if (measured.flops_per_second >= best->flops_per_second)
        record->until_us = now_us + RECORD_STANDS_US;
    best->flops_per_second = fmax(best->flops_per_second, measured.flops_per_second);
    best->bytes_per_second = fmax(best->bytes_per_second, measured.bytes_per_second);
    return *best;
}
