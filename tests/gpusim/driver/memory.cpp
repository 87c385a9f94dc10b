/* Device and pinned memory.
 *
 * Device memory is one reserved range that is inaccessible except while stream work runs.
 * Addresses are not reused until the range is used up, so a stale pointer finds no allocation. */
#include "driver/state.h"

#include <csignal>
#include <cstring>
#include <sys/mman.h>
#include <unistd.h>

namespace gpusim
{
namespace
{

constexpr int POISON = 0xff;      /* NaN in every floating-point type, and -1 */
constexpr size_t ALIGNMENT = 256; /* all that is promised, so all that is given */
constexpr size_t GRANULES = DEVICE_SPACE_BYTES / GRANULE_BYTES;
constexpr const char *DEVICE_MEMORY = "device allocation";
constexpr const char *PINNED_MEMORY = "pinned allocation";

uintptr_t map_pages(uintptr_t at, size_t bytes, int protection)
{
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0);
    const void *pages = mmap(pointer_to(at), bytes, protection, flags, -1, 0);
    if (pages == MAP_FAILED)
        fatal("cannot map %zu bytes", bytes);
    return reinterpret_cast<uintptr_t>(pages);
}

uintptr_t device_base;
struct sigaction earlier_handler;

void on_segmentation_fault(int number, siginfo_t *details, void *registers)
{
    if (is_device_address(details->si_addr))
        fatal("host code touched device memory at %p", details->si_addr);
    if (earlier_handler.sa_flags & SA_SIGINFO)
        earlier_handler.sa_sigaction(number, details, registers);
    else
        sigaction(SIGSEGV, &earlier_handler, nullptr); /* the access repeats, and faults again */
}

allocation **reserve_device_space()
{
    device_base = map_pages(0, DEVICE_SPACE_BYTES, PROT_NONE);
    struct sigaction handler = {};
    handler.sa_sigaction = on_segmentation_fault;
    handler.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGSEGV, &handler, &earlier_handler);
    const uintptr_t table = map_pages(0, GRANULES * sizeof(void *), PROT_READ | PROT_WRITE);
    return static_cast<allocation **>(pointer_to(table));
}

struct address_space {
    allocation **owners = reserve_device_space();
    size_t next_granule = 1;
    std::map<uintptr_t, allocation> device; /* both by first address */
    std::map<uintptr_t, allocation> pinned;
};

address_space &space()
{
    return immortal<address_space>();
}

allocation *find_in(std::map<uintptr_t, allocation> &allocations, uintptr_t address)
{
    auto next = allocations.upper_bound(address);
    if (next == allocations.begin())
        return nullptr;
    allocation &found = (--next)->second;
    return address < found.end ? &found : nullptr;
}

allocation *find_pinned(uintptr_t address)
{
    return find_in(space().pinned, address);
}

allocation *find_allocation(uintptr_t address)
{
    allocation *found = find_in(space().device, address);
    return found ? found : find_pinned(address);
}

/* The first of `count` free granules in a row, or 0. */
size_t find_granules(size_t count)
{
    for (const size_t start : {space().next_granule, size_t{1}}) {
        size_t run = 0;
        for (size_t granule = start; granule < GRANULES; granule++) {
            run = space().owners[granule] ? 0 : run + 1;
            if (run == count) {
                space().next_granule = granule + 1;
                return granule + 1 - count;
            }
        }
    }
    return 0;
}

/* Maps the whole gap between the allocation's neighbours anew. Only that frees its page tables,
 * which every later mprotect would otherwise walk. */
void erase_allocation(uintptr_t begin)
{
    auto &allocations = space().device;
    const auto next = allocations.erase(allocations.find(begin));
    const size_t used = next == allocations.begin() ? 0 : std::prev(next)->second.end - device_base;
    const uintptr_t from = device_base + (used / GRANULE_BYTES + 1) * GRANULE_BYTES;
    const uintptr_t to =
        next == allocations.end() ? device_base + DEVICE_SPACE_BYTES : next->first - ALIGNMENT;
    map_pages(from, to - from, PROT_NONE);
}

