/* The functions that the linker puts in place of the allocators. */
#include "allocators.h"

#include "base/arena.h"
#include "base/error.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

allocator_state allocators;

static bool grants(size_t bytes)
{
    long call = ++allocators.calls;
    allocators.bytes += bytes;
    if (call < allocators.first_failure || call > allocators.last_failure)
        return true;
    errno = ENOMEM;
    return false;
}

static void *hold(void *block)
{
    allocators.held_blocks += block != NULL;
    return block;
}

static long pages_of(size_t bytes)
{
    return ceil_div((int64_t)bytes, sysconf(_SC_PAGESIZE));
}

#define WRAP(result, name, ...)                                  \
    result real_##name(__VA_ARGS__) __asm__("__real_" #name);    \
    result wrapped_##name(__VA_ARGS__) __asm__("__wrap_" #name); \
    result wrapped_##name(__VA_ARGS__)

// NOLINTBEGIN(misc-use-internal-linkage): the linker refers to them
WRAP(void *, malloc, size_t size)
{
    return grants(size) ? hold(real_malloc(size)) : NULL;
}

WRAP(void *, calloc, size_t count, size_t size)
{
    return grants(count * size) ? hold(real_calloc(count, size)) : NULL;
}

WRAP(void *, realloc, void *old, size_t size)
{
    void *block = grants(size) ? real_realloc(old, size) : NULL;
    return old ? block : hold(block);
}

WRAP(void *, aligned_alloc, size_t alignment, size_t size)
{
    return grants(size) ? hold(real_aligned_alloc(alignment, size)) : NULL;
}

WRAP(int, posix_memalign, void **block, size_t alignment, size_t size)
{
    int failure = grants(size) ? real_posix_memalign(block, alignment, size) : ENOMEM;
    allocators.held_blocks += !failure;
    return failure;
}

WRAP(void, free, void *block)
{
    allocators.held_blocks -= block != NULL;
    real_free(block);
}

WRAP(void *, mmap, void *at, size_t size, int access, int flags, int file, off_t offset)
{
    void *pages = grants(size) ? real_mmap(at, size, access, flags, file, offset) : MAP_FAILED;
    allocators.held_pages += pages == MAP_FAILED ? 0 : pages_of(size);
    return pages;
}

WRAP(int, munmap, void *pages, size_t size)
{
    allocators.held_pages -= pages_of(size);
    return real_munmap(pages, size);
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes,
     void *(*work)(void *), void *argument)
{
    int failure = grants(0) ? real_pthread_create(thread, attributes, work, argument) : EAGAIN;
    allocators.held_threads += !failure;
    return failure;
}

WRAP(int, pthread_join, pthread_t thread, void **result)
{
    allocators.held_threads--;
    return real_pthread_join(thread, result);
}

/* Which piece is the one that needs a new chunk changes with the model, so any may be. */
WRAP(void *, arena_allocate, arena *arena, size_t bytes, lyre_error *error)
{
    if (!allocators.within_arenas || grants(0))
        return real_arena_allocate(arena, bytes, error);
    (void)fail_memory(error, bytes);
    return NULL;
}

// NOLINTEND(misc-use-internal-linkage)
