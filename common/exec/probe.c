/* Times the kernel that models spend their time in, by the wall clock: whatever else runs on the
 * same cores will slow a model down just as much. */
#include <math.h>
#include <string.h>

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

#include "common/base/budget.h"
#include "common/base/checked.h"
#include "common/base/clock.h"
#include "common/base/host.h"
#include "common/base/scheduling_class.h"
#include "common/exec/loaded.h"
#include "common/exec/profile.h"

enum {
    /* Each spans several of the scheduler's time slices. */
    TRIALS = 6,
    ARITHMETIC_TRIAL_NS = 20 * 1000 * 1000,
    READING_NS = 60 * 1000 * 1000,

    TILES_PER_TASK = 16,
    TASKS_PER_THREAD = 32,

    STREAMED_BYTES = 16 << 20, /* within what a worker may use beyond its model */
    CACHE_LINE_BYTES = 64,
    FILLED_BYTES_PER_TASK = 2 << 20,
};

/* Task k multiplies the same rows by the panel that begins k steps into `panels`. */
typedef struct {
    const matrix_kernels *kernels;
    panel_product product;
    float *panels;
    int64_t panel_step;
    float *sums; /* a part for each thread */
    int64_t sums_step;
    int64_t tasks;
    double amount_per_task;
} workload;

static void multiply_panels(void *context, int64_t begin, int64_t end, int thread)
{
    const workload *w = context;
    panel_product product = w->product;
    product.c = w->sums + thread * w->sums_step;
    for (int64_t task = begin; task < end; task++) {
        product.b = w->panels + task * w->panel_step;
        w->kernels->multiply(&product);
    }
}

/* Drops memory, whose numbers are all the same, from every cache. */
static void evict(float *memory, int64_t bytes)
{
#if defined(__x86_64__)
    /* A store that bypasses the caches does it much faster than clflush. */
    __m128 *vectors = (__m128 *)memory;
    const __m128 same = vectors[0];
    for (int64_t i = 0; i < bytes / (int64_t)sizeof same; i++)
        _mm_stream_ps((float *)&vectors[i], same);
    _mm_sfence();
#elif defined(__aarch64__)
    for (int64_t at = 0; at < bytes; at += CACHE_LINE_BYTES)
        __asm__ volatile("dc civac, %0" : : "r"((char *)memory + at) : "memory");
    __asm__ volatile("dsb ish" : : : "memory");
#else
    (void)memory;
    (void)bytes;
#endif
}

static double run_trial(const cpu *machine, workload *w)
{
    int64_t start_ns = clock_now_ns();
    int64_t elapsed_ns = 0;
    int64_t tasks = 0;
    while (elapsed_ns < ARITHMETIC_TRIAL_NS) {
        thread_pool_for(machine->pool, w->tasks, 1, multiply_panels, w);
        tasks += w->tasks;
        elapsed_ns = clock_now_ns() - start_ns;
    }
    return (double)tasks * w->amount_per_task * 1e9 / (double)elapsed_ns;
}

/* The mean without the best and the worst trial, so that one hiccup does not count. A cgroup's
 * quota stalls the process too seldom to tell it from a hiccup, so it is applied by arithmetic. */
static status sustained_rate(const cpu *machine, workload *w, double allowed_share, double *out,
                             error *err)
{
    double sum = 0;
    double best = 0;
    double worst = INFINITY;
    for (int i = 0; i < TRIALS; i++) {
        TRY(cpu_check_cancel(machine, err));
        double rate = run_trial(machine, w);
        sum += rate;
        best = fmax(best, rate);
        worst = fmin(worst, rate);
    }
    *out = fmin((sum - best - worst) / (TRIALS - 2), best * allowed_share);
    return OK;
}

/* Reading alternates with evicting, and which of the two a neighbour interrupts is chance. So a
 * pass counts only the time for which this thread ran. If the others did its work meanwhile, that
 * is too little, and the quickest pass by the wall clock is the limit. */