/* Returns what frees the allocation when it is destroyed, or null. */
std::shared_ptr<allocation> allocate_on_device(context &owner, size_t bytes)
{
    if (bytes > total_memory() || owner.allocated > total_memory() - bytes)
        return nullptr;
    const size_t count = (ALIGNMENT + bytes) / GRANULE_BYTES + 2; /* the last is a gap */
    const size_t first = find_granules(count);
    if (!first)
        return nullptr;

    const uintptr_t pages = device_base + first * GRANULE_BYTES;
    const uintptr_t begin = pages + ALIGNMENT;
    allocation *entry = &(space().device[begin] = {begin, begin + bytes, owner.device, 0});
    std::fill_n(space().owners + first, count, entry);
    mprotect(pointer_to(pages), count * GRANULE_BYTES, PROT_READ | PROT_WRITE);
    memset(pointer_to(begin), POISON, bytes);
    mprotect(pointer_to(pages), count * GRANULE_BYTES, PROT_NONE);
    owner.allocated += bytes;

    return {entry, [=, &owner](allocation *) {
                owner.allocated -= bytes;
                std::fill_n(space().owners + first, count, nullptr);
                erase_allocation(begin);
            }};
}

std::shared_ptr<allocation> allocate_pinned(size_t bytes)
{
    void *memory = nullptr; /* from the heap, where the address sanitizer watches the host's use */
    if (bytes > DEVICE_SPACE_BYTES || posix_memalign(&memory, ALIGNMENT, bytes))
        return nullptr;
    memset(memory, POISON, bytes);
    const auto begin = reinterpret_cast<uintptr_t>(memory);
    allocation *entry = &(space().pinned[begin] = {begin, begin + bytes, ANY_DEVICE, 0});
    return {entry, [=](allocation *) {
                space().pinned.erase(begin);
                free(memory);
            }};
}

CUresult release(const char *symbol, const char *kind, const void *address)
{
    return in_context(symbol, [&](context &) {
        if (const CUresult status = check_unsafe_call())
            return status;
        if (live_object(kind, address))
            remove_object(address);
        return CUDA_SUCCESS;
    });
}

bool is_allocated(uintptr_t address, size_t bytes)
{
    const allocation *found = find_allocation(address);
    return found && bytes <= found->end - address;
}

} // namespace

/* The real driver refuses these ranges too, but does not say why. */
CUresult check_range(const char *what, uintptr_t address, size_t bytes)
{
    if (is_allocated(address, bytes))
        return CUDA_SUCCESS;
    warn("%s: %zu bytes at %p are not within one allocation", what, bytes, pointer_to(address));
    return CUDA_ERROR_INVALID_VALUE;
}

void require_not_freed(uintptr_t address, size_t bytes)
{
    if (!is_allocated(address, bytes))
        fatal("memory at %p was freed before a stream used it", pointer_to(address));
}

bool is_device_address(const void *address)
{
    return device_base && reinterpret_cast<uintptr_t>(address) - device_base < DEVICE_SPACE_BYTES;
}

bool is_reachable(const void *address, int device)
{
    const allocation *found = find_allocation(reinterpret_cast<uintptr_t>(address));
    return found && (found->device == device || found->device == ANY_DEVICE);
}

memory_map device_memory_map()
{
    allocation **owners = space().owners;
    return {device_base, owners, find_pinned};
}

void expose_device_memory(bool exposed)
{
    const auto &allocations = space().device;
    if (allocations.empty())
        return;
    const uintptr_t begin = allocations.begin()->first - ALIGNMENT;
    const uintptr_t end = allocations.rbegin()->second.end;
    if (mprotect(pointer_to(begin), end - begin, exposed ? PROT_READ | PROT_WRITE : PROT_NONE))
        fatal("cannot change the protection of device memory");
}

