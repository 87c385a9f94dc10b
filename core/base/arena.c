/* A bump allocator over a list of chunks. */
#include "base/arena.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

/* Chunks grow with the arena, but stay below the size at which malloc maps fresh pages. */
enum {
    SMALLEST_CHUNK = 4 << 10,
    LARGEST_CHUNK = 96 << 10
};

struct arena_chunk {
    struct arena_chunk *previous;
    max_align_t data[];
};

static void *add_chunk(arena *arena, size_t bytes)
{
    struct arena_chunk *chunk = malloc(sizeof *chunk + bytes);
    if (!chunk)
        return NULL;
    chunk->previous = arena->chunks;
    arena->chunks = chunk;
    arena->total += bytes;
    return chunk->data;
}

void *arena_allocate(arena *arena, size_t bytes)
{
    if (bytes > SIZE_MAX / 4)
        return NULL;
    bytes = round_up(max64((int64_t)bytes, 1), alignof(max_align_t));

    if (bytes > arena->room) {
        size_t size = clamp64((int64_t)arena->total, SMALLEST_CHUNK, LARGEST_CHUNK);
        bool alone = bytes > size / 4; /* rather than abandon what is left of this chunk */
        char *fresh = add_chunk(arena, alone ? bytes : size);
        if (!fresh)
            return NULL;
        if (alone)
            return memset(fresh, 0, bytes);
        arena->next = fresh;
        arena->room = size;
    }
    void *memory = arena->next;
    arena->next += bytes;
    arena->room -= bytes;
    return memset(memory, 0, bytes);
}

void arena_free(arena *arena)
{
    while (arena->chunks) {
        struct arena_chunk *chunk = arena->chunks;
        arena->chunks = chunk->previous;
        free(chunk);
    }
    *arena = (struct arena){0};
}
