#include "worker/hardware.h"

#include <stdio.h>
#include <string.h>

#include "common/base/budget.h"
#include "common/base/checked.h"
#include "common/base/log.h"

static status open_processor(const device_request *request, device **out, error *err)
{
    if (request->library || request->option_count > 0)
        return fail(err, ERR_USAGE, "--device-library and --device-option need --device");
    return cpu_device_new(&request->cpu, out, err);
}

static status open_accelerator(const device_request *request, device **out, int64_t *segment_bytes,
                               error *err)
{
    int64_t left_before = budget_left();
    device *d;
    TRY(npu_device_open(request, &d, err));
    budget_recount();
    device_speed speed;
    if (d->probe(d, &speed, err) != OK) {
        d->destroy(d);
        return err->code;
    }
    *out = d;
    log_detail("%s does %.1f GFLOP/s, reads %.1f GB/s, and starts %.0f nodes a second",
               d->info.name, speed.flops_per_second / 1e9, speed.bytes_per_second / 1e9,
               speed.nodes_per_second);
    d->keep_only(d, NULL, 0);
    int64_t library_bytes = max_i64(left_before - budget_left(), 0);
    log_detail("its library takes %s", label_bytes((double)library_bytes).chars);
    *segment_bytes = max_i64(*segment_bytes - library_bytes, 0) / d->info.host_copies;
    /* A tenth of a card's memory is left for the runtime's own needs. */
    if (d->info.own_memory_bytes > 0)
        *segment_bytes = min_i64(*segment_bytes, d->info.own_memory_bytes / 10 * 9);
    return OK;
}

status hardware_open(const device_request *request, device **out, int64_t *segment_bytes,
                     error *err)
{
    TRY(strcmp(request->name, "cpu") == 0 ? open_processor(request, out, err)
                                          : open_accelerator(request, out, segment_bytes, err));
    const device_info *info = &(*out)->info;
    log_detail("device %s (%s), threads: %d", info->name, info->variant, info->threads);
    return OK;
}

status hardware_print(const device_request *request, error *err)
{
    device *processor;
    TRY(cpu_device_new(&request->cpu, &processor, err));
    text lines = {0};
    text_append(&lines, "cpu\t%s\n", processor->info.variant);
    processor->destroy(processor);
    status result = npu_list_devices(request, &lines, err);
    for (const char *line = text_chars(&lines); *line && result == OK;) {
        int name = (int)strcspn(line, "\t");
        int rest = (int)strcspn(line + name + 1, "\n");
        printf("%-14.*s %.*s\n", name, line, rest, line + name + 1);
        line += name + rest + 2;
    }
    text_release(&lines);
    return result;
}
