/* Workers that may run on the same cores get whatever share of them the scheduler happens to give:
 * of four on two cores, one can have a core to itself for a whole probe. Only their sum lasts, so
 * workers that are alike all get the mean of their figures. Of two rounds, the better one counts.
 * One that comes later is probed alone, and so gets what the others have.
 */
#include "common/base/checked.h"
#include "common/base/map.h"
#include "common/base/memory.h"
#include "coordinator/cluster/machine_parts.h"

/* Workers that only luck can make differ. */
typedef struct {
    int count;
    device_rates mean;               /* of their last probes */
    device_rates best;               /* of the rounds so far */
    const device_rates *established; /* in an earlier survey; or NULL */
} peer_group;

static bool has_answered(const member *who)
{
    return who->state == MEMBER_UP && who->process.last_probe.flops_per_second > 0;
}

/* A group has the number of its first member. */
static int group_number(const cluster_machine *m, const member *who, map *first_alike)
{
    const member_process *p = &who->process;
    if (p->last_probe.scheduling_class == 0)
        return member_number(m, who);
    label likeness = machine_label("%lld %d %s", (long long)p->last_probe.scheduling_class,
                                   p->identity.threads, p->identity.variant);
    if (map_get_name(first_alike, likeness.chars) == MAP_ABSENT)
        map_put_name(first_alike, likeness.chars, member_number(m, who));
    return map_get_name(first_alike, likeness.chars);
}

/* Dividing first keeps the sum in range, whatever a worker says. */
static void add_part(device_rates *mean, const device_rates *one, int count)
{
    mean->flops_per_second += one->flops_per_second / count;
    mean->bytes_per_second += one->bytes_per_second / count;
    mean->fallback_flops_per_second += one->fallback_flops_per_second / count;
    mean->nodes_per_second += one->nodes_per_second / count;
}

static void raise_to(device_rates *best, const device_rates *other)
{
    best->flops_per_second = max_i64(best->flops_per_second, other->flops_per_second);
    best->bytes_per_second = max_i64(best->bytes_per_second, other->bytes_per_second);
    best->fallback_flops_per_second =
        max_i64(best->fallback_flops_per_second, other->fallback_flops_per_second);
    best->nodes_per_second = max_i64(best->nodes_per_second, other->nodes_per_second);
}

static void add_member(peer_group *group, const member_process *p)
{
    add_part(&group->mean, &p->last_probe, group->count);
    raise_to(&group->best, &group->mean);
    raise_to(&group->best, &p->device);
    if (p->is_probed)
        group->established = &p->device;
}

void speeds_settle(cluster_machine *m)
{
    int count = m->members.count;
    peer_group *groups = NEW(peer_group, count);
    peer_group **group_of = NEW(peer_group *, count);
    map first_alike = {0};
    for (int i = 0; i < count; i++) {
        if (has_answered(&m->members.items[i])) {
            group_of[i] = &groups[group_number(m, &m->members.items[i], &first_alike)];
            group_of[i]->count++;
        }
    }
    for (int i = 0; i < count; i++)
        if (group_of[i])
            add_member(group_of[i], &m->members.items[i].process);
    for (int i = 0; i < count; i++) {
        const peer_group *group = group_of[i];
        member_process *p = &m->members.items[i].process;
        if (group && !p->is_probed)
            p->device = group->established ? *group->established : group->best;
    }
    map_release(&first_alike);
    free(group_of);
    free(groups);
}
