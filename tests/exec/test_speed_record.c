#include <criterion/criterion.h>

#include "common/exec/speed_record.h"

static speed_record record;

static double judge(double flops_per_second, double processor_share, int64_t second)
{
    probe_findings found = {.flops_per_second = flops_per_second,
                            .processor_share = processor_share,
                            .allowed_share = 1};
    return speed_record_judge(&record, &found, second * 1000 * 1000).flops_per_second;
}

Test(speed_record, a_slow_spell_is_overlooked_until_it_lasts)
{
    cr_assert_eq(judge(60, 1, 0), 60);
    cr_assert_eq(judge(100, 1, 10), 100);
    cr_assert_eq(judge(60, 1, 20), 100);
    cr_assert_eq(judge(60, 1, 309), 100);
    cr_assert_eq(judge(60, 1, 310), 60);
}

Test(speed_record, a_program_that_shares_the_core_counts_at_once)
{
    cr_assert_eq(judge(100, 1, 0), 100);
    cr_assert_eq(judge(50, 0.5, 1), 50);
    cr_assert_eq(judge(90, 1, 2), 100);
}

static device_speed judge_reading(double processor_share, double allowed_share)
{
    probe_findings found = {
        .bytes_per_second = 20, .processor_share = processor_share, .allowed_share = allowed_share};
    return speed_record_judge(&(speed_record){0}, &found, 0);
}

Test(speed_record, a_neighbour_takes_its_share_of_the_bandwidth)
{
    device_speed alone = judge_reading(0.95, 1);
    cr_assert(alone.bytes_per_second == 20 && !alone.lacked_cores);
    device_speed crowded = judge_reading(0.25, 1);
    cr_assert(crowded.bytes_per_second == 5 && crowded.lacked_cores);
}

Test(speed_record, a_quota_lowers_the_bandwidth_but_is_no_disturbance)
{
    device_speed throttled = judge_reading(0.75, 0.75);
    cr_assert(throttled.bytes_per_second == 15 && !throttled.lacked_cores);
    cr_assert_eq(judge_reading(1, 0.75).bytes_per_second, 15);
}
