// Shared by the files of libamdhip64.
#pragma once

#include <mutex>

#include "../device/interface.h"
#include "../stand_in.h"

// Opens a runtime call. One thread at a time is inside the runtime; a planted hang comes first, so it holds up no other.
#define ENTER_ON(device, failure) \
    GATE_ON(device, failure);     \
    std::lock_guard<std::recursive_mutex> held(stand_in::lock)
#define ENTER ENTER_ON(stand_in::current_device(), stand_in::Unknown)

namespace stand_in {

constexpr unsigned max_block = 1024;

extern std::recursive_mutex lock;
// The fault `late` has struck this thread's current call.
extern thread_local bool is_late;

size_t device_memory();
size_t max_shared();

// Runs what a stream holds.
int finish(Stream* stream);
void finish_device();

void run_grid(void* library, const Kernel& kernel, void** arguments, uint3 grid, uint3 block, unsigned wave_size, size_t shared);

}  // namespace stand_in
