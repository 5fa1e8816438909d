/* How workers are found, measured and taken in. */
#include <criterion/criterion.h>
#include <math.h>

#include "tests/cluster/scenario.h"

TestSuite(simulated_arrivals, .fini = scenario_finish, .timeout = 60);

Test(simulated_arrivals, an_address_that_refuses_is_not_waited_for)
{
    scenario_prepare(3);
    sim_kill(worker_at(1));
    cluster_machine *m = scenario_deploy();
    cr_assert(now_ms() < 200 && m->progress.workers == 2);
    expect_text(m->members.items[1].cause.chars, "nothing listens");
}

Test(simulated_arrivals, a_silent_address_costs_two_seconds_and_is_taken_in_later)
{
    scenario_prepare(2);
    worker_at(1)->frozen = true;
    cluster_machine *m = scenario_deploy();
    cr_assert(now_ms() >= 2000 && now_ms() < 2200 && m->progress.workers == 1);
    sim_thaw(worker_at(1));
    sim_run(world, SIM_SECOND);
    cr_assert_eq(m->progress.workers_ready, 2);
}

Test(simulated_arrivals, with_nobody_there_the_error_says_why_for_each)
{
    scenario_prepare(2);
    world->terms.wait_us = 5 * SIM_SECOND;
    sim_kill(worker_at(0));
    worker_at(1)->frozen = true;
    cluster_machine *m = scenario_deploy();
    cr_assert(now_ms() == 5000 && m->failure.code == ERR_CLUSTER);
    expect_text(m->failure.text, "w0:7400: nothing listens");
    expect_text(m->failure.text, "w1:7400: it does not answer");
}

Test(simulated_arrivals, a_model_that_cannot_fit_is_refused_without_waiting)
{
    scenario_prepare(2);
    world->terms.fewest_stages = 3;
    cluster_machine *m = scenario_deploy();
    cr_assert(now_ms() < 200 && m->progress.weight_bytes_sent == 0);
    expect_text(m->failure.text, "needs the memory of 3 workers");
}

Test(simulated_arrivals, no_first_plan_has_fewer_than_the_minimum)
{
    scenario_prepare(3);
    world->terms.min_workers = 3;
    sim_kill(worker_at(2));
    cluster_machine *m = sim_start_coordinator(sim_coordinator(world));
    sim_run(world, 10 * SIM_SECOND);
    cr_assert_eq(world->plans_made, 0);
    sim_start_worker(worker_at(2));
    sim_run(world, SIM_SECOND);
    cr_assert(world->plans_made == 1 && m->progress.workers_ready == 3);

    sim_kill(worker_at(2));
    sim_add_requests(world, 5, REQUEST_PLAIN);
    expect_all_complete();
}

Test(simulated_arrivals, one_worker_under_two_addresses_counts_once)
{
    scenario_prepare(2);
    vec_push(&world->terms.listed, SIM_ALIAS);
    cluster_machine *m = scenario_deploy();
    cluster_snapshot seen;
    cluster_machine_look(m, &seen);
    cr_assert(now_ms() < 200 && seen.workers.count == 2 && seen.deployment.workers == 2);
    snapshot_release(&seen);
}

Test(simulated_arrivals, several_come_in_one_plan_and_nothing_is_replayed)
{
    scenario_prepare(6);
    world->terms.listed.count = 2;
    cluster_machine *m = scenario_deploy();
    sim_add_requests(world, 200, REQUEST_PLAIN);
    for (int i = 2; i < 6; i++)
        sim_kill(worker_at(i));
    world->terms.listed.count = 6;
    sim_relist(world, true);
    for (int i = 2; i < 6; i++) {
        sim_run(world, 200 * SIM_MS);
        sim_start_worker(worker_at(i));
    }
    expect_all_complete();
    cr_assert(world->plans_made == 2 && m->progress.workers_ready == 6);
    cr_assert_eq(m->traffic.replayed, 0);
}

Test(simulated_arrivals, replicas_go_on_while_a_newcomer_loads)
{
    scenario_prepare(2);
    world->terms.stages = 1;
    world->terms.listed.count = 1;
    worker_at(1)->load_us = 60 * SIM_SECOND;
    cluster_machine *m = scenario_deploy();
    world->terms.listed.count = 2;
    sim_relist(world, false);
    sim_add_requests(world, 100, REQUEST_PLAIN);
    expect_all_complete();
    cr_assert(m->epoch == 2 && now_ms() < 10000);
    sim_run(world, 60 * SIM_SECOND);
    cr_assert(m->progress.workers_ready == 2 && m->recovery_count == 0);
}

Test(simulated_arrivals, a_worker_that_dns_forgets_stays_until_it_is_down)
{
    cluster_machine *m = scenario_busy_pipeline(3);
    world->terms.listed.count = 2;
    sim_relist(world, false);
    expect_all_complete();
    cr_assert_eq(m->progress.workers_ready, 3);
    sim_kill(worker_at(2));
    sim_run(world, SIM_SECOND);
    cr_assert_eq(m->members.items[2].state, MEMBER_VACANT);
}

