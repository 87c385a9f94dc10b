/* Host memory for tensors. Large blocks are mapped directly, so that freeing one returns it to the
 * system at once, where malloc might keep it. */
#include "base/memory.h"

#include <lyre/backend.h>

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define HUGE_PAGE ((size_t)2 << 20)

#ifdef __SANITIZE_ADDRESS__
#define MAPPED_FROM SIZE_MAX /* the sanitizer guards only what comes from malloc */
#else
#define MAPPED_FROM ((size_t)128 << 10)
#endif

void *block_allocate_sparse(size_t bytes)
{
    void *block = NULL;
    if (bytes < MAPPED_FROM)
        return posix_memalign(&block, LYRE_ALIGNMENT, bytes ? bytes : 1) ? NULL : block;
    block = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return block == MAP_FAILED ? NULL : block;
}

void *block_allocate(size_t bytes)
{
    if (bytes < MAPPED_FROM || bytes < HUGE_PAGE || bytes > SIZE_MAX / 4)
        return block_allocate_sparse(bytes);

    /* Map a huge page too much, and trim both ends to start on a boundary. */
    size_t length = round_up((int64_t)bytes, sysconf(_SC_PAGESIZE));
    char *mapping = block_allocate_sparse(length + HUGE_PAGE);
    if (!mapping)
        return NULL;
    size_t head = -(uintptr_t)mapping % HUGE_PAGE;
    if (head)
        munmap(mapping, head);
    munmap(mapping + head + length, HUGE_PAGE - head);
    madvise(mapping + head, length, MADV_HUGEPAGE);
    return mapping + head;
}

void block_free(void *block, size_t bytes)
{
    if (bytes < MAPPED_FROM)
        free(block);
    else if (block)
        munmap(block, bytes);
}
