/* The memory planner: the largest region first, each in the tightest gap that it fits. */
#include "plan/compilation.h"

#include <stdlib.h>

static int largest_first(const void *left, const void *right)
{
    const region *a = *(region *const *)left;
    const region *b = *(region *const *)right;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return (a->first_step > b->first_step) - (a->first_step < b->first_step);
}

static size_t end_of(const region *r)
{
    return r->offset + round_up((int64_t)r->bytes, LYRE_ALIGNMENT);
}

/* `placed` is in order of offset. */
static size_t find_gap(const region *wanted, region *const *placed, size_t count)
{
    size_t free_from = 0;
    size_t best = 0;
    size_t best_size = SIZE_MAX;
    for (size_t i = 0; i < count; i++) {
        const region *other = placed[i];
        if (other->last_step < wanted->first_step || other->first_step > wanted->last_step)
            continue;
        if (other->offset >= free_from + wanted->bytes && other->offset - free_from < best_size) {
            best = free_from;
            best_size = other->offset - free_from;
        }
        if (end_of(other) > free_from)
            free_from = end_of(other);
    }
    return best_size == SIZE_MAX ? free_from : best;
}

size_t assign_offsets(job *job, region **regions, size_t count)
{
    qsort((void *)regions, count, sizeof *regions, largest_first);
    region **placed = NEW(job, region *, count);
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        region *next = regions[i];
        next->offset = find_gap(next, placed, i);
        if (end_of(next) > total)
            total = end_of(next);

        size_t at = i;
        for (; at > 0 && placed[at - 1]->offset > next->offset; at--)
            placed[at] = placed[at - 1];
        placed[at] = next;
    }
    return total;
}