static bool all_three_serve(simulation *s)
{
    return sim_is_deployed(s) && sim_coordinator(s)->coordinator->progress.workers_ready == 3;
}

Test(simulated_arrivals, a_flapping_worker_is_held_off_for_longer_each_time)
{
    scenario_busy_pipeline(3);
    for (int round = 0; round < 6; round++) {
        sim_kill(worker_at(1));
        sim_run(world, 100 * SIM_MS);
        sim_start_worker(worker_at(1));
        int64_t back_ms = now_ms();
        cr_assert(sim_run_until(world, all_three_serve, 600 * SIM_SECOND));
        int64_t held_ms = round == 0 ? 0 : 500 << round;
        cr_assert(now_ms() - back_ms >= held_ms && now_ms() - back_ms < held_ms + 500);
    }
    expect_all_complete();
}

/* ---- Measuring ---- */

Test(simulated_arrivals, devices_and_links_are_measured_within_a_second)
{
    static const double links[] = {125e6, 125e6, 125e6, 1.25e6};
    scenario_prepare(4);
    world->terms.probing = PROBE_IF_SEVERAL;
    world->jitter_us = 10;
    for (int i = 0; i < 4; i++)
        worker_at(i)->link_bytes_per_second = (int64_t)links[i];
    worker_at(2)->run_us *= 2;
    cluster_machine *m = scenario_deploy();
    cr_assert_lt(now_ms(), 1000);

    for (int i = 0; i < 4; i++) {
        plan_worker measured = cluster_machine_figures(m, i);
        cr_assert_float_eq(measured.gflops, i == 2 ? 100 : 200, 1);
        cr_assert(measured.memory_bytes_per_second == 1e10 && measured.fallback_gflops == 3);
        cr_assert_lt(fabs(measured.link_bytes_per_second / links[i] - 1), 0.1, "worker %d", i);
        cr_assert_float_eq(measured.link_latency_seconds, 200e-6, 20e-6);
        cr_assert_float_eq(measured.coordinator_latency_seconds, 200e-6, 20e-6);
    }
}

/* The last two have fast links, or the last of two. */
static void expect_a_fast_coordinator_among(int workers)
{
    scenario_prepare(workers);
    world->terms.probing = PROBE_IF_SEVERAL;
    world->terms.stages = 1;
    for (int i = 0; i == 0 || i < workers - 2; i++)
        worker_at(i)->link_bytes_per_second = 1000000;
    cluster_machine *m = scenario_deploy();
    cr_assert_gt(m->survey.own_bytes_per_second, 1e9, "%d workers", workers);
    cr_assert_gt(cluster_machine_figures(m, workers - 1).link_bytes_per_second, 1e9);
}

Test(simulated_arrivals, slow_workers_at_the_top_of_the_list_do_not_make_the_coordinator_seem_slow)
{
    expect_a_fast_coordinator_among(2);
    expect_a_fast_coordinator_among(5);
}

Test(simulated_arrivals, a_passing_disturbance_is_not_taken_for_a_slow_device)
{
    scenario_prepare(2);
    world->terms.probing = PROBE_IF_SEVERAL;
    worker_at(1)->run_us *= 2;
    cluster_machine *m = sim_start_coordinator(sim_coordinator(world));
    sim_run(world, 300 * SIM_MS);
    worker_at(1)->run_us /= 2;
    cr_assert(sim_run_until(world, sim_is_deployed, SIM_SECOND));
    cr_assert_float_eq(cluster_machine_figures(m, 1).gflops, 200, 1);
}

static void restart_as(int worker, worker_identity identity)
{
    sim_end_process(worker_at(worker));
    worker_at(worker)->identity = identity;
    sim_start_worker(worker_at(worker));
}

Test(simulated_arrivals, a_processor_does_not_seem_disturbed_for_being_slower_than_a_card)
{
    scenario_prepare(2);
    world->terms.probing = PROBE_IF_SEVERAL;
    worker_at(1)->run_us /= 10;
    restart_as(
        1, (worker_identity){.threads = 1, .abilities = {.lowest_opset = 11, .highest_opset = 20}});
    cluster_machine *m = sim_start_coordinator(sim_coordinator(world));
    sim_run(world, 300 * SIM_MS);
    cr_assert_neq(m->survey.step, SURVEY_DEVICES_AGAIN);
    cr_assert_float_eq(cluster_machine_figures(m, 1).gflops, 2000, 1);
}

static void share_cores(int worker, int64_t scheduling_class, int gflops)
{
    worker_at(worker)->scheduling_class = scheduling_class;
    worker_at(worker)->run_us = 1000 * 1000 / gflops;
}

static void expect_gflops(const cluster_machine *m, const double *expected, int count)
{
    for (int i = 0; i < count; i++)
        cr_assert_float_eq(cluster_machine_figures(m, i).gflops, expected[i], 1, "worker %d has %g",
                           i, cluster_machine_figures(m, i).gflops);
}

