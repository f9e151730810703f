// Allocations and transfers.
#include <dlfcn.h>
#include <sys/mman.h>

#include <cstring>
#include <map>
#include <utility>

#include "runtime.h"

namespace stand_in {
namespace {

// As on a GPU, memory is mapped in large pages: a write just past a buffer lands, and one far from it faults.
constexpr size_t page = 2 << 20;
constexpr size_t arena_bytes = size_t{1} << 42;
constexpr int pinned = -1;

struct Block {
    size_t bytes;
    int device;

    size_t mapped() const { return (bytes / page + 1) * page; }
};

auto& blocks = *new std::map<char*, Block>;

char* reserve(void* at, size_t bytes) {
    return static_cast<char*>(mmap(at, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0), -1, 0));
}

size_t free_memory() {
    size_t free = device_memory();
    for (auto& [start, block] : blocks)
        if (block.device == current_device()) free -= block.bytes;
    return free;
}

// Blocks lie in the middle of a range that holds nothing else, so that a wild write cannot reach the host's data.
char* whole_arena() {
    static char* const arena = reserve(nullptr, arena_bytes);
    return arena;
}

int allocate(void** out, size_t bytes, int device) {
    char* const arena = whole_arena();
    *out = nullptr;
    if (bytes == 0) return Success;
    if (arena == MAP_FAILED || bytes > (device == pinned ? arena_bytes / 8 : free_memory())) return fail(OutOfMemory);
    Block block{bytes, device};
    char* start = arena + arena_bytes / 2;
    for (auto& [other, used] : blocks) {
        if (other < start) continue;
        if (start + block.mapped() + page <= other) break;
        start = other + used.mapped() + page;
    }
    if (mprotect(start, block.mapped(), PROT_READ | PROT_WRITE)) return fail(OutOfMemory);
    blocks[start] = block;
    *out = start;
    return Success;
}

int release(void* pointer, bool host) {
    if (!pointer) return Success;
    auto found = blocks.find(static_cast<char*>(pointer));
    if (found == blocks.end() || (found->second.device == pinned) != host) return fail(InvalidValue);
    finish_device();
    reserve(pointer, found->second.mapped());
    blocks.erase(found);
    return Success;
}

// Virtual addresses come from below the blocks, and are never used again.
int reserve_addresses(char** out, size_t bytes) {
    static size_t used = 0;
    *out = whole_arena() + arena_bytes / 4 + std::exchange(used, used + bytes);
    return bytes % page ? fail(InvalidValue) : Success;
}

int map(char* at, size_t bytes) {
    return bytes % page == 0 && blocks.emplace(at, Block{bytes, current_device()}).second ? Success : fail(InvalidValue);
}

int unmap(char* at, size_t bytes) {
    finish_device();
    return blocks.erase(at) && reserve(at, bytes) == at ? Success : fail(InvalidValue);
}

enum Place { Pageable, Pinned, OnDevice, PastTheEnd };

Place place_of(const void* pointer, size_t bytes) {
    char* at = static_cast<char*>(const_cast<void*>(pointer));
    // A module's variables lie in the library that it was loaded as.
    if (Dl_info library; dladdr(at, &library) && std::strstr(library.dli_fname, "/proc/self/fd/")) return OnDevice;
    auto after = blocks.upper_bound(at);
    if (after == blocks.begin()) return Pageable;
    auto& [start, block] = *--after;
    if (at >= start + block.mapped()) return Pageable;
    if (at + bytes > start + block.bytes) return PastTheEnd;
    return block.device == pinned ? Pinned : OnDevice;
}

enum Direction { HostToDevice = 1, DeviceToHost = 2, DeviceToDevice = 3 };

int copy(void* to, const void* from, size_t bytes, int direction, Stream* stream) {
    if (bytes == 0) return Success;
    Place target = place_of(to, bytes), source = place_of(from, bytes);
    if (!to || !from || target == PastTheEnd || source == PastTheEnd) return fail(InvalidValue);
    if ((direction == HostToDevice || direction == DeviceToDevice) && target != OnDevice) return fail(InvalidValue);
    if ((direction == DeviceToHost || direction == DeviceToDevice) && source != OnDevice) return fail(InvalidValue);
    if (int error = submit(stream, [=] { std::memmove(to, from, bytes); })) return error;
    // Only memory that the runtime owns can be left until later.
    return target == Pageable || source == Pageable ? finish(stream) : Success;
}

int copy_and_wait(void* to, const void* from, size_t bytes, int direction) {
    if (int error = copy(to, from, bytes, direction, nullptr)) return error;
    return direction == DeviceToDevice ? Success : finish(nullptr);
}

int fill(void* to, int byte, size_t bytes, Stream* stream) {
    if (bytes == 0) return Success;
    if (place_of(to, bytes) != OnDevice) return fail(InvalidValue);
    return submit(stream, [=] { std::memset(to, byte, bytes); });
}

}  // namespace

