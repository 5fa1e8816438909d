#include <criterion/criterion.h>

#include "common/exec/speed_record.h"

static speed_record record;

static double judge(double flops_per_second, double processor_share, int64_t second)
{
    device_speed measured = {.flops_per_second = flops_per_second, .bytes_per_second = 1};
    return speed_record_judge(&record, measured, processor_share, second * 1000 * 1000)
        .flops_per_second;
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

Test(speed_record, a_probe_says_whether_it_lacked_its_cores)
{
    device_speed measured = {.flops_per_second = 1, .bytes_per_second = 1};
    cr_assert(speed_record_judge(&record, measured, 0.5, 0).lacked_cores);
    cr_assert_not(speed_record_judge(&record, measured, 0.95, 0).lacked_cores);
}