Test(simulated_arrivals, workers_on_the_same_cores_get_the_mean_of_their_figures)
{
    scenario_prepare(6);
    world->terms.probing = PROBE_IF_SEVERAL;
    share_cores(0, 7, 200);
    share_cores(1, 8, 20);
    share_cores(2, 7, 50);
    share_cores(3, 7, 50);
    share_cores(4, 0, 10);
    share_cores(5, 0, 40);
    cluster_machine *m = scenario_deploy();
    expect_gflops(m, (const double[]){100, 20, 100, 100, 10, 40}, 6);
    cr_assert_float_eq(cluster_machine_figures(m, 0).memory_bytes_per_second, 1e10, 10);
}

static cluster_machine *deploy_with_second_probe_at(int first_gflops, int second_gflops)
{
    cluster_machine *m = sim_start_coordinator(sim_coordinator(world));
    sim_run(world, 300 * SIM_MS);
    cr_assert_eq(m->survey.step, SURVEY_DEVICES_AGAIN);
    share_cores(0, 7, first_gflops);
    share_cores(1, 7, second_gflops);
    cr_assert(sim_run_until(world, sim_is_deployed, SIM_SECOND));
    return m;
}

Test(simulated_arrivals, luck_that_changes_hands_between_probes_counts_once)
{
    scenario_prepare(2);
    world->terms.probing = PROBE_IF_SEVERAL;
    share_cores(0, 7, 200);
    share_cores(1, 7, 50);
    expect_gflops(deploy_with_second_probe_at(50, 200), (const double[]){125, 125}, 2);
}

Test(simulated_arrivals, workers_that_were_woken_on_one_core_are_probed_again)
{
    scenario_prepare(2);
    world->terms.probing = PROBE_IF_SEVERAL;
    for (int i = 0; i < 2; i++) {
        share_cores(i, 7, 100);
        worker_at(i)->lacks_cores = true;
    }
    expect_gflops(deploy_with_second_probe_at(200, 200), (const double[]){200, 200}, 2);
}

Test(simulated_arrivals, a_later_worker_on_the_same_cores_is_level_with_the_others)
{
    scenario_prepare(4);
    world->terms.probing = PROBE_IF_SEVERAL;
    world->terms.listed.count = 2;
    share_cores(0, 7, 100);
    share_cores(1, 7, 100);
    share_cores(2, 7, 200);
    share_cores(3, 7, 40);
    cluster_machine *m = scenario_deploy();
    while (world->terms.listed.count < 4) {
        world->terms.listed.count++;
        sim_relist(world, false);
        sim_run(world, 2 * SIM_SECOND);
    }
    expect_gflops(m, (const double[]){100, 100, 100, 100}, 4);
}

Test(simulated_arrivals, other_threads_or_kernels_on_the_same_cores_keep_their_own_figures)
{
    scenario_prepare(3);
    world->terms.probing = PROBE_IF_SEVERAL;
    for (int i = 0; i < 3; i++)
        share_cores(i, 7, 50 << i);
    restart_as(1, (worker_identity){.threads = 2});
    restart_as(2, (worker_identity){.threads = 1, .variant = "wider"});
    expect_gflops(scenario_deploy(), (const double[]){50, 100, 200}, 3);
}

static int64_t packets_to_deploy_on(int workers)
{
    scenario_prepare(workers);
    world->terms.probing = PROBE_IF_SEVERAL;
    world->terms.stages = 1;
    scenario_deploy();
    cr_assert_lt(now_ms(), 1000);
    return world->packets;
}

Test(simulated_arrivals, measuring_grows_with_the_cluster_and_not_its_square)
{
    cr_assert_lt(packets_to_deploy_on(256), 9 * packets_to_deploy_on(32));
}

Test(simulated_arrivals, a_single_worker_is_measured_only_when_a_second_comes)
{
    scenario_prepare(2);
    world->terms.probing = PROBE_IF_SEVERAL;
    world->terms.listed.count = 1;
    cluster_machine *m = scenario_deploy();
    cr_assert(now_ms() < 150 && cluster_machine_figures(m, 0).gflops == 0);
    world->terms.listed.count = 2;
    sim_relist(world, false);
    sim_run(world, SIM_SECOND);
    cr_assert(cluster_machine_figures(m, 0).gflops > 0 && m->progress.workers_ready == 2);
}

Test(simulated_arrivals, workers_say_which_weights_they_hold)
{
    scenario_prepare(2);
    worker_at(1)->cached = 1 << 3;
    cluster_machine *m = sim_start_coordinator(sim_coordinator(world));
    while (m->open_chore != CHORE_PLAN)
        sim_run(world, 100);
    const bool *held = m->members.items[1].process.holdings.data;
    cr_assert(held[3] && !held[8]);

    sim_run(world, SIM_SECOND);
    held = m->members.items[1].process.holdings.data;
    cr_assert(held[3] && held[8]);
}
