// What a kernel built for the host and the runtime know of each other.
#pragma once

struct uint3 {
    unsigned x, y, z;
};

namespace stand_in {

using Size = decltype(sizeof 0);

// What the active lanes of a wave each brought to one shuffle or vote.
struct Exchange {
    unsigned long long active;
    unsigned long long values[64];
};

// The thread that is running.
struct Context {
    uint3 thread, block, block_size, grid_size;
    unsigned lane;
    void* dynamic_shared;
    // Waits for the block. Returns how many of its threads voted.
    int (*barrier)(bool vote);
    // Waits for the wave. Lanes that have diverged meet by source line, the lowest first.
    const Exchange* (*exchange)(unsigned long long value, int line);
};

[[gnu::visibility("default")]] extern Context context;

// A module exports an array of these as `stand_in_kernels`, which ends with a null symbol.
struct Kernel {
    const char* symbol;
    void (*run)(void** arguments);
    // Ends with a zero.
    const Size* argument_sizes;
};

// Likewise `stand_in_variables`, of its `__constant__` and `__device__` variables.
struct Variable {
    const char* symbol;
    const volatile void* address;
    Size bytes;
};

}  // namespace stand_in
