/* The store of constants. */
#include "plan/store.h"

#include "base/error.h"

#include <stdlib.h>

static stored **bucket_of(store *store, uint64_t recipe)
{
    return &store->buckets[recipe % COUNT_OF(store->buckets)];
}

stored *store_find(store *store, const device *device, uint64_t recipe)
{
    stored *entry = *bucket_of(store, recipe);
    while (entry && (entry->recipe != recipe || entry->device != device))
        entry = entry->next;
    if (entry)
        entry->users++;
    return entry;
}

lyre_status store_add(store *store, const device *device, uint64_t recipe, size_t bytes,
                      stored **added, lyre_error *error)
{
    stored *entry = malloc(sizeof *entry);
    if (!entry)
        return fail_memory(error, sizeof *entry);
    stored **bucket = bucket_of(store, recipe);
    *entry =
        (stored){.next = *bucket, .recipe = recipe, .device = device, .bytes = bytes, .users = 1};
    lyre_status status = device_allocate(device, bytes, &entry->memory, error);
    if (status)
        free(entry);
    else
        *added = *bucket = entry;
    return status;
}

static void remove_entry(stored **link)
{
    stored *entry = *link;
    *link = entry->next;
    device_release(entry->device, entry->memory, entry->bytes);
    free(entry);
}

void store_release(store *store, stored *entry)
{
    if (--entry->users || entry->permanent)
        return;
    stored **link = bucket_of(store, entry->recipe);
    while (*link != entry)
        link = &(*link)->next;
    remove_entry(link);
}

void store_free(store *store)
{
    for (size_t i = 0; i < COUNT_OF(store->buckets); i++)
        while (store->buckets[i])
            remove_entry(&store->buckets[i]);
}