#define CALL(name, parameters, work) \
    EXPORT int name parameters {     \
        ENTER;                       \
        return work;                 \
    }

#define ALLOCATOR(name, parameters, owner)                                                \
    EXPORT int name parameters {                                                          \
        if (auto planted = gate(#name, current_device(), OutOfMemory, n)) return *planted; \
        std::lock_guard<std::recursive_mutex> held(lock);                                 \
        return allocate(out, n, owner);                                                   \
    }

ALLOCATOR(hipMalloc, (void** out, size_t n), current_device())
ALLOCATOR(hipMallocAsync, (void** out, size_t n, Stream*), current_device())
ALLOCATOR(hipHostMalloc, (void** out, size_t n, unsigned), pinned)

CALL(hipFree, (void* p), release(p, false))
CALL(hipFreeAsync, (void* p, Stream*), release(p, false))
CALL(hipHostFree, (void* p), release(p, true))
CALL(hipFreeHost, (void* p), release(p, true))

CALL(hipMemGetAllocationGranularity, (size_t* out, const void*, int), (*out = page, Success))
CALL(hipMemAddressReserve, (char** out, size_t n, size_t, void*, size_t), reserve_addresses(out, n))
CALL(hipMemAddressFree, (char*, size_t), Success)
CALL(hipMemCreate, (size_t* handle, size_t n, const void*, size_t), (*handle = n) > free_memory() ? fail(OutOfMemory) : Success)
CALL(hipMemRelease, (size_t), Success)
CALL(hipMemMap, (char* at, size_t n, size_t, size_t, size_t), map(at, n))
CALL(hipMemSetAccess, (char* at, size_t n, const void*, size_t), mprotect(at, n, PROT_READ | PROT_WRITE) ? fail(InvalidValue) : Success)
CALL(hipMemUnmap, (char* at, size_t n), unmap(at, n))

CALL(hipMemcpy, (void* to, void* from, size_t n, int direction), copy_and_wait(to, from, n, direction))
CALL(hipMemcpyHtoD, (void* to, void* from, size_t n), copy_and_wait(to, from, n, HostToDevice))
CALL(hipMemcpyDtoH, (void* to, void* from, size_t n), copy_and_wait(to, from, n, DeviceToHost))
CALL(hipMemcpyDtoD, (void* to, void* from, size_t n), copy_and_wait(to, from, n, DeviceToDevice))
CALL(hipMemcpyAsync, (void* to, void* from, size_t n, int direction, Stream* s), copy(to, from, n, direction, s))
CALL(hipMemcpyHtoDAsync, (void* to, void* from, size_t n, Stream* s), copy(to, from, n, HostToDevice, s))
CALL(hipMemcpyDtoHAsync, (void* to, void* from, size_t n, Stream* s), copy(to, from, n, DeviceToHost, s))
CALL(hipMemcpyDtoDAsync, (void* to, void* from, size_t n, Stream* s), copy(to, from, n, DeviceToDevice, s))

CALL(hipMemset, (void* to, int byte, size_t n), fill(to, byte, n, nullptr))
CALL(hipMemsetAsync, (void* to, int byte, size_t n, Stream* s), fill(to, byte, n, s))
CALL(hipMemsetD8, (void* to, unsigned char byte, size_t n), fill(to, byte, n, nullptr))
CALL(hipMemsetD8Async, (void* to, unsigned char byte, size_t n, Stream* s), fill(to, byte, n, s))

EXPORT int hipMemcpy2DAsync(char* to, size_t to_pitch, const char* from, size_t from_pitch, size_t width, size_t height,
                            int direction, Stream* stream) {
    ENTER;
    for (size_t row = 0; row < height; row++)
        if (int error = copy(to + row * to_pitch, from + row * from_pitch, width, direction, stream)) return error;
    return Success;
}

EXPORT int hipMemGetInfo(size_t* free, size_t* total) {
    ENTER;
    *free = free_memory();
    *total = device_memory();
    return Success;
}

}  // namespace stand_in
