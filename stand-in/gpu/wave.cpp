// The intrinsics that concern threads, waves and blocks. `compiler/retarget.py` says how kernels reach them.
#include <bit>

#include "../driver/driver.h"
#include "threads.h"

using namespace stand_in;

extern "C" {
SHARED const void* stand_in_implicit_arguments;
}

EXPORT void stand_in_lacks(const char* instruction) { give_up(std::string("the CPU cannot run ") + instruction); }

#define AXIS(name, number)                                                     \
    EXPORT unsigned llvm_amdgcn_workitem_id_##name() { return context.thread[number]; } \
    EXPORT unsigned llvm_amdgcn_workgroup_id_##name() { return context.block[number]; }
AXIS(x, 0)
AXIS(y, 1)
AXIS(z, 2)
#undef AXIS

EXPORT const void* llvm_amdgcn_dispatch_ptr() { return context.packet; }
EXPORT const void* llvm_amdgcn_implicitarg_ptr() { return stand_in_implicit_arguments; }
EXPORT unsigned llvm_amdgcn_wavefrontsize() { return context.wave_size; }
// Every address is a global one, and one thread runs at a time.
EXPORT bool llvm_amdgcn_is_shared() { return false; }
EXPORT bool llvm_amdgcn_is_private() { return false; }
EXPORT void llvm_amdgcn_s_sleep() {}
EXPORT void llvm_amdgcn_s_waitcnt() {}
EXPORT uint64_t llvm_amdgcn_s_memrealtime() { return nanoseconds(); }
EXPORT uint64_t llvm_amdgcn_s_memtime() { return nanoseconds(); }
// Of the hardware's registers, only the number of the CU is there. Blocks take the CUs in turn.
EXPORT unsigned llvm_amdgcn_s_getreg(int, unsigned field) {
    constexpr unsigned hardware_id = 4, cu_offset = 8;
    return (field & 0x7ff) == (cu_offset << 6 | hardware_id) ? context.block[0] % 16 : 0;
}
// `printf` wakes the runtime's thread with this.
EXPORT void llvm_amdgcn_s_sendmsg() { interrupt(); }

EXPORT void llvm_amdgcn_s_barrier() { barrier(); }
EXPORT void llvm_amdgcn_wave_barrier(int place) { exchange(place, 0); }

EXPORT unsigned llvm_amdgcn_mbcnt_lo(int, uint32_t mask, unsigned sum) { return sum + std::popcount(mask & ((1ull << context.lane) - 1)); }
EXPORT unsigned llvm_amdgcn_mbcnt_hi(int, uint32_t mask, unsigned sum) { return sum + std::popcount(mask & ((1ull << context.lane) - 1) >> 32); }

// Only the lowest bit of a register that holds a truth value is defined.
EXPORT uint64_t llvm_amdgcn_ballot_i64(int place, unsigned vote) {
    const Exchange& wave = exchange(place, vote & 1);
    uint64_t votes = 0;
    for (unsigned lane = 0; lane < 64; lane++) votes |= uint64_t(wave.of<unsigned>(lane)) << lane;
    return votes;
}
EXPORT uint32_t llvm_amdgcn_ballot_i32(int place, unsigned vote) { return llvm_amdgcn_ballot_i64(place, vote); }

// A ballot of a comparison. HIP's votes use only these two.
EXPORT uint64_t llvm_amdgcn_icmp_i64_i32(int place, unsigned a, unsigned b, int predicate) {
    constexpr int equal = 32, unequal = 33;
    if (predicate != equal && predicate != unequal) stand_in_lacks("an ordered comparison across lanes");
    return llvm_amdgcn_ballot_i64(place, (a == b) == (predicate == equal));
}
EXPORT uint64_t llvm_amdgcn_icmp_i64_i1(int place, unsigned a, unsigned b, int predicate) { return llvm_amdgcn_icmp_i64_i32(place, a & 1, b & 1, predicate); }

EXPORT unsigned llvm_amdgcn_readfirstlane_i32(int place, unsigned value) {
    const Exchange& wave = exchange(place, value);
    return wave.of<unsigned>(std::countr_zero(wave.active));
}
EXPORT unsigned llvm_amdgcn_readlane_i32(int place, unsigned value, unsigned lane) { return exchange(place, value).of<unsigned>(lane % context.wave_size); }
EXPORT unsigned llvm_amdgcn_ds_bpermute(int place, unsigned byte, unsigned value) { return llvm_amdgcn_readlane_i32(place, value, byte / 4); }
// The only register that kernels read is the mask of active lanes.
EXPORT uint64_t llvm_read_register_i64(int place) { return exchange(place, 0).active; }
EXPORT uint32_t llvm_read_register_i32(int place) { return exchange(place, 0).active; }

// The moves between rows of 16 lanes that AMD's library makes for `__syncthreads_count` and its like.
EXPORT unsigned llvm_amdgcn_update_dpp_i32(int place, unsigned old, unsigned value, int control, int, int, unsigned zero_if_none) {
    enum { ShiftRowLeft = 0x100, ShiftWaveLeft = 0x130, MirrorRow = 0x140, FromRowBefore = 0x142, FromLane31 = 0x143, ShareInRow = 0x150 };
    const Exchange& wave = exchange(place, value);
    int lane = context.lane, row = lane & ~15, amount = control & 15, from;
    if (control - amount == ShiftRowLeft) from = lane + amount < row + 16 ? lane + amount : -1;
    else if (control - amount == ShareInRow) from = row + amount;
    else if (control == ShiftWaveLeft) from = lane < 63 ? lane + 1 : -1;
    else if (control == MirrorRow) from = lane ^ 15;
    else if (control == FromRowBefore) from = row - 1;
    else if (control == FromLane31) from = lane > 31 ? 31 : -1;
    else give_up("the CPU cannot run DPP with the control " + std::to_string(control));
    return from >= 0 && wave.active >> from & 1 ? wave.of<unsigned>(from) : zero_if_none & 1 ? 0 : old;
}
EXPORT unsigned llvm_amdgcn_permlanex16_i32(int place, unsigned old, unsigned value, uint32_t low, uint32_t high) {
    const Exchange& wave = exchange(place, value);
    unsigned lane = context.lane, from = ((lane & ~15) ^ 16) + ((low | uint64_t(high) << 32) >> lane % 16 * 4 & 15);
    return wave.active >> from & 1 ? wave.of<unsigned>(from) : old;
}