static double uninterrupted_bandwidth(const cpu *machine, workload *w)
{
    int64_t bytes = w->tasks * (int64_t)w->amount_per_task;
    timing running = {0};
    int64_t quickest_ns = INT64_MAX;
    int64_t end_ns = clock_now_ns() + READING_NS;
    do {
        evict(w->panels, bytes);
        int64_t start_ns = clock_now_ns();
        int64_t thread_start_ns = clock_thread_ns();
        thread_pool_for(machine->pool, w->tasks, 1, multiply_panels, w);
        timing_add(&running, clock_thread_ns() - thread_start_ns);
        quickest_ns = min_i64(quickest_ns, clock_now_ns() - start_ns);
    } while (clock_now_ns() < end_ns);
    double seconds = fmax(timing_median_ms(&running) / 1e3, (double)quickest_ns / 1e9);
    timing_release(&running);
    return (double)bytes / seconds;
}

static status run_workloads(cpu *machine, workload *arithmetic, workload *reading,
                            device_speed *out, error *err)
{
    int threads = thread_pool_size(machine->pool);
    probe_findings found = {.allowed_share = fmin(host_cpu_quota("") / threads, 1)};
    int64_t start_ns = clock_now_ns();
    int64_t processor_start_ns = clock_processor_ns();
    TRY(sustained_rate(machine, arithmetic, found.allowed_share, &found.flops_per_second, err));
    double offered_ns = (double)(clock_now_ns() - start_ns) * threads;
    found.processor_share = (double)(clock_processor_ns() - processor_start_ns) / offered_ns;

    found.bytes_per_second = uninterrupted_bandwidth(machine, reading);
    *out = speed_record_judge(&machine->speeds, &found, clock_now_us());
    out->scheduling_class = scheduling_class_find("");
    return OK;
}

/* With ordinary numbers: pages that were never written would all be the same one. */
static void fill(void *context, int64_t begin, int64_t end, int thread)
{
    (void)thread;
    memset((char *)context + begin, 0x3c, (size_t)(end - begin));
}

/* `memory` holds the operands, and after them the sums. */
static status measure(cpu *machine, float *memory, int64_t operand_floats, device_speed *out,
                      error *err)
{
    const matrix_kernels *k = &machine->kernels.matrix;
    int rows = TILES_PER_TASK * k->tile_rows;
    int64_t panel_floats = (int64_t)k->block_depth * k->panel_columns;
    const float **row_starts = NEW(const float *, rows);
    for (int64_t i = 0; i < rows; i++)
        row_starts[i] = memory + panel_floats + i * k->block_depth;

    workload arithmetic = {
        .kernels = k,
        .product = {.rows = rows,
                    .columns = k->panel_columns,
                    .segments = 1,
                    .depth = k->block_depth,
                    .a = row_starts,
                    .b_stride = k->panel_columns,
                    .c_stride = k->panel_columns},
        .panels = memory,
        .sums = memory + operand_floats,
        .sums_step = (int64_t)rows * k->panel_columns,
        .tasks = (int64_t)TASKS_PER_THREAD * thread_pool_size(machine->pool),
        .amount_per_task = 2.0 * rows * (double)panel_floats,
    };
    /* With one row, the kernel does little but read its panels. */
    workload reading = arithmetic;
    reading.product.rows = 1;
    reading.panel_step = panel_floats;
    reading.tasks = operand_floats / panel_floats;
    reading.amount_per_task = (double)panel_floats * sizeof(float);

    status result = run_workloads(machine, &arithmetic, &reading, out, err);
    free(row_starts);
    return result;
}

status cpu_probe(cpu *machine, device_speed *out, error *err)
{
    const matrix_kernels *k = &machine->kernels.matrix;
    const int64_t float_bytes = sizeof(float);
    int64_t rows = (int64_t)TILES_PER_TASK * k->tile_rows;
    int64_t fewest_floats = (k->panel_columns + rows) * k->block_depth;
    int64_t wanted_floats = min_i64(STREAMED_BYTES, budget_left() / 2) / float_bytes;
    int64_t operand_floats = round_up(max_i64(wanted_floats, fewest_floats), BUFFER_ALIGNMENT);
    int64_t sum_floats = rows * k->panel_columns * thread_pool_size(machine->pool);
    int64_t bytes = (operand_floats + sum_floats) * float_bytes;

    buffer *memory;
    if (buffer_new(NULL, (size_t)bytes, &memory, err) != OK)
        return error_wrap(err, "measuring the processor");
    thread_pool_for(machine->pool, bytes, FILLED_BYTES_PER_TASK, fill, buffer_data(memory));
    status result = measure(machine, buffer_data(memory), operand_floats, out, err);
    buffer_release(memory);
    return result;
}
