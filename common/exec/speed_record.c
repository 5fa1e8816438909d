#include "common/exec/speed_record.h"

#include <math.h>

static const int64_t RECORD_STANDS_US = 5LL * 60 * 1000 * 1000;
static const double UNDISTURBED_SHARE = 0.9;

device_speed speed_record_judge(speed_record *record, const probe_findings *found, int64_t now_us)
{
    if (found->processor_share < UNDISTURBED_SHARE * found->allowed_share)
        return (device_speed){.flops_per_second = found->flops_per_second,
                              .bytes_per_second = found->bytes_per_second * found->processor_share,
                              .lacked_cores = true};
    if (now_us >= record->until_us)
        record->best = (device_speed){0};

    device_speed *best = &record->best;
    if (found->flops_per_second >= best->flops_per_second)
        record->until_us = now_us + RECORD_STANDS_US;
    best->flops_per_second = fmax(best->flops_per_second, found->flops_per_second);
    best->bytes_per_second =
        fmax(best->bytes_per_second, found->bytes_per_second * found->allowed_share);
    return *best;
}
