#include "common/partition/lineups.h"

#include <math.h>

#include "common/partition/holdings.h"
#include "common/partition/order.h"

enum {
    MOST_PERMUTATIONS = 120, /* of five unequal workers */
    MOST_PERMUTED_WORKERS = 16,
};

void lineup_copy(const index_list *from, index_list *to)
{
    to->count = 0;
    for (int i = 0; i < from->count; i++)
        vec_push(to, from->items[i]);
}

static bool are_equal(const index_list *a, const index_list *b)
{
    bool equal = a->count == b->count;
    for (int i = 0; i < a->count && equal; i++)
        equal = a->items[i] == b->items[i];
    return equal;
}

static void add_lineup(lineups *l, const index_list *lineup)
{
    for (int i = 0; i < l->all.count; i++)
        if (are_equal(&l->all.items[i], lineup))
            return;
    index_list copy = {0};
    lineup_copy(lineup, &copy);
    vec_push(&l->all, copy);
}

/* ---- Sorted ---- */

typedef double worker_figure(const problem *p, int worker);

static double speed_of(const problem *p, int worker)
{
    return p->capacity[worker];
}

static double link_of(const problem *p, int worker)
{
    return p->workers[worker].link_bytes_per_second;
}

static double memory_of(const problem *p, int worker)
{
    return p->workers[worker].memory_bytes > 0 ? (double)p->workers[worker].memory_bytes : INFINITY;
}

/* Adds the workers with the highest figure first, and with the lowest first. */
static void add_sorted(const problem *p, worker_figure *figure, const index_list *workers,
                       lineups *out)
{
    double *keys = NEW(double, p->worker_count);
    index_list sorted = {NEW(int, workers->count), 0, workers->count};
    for (int sign = -1; sign <= 1; sign += 2) {
        for (int k = 0; k < p->worker_count; k++)
            keys[k] = sign * figure(p, k);
        lineup_copy(workers, &sorted);
        sort_by_key(sorted.items, sorted.count, keys);
        add_lineup(out, &sorted);
    }
    vec_free(&sorted);
    free(keys);
}

/* The worker in most unlinked pairs that are still whole, or -1. Of equals, the slowest. */
static int most_parted_worker(const problem *p, const bool *is_dropped)
{
    int *pairs = NEW(int, p->worker_count);
    for (int i = 0; i < p->request->unlinked_count; i++) {
        plan_worker_pair pair = p->request->unlinked[i];
        if (!is_dropped[pair.a] && !is_dropped[pair.b] && pair.a != pair.b) {
            pairs[pair.a]++;
            pairs[pair.b]++;
        }
    }
    int worst = 0;
    for (int k = 1; k < p->worker_count; k++)
        if (pairs[k] > pairs[worst] ||
            (pairs[k] == pairs[worst] && p->capacity[k] < p->capacity[worst]))
            worst = k;
    worst = pairs[worst] > 0 ? worst : -1;
    free(pairs);
    return worst;
}

/* Among workers that all reach each other, any pipeline works. */
static void add_fully_linked(const problem *p, lineups *out)
{
    bool *is_dropped = NEW(bool, p->worker_count);
    for (int worker; (worker = most_parted_worker(p, is_dropped)) >= 0;)
        is_dropped[worker] = true;
    index_list linked = {0};
    for (int k = 0; k < p->worker_count; k++)
        if (!is_dropped[k])
            vec_push(&linked, k);
    add_sorted(p, speed_of, &linked, out);
    vec_free(&linked);
    free(is_dropped);
}

/* ---- Permuted ---- */

static bool are_interchangeable(const problem *p, int first, int second)
{
    const plan_worker *a = &p->workers[first];
    const plan_worker *b = &p->workers[second];
    return !p->lacking && p->request->unlinked_count == 0 && a->gflops == b->gflops &&
           a->memory_bytes_per_second == b->memory_bytes_per_second &&
           a->nodes_per_second == b->nodes_per_second &&
           a->link_bytes_per_second == b->link_bytes_per_second &&
           a->coordinator_bytes_per_second == b->coordinator_bytes_per_second &&
           a->memory_bytes == b->memory_bytes && a->threads == b->threads && !a->falls_back &&
           !b->falls_back;
}

/* Equal workers are taken in the request's order, so each distinct lineup comes up once. */
static bool may_come_next(const problem *p, const bool *is_taken, int worker)
{
    for (int k = 0; k < worker; k++)
        if (!is_taken[k] && are_interchangeable(p, k, worker))
            return false;
    return !is_taken[worker];
}

static void permute(const problem *p, index_list *start, bool *is_taken, lineups *out)
{
    if (start->count == p->worker_count)
        add_lineup(out, start);
    for (int k = 0; k < p->worker_count && out->all.count <= MOST_PERMUTATIONS; k++) {
        if (!may_come_next(p, is_taken, k))
            continue;
        is_taken[k] = true;
        vec_push(start, k);
        permute(p, start, is_taken, out);
        start->count--;
        is_taken[k] = false;
    }
}

/* False if there are too many. */
static bool add_permutations(const problem *p, lineups *out)
{
    if (p->worker_count > MOST_PERMUTED_WORKERS) {
        for (int k = 1; k < p->worker_count; k++)
            if (!are_interchangeable(p, 0, k))
                return false;
        return true;
    }
    bool is_taken[MOST_PERMUTED_WORKERS] = {0};
    index_list start = {0};
    lineups permutations = {0};
    permute(p, &start, is_taken, &permutations);
    bool are_few = permutations.all.count <= MOST_PERMUTATIONS;
    for (int i = 0; i < permutations.all.count && are_few; i++)
        add_lineup(out, &permutations.all.items[i]);
    lineups_release(&permutations);
    vec_free(&start);
    return are_few;
}

void lineups_find(const problem *p, lineups *out)
{
    *out = (lineups){0};
    index_list workers = {0};
    for (int k = 0; k < p->worker_count; k++)
        vec_push(&workers, k);
    if (p->lacking)
        holdings_sort_workers(p, &workers);
    add_lineup(out, &workers);

    add_sorted(p, speed_of, &workers, out);
    if (p->request->unlinked_count > 0)
        add_fully_linked(p, out);
    add_sorted(p, link_of, &workers, out);
    add_sorted(p, memory_of, &workers, out);
    out->is_complete = add_permutations(p, out);
    vec_free(&workers);
}

void lineups_release(lineups *l)
{
    for (int i = 0; i < l->all.count; i++)
        vec_free(&l->all.items[i]);
    vec_free(&l->all);
}