void require_device_memory(const char *what, const void *address, size_t bytes, int device)
{
    const auto begin = reinterpret_cast<uintptr_t>(address);
    const allocation *found = find_allocation(begin);
    if (!found)
        fatal("%s at %p is not in a live allocation", what, address);
    if (bytes > found->end - begin)
        fatal("%s overruns its allocation by %zu bytes", what, bytes - (found->end - begin));
    if (found->device != device && found->device != ANY_DEVICE)
        fatal("%s is on device %d, and is used on device %d", what, found->device, device);
}

} // namespace gpusim

using namespace gpusim;

CUresult cuMemGetInfo(size_t *available, size_t *total)
{
    return in_context(__func__, [&](context &current) {
        if (available)
            *available = total_memory() - std::min(current.allocated, total_memory());
        if (total)
            *total = total_memory();
        return CUDA_SUCCESS;
    });
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes)
{
    return in_context(__func__, [&](context &current) {
        if (!address || !bytes)
            return CUDA_ERROR_INVALID_VALUE;
        if (const CUresult status = check_unsafe_call())
            return status;
        const auto memory = allocate_on_device(current, bytes);
        if (!memory)
            return CUDA_ERROR_OUT_OF_MEMORY;
        add_object(pointer_to(memory->begin), {DEVICE_MEMORY, &current, memory});
        *address = memory->begin;
        return CUDA_SUCCESS;
    });
}

/* The manual says only that freeing may synchronize, so here it does not. */
CUresult cuMemFree(CUdeviceptr address)
{
    return release(__func__, DEVICE_MEMORY, pointer_to(address));
}

CUresult cuMemHostAlloc(void **address, size_t bytes, unsigned flags)
{
    return in_context(__func__, [&](context &current) {
        const unsigned known =
            CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED;
        if (!address || !bytes || (flags & ~known))
            return CUDA_ERROR_INVALID_VALUE;
        if (const CUresult status = check_unsafe_call())
            return status;
        const auto memory = allocate_pinned(bytes);
        if (!memory)
            return CUDA_ERROR_OUT_OF_MEMORY;
        *address = pointer_to(memory->begin);
        add_object(*address, {PINNED_MEMORY, &current, memory});
        return CUDA_SUCCESS;
    });
}

CUresult cuMemFreeHost(void *address) // NOLINT(misc-const-correctness): as in the header
{
    return release(__func__, PINNED_MEMORY, address);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream handle)
{
    return in_context(__func__, [&](context &current) {
        if (!bytes)
            return CUDA_SUCCESS;
        if (const CUresult status = check_range("a memset's target", to, bytes))
            return status;
        return enqueue(current, handle, [=] {
            immortal<counters>().memsets++;
            record_run("memset");
            note_store(pointer_to(to), bytes);
            require_not_freed(to, bytes);
            memset(pointer_to(to), value, bytes);
            return CUDA_SUCCESS;
        });
    });
}

CUresult cuPointerGetAttribute(void *data, CUpointer_attribute attribute, CUdeviceptr address)
{
    return api_call(__func__).run([&] {
        if (!initialized())
            return CUDA_ERROR_NOT_INITIALIZED;
        const allocation *found = find_allocation(address);
        if (!data || !found)
            return CUDA_ERROR_INVALID_VALUE;
        const bool pinned = found->device == ANY_DEVICE;
        const object *entry =
            find_object(pinned ? PINNED_MEMORY : DEVICE_MEMORY, pointer_to(found->begin));
        switch (attribute) {
        case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
            *static_cast<unsigned *>(data) = pinned ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
            return CUDA_SUCCESS;
        case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
            *static_cast<int *>(data) = entry->owner->device;
            return CUDA_SUCCESS;
        case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
            *static_cast<CUdeviceptr *>(data) = found->begin;
            return CUDA_SUCCESS;
        case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
            *static_cast<size_t *>(data) = found->end - found->begin;
            return CUDA_SUCCESS;
        default:
            fatal("pointer attribute %d is not simulated", attribute);
        }
    });
}
