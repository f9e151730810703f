// Barriers, wave operations and atomics. Only one thread runs at a time, so an atomic is a plain update.
#pragma once

inline void __syncthreads() { stand_in::context.barrier(false); }
inline int __syncthreads_count(int vote) { return stand_in::context.barrier(vote); }
inline int __syncthreads_or(int vote) { return stand_in::context.barrier(vote) != 0; }
inline int __syncthreads_and(int vote) { return stand_in::context.barrier(!vote) == 0; }
inline void __threadfence() {}
inline void __threadfence_block() {}
inline void __threadfence_system() {}
inline unsigned __lane_id() { return stand_in::context.lane; }

#define LINE int line = __builtin_LINE()

inline unsigned long long __ballot(int vote, LINE) {
    const stand_in::Exchange* wave = stand_in::context.exchange(vote != 0, line);
    unsigned long long votes = 0;
    for (int lane = 0; lane < warpSize; lane++) votes |= (wave->values[lane] & 1) << lane;
    return votes & wave->active;
}
inline unsigned long long __activemask(LINE) { return __ballot(1, line); }
inline int __any(int vote, LINE) { return __ballot(vote, line) != 0; }
inline int __all(int vote, LINE) { return __ballot(!vote, line) == 0; }

template <class T> T __shfl(T value, int from, int width = warpSize, LINE) {
    int lane = (__lane_id() & ~(width - 1)) + (from & (width - 1));
    const stand_in::Exchange* wave = stand_in::context.exchange(stand_in::bits_as<unsigned long long>(value), line);
    return stand_in::bits_as<T>(wave->active >> lane & 1 ? wave->values[lane] : 0);
}
template <class T> T __shfl_up(T value, unsigned by, int width = warpSize, LINE) {
    return __shfl(value, __lane_id() % width >= by ? __lane_id() - by : __lane_id(), width, line);
}
template <class T> T __shfl_down(T value, unsigned by, int width = warpSize, LINE) {
    return __shfl(value, __lane_id() % width + by < unsigned(width) ? __lane_id() + by : __lane_id(), width, line);
}
template <class T> T __shfl_xor(T value, int mask, int width = warpSize, LINE) {
    int lane = __lane_id(), from = lane ^ mask;
    return __shfl(value, from / width > lane / width ? lane : from, from / width == lane / width ? width : warpSize, line);
}

#undef LINE

#define ATOMIC(name, update)                                                     \
    template <class T> T name(T* at, typename stand_in::Same<T>::Type value) {   \
        T old = *at;                                                             \
        *at = update;                                                            \
        return old;                                                              \
    }
ATOMIC(atomicAdd, old + value)
ATOMIC(atomicSub, old - value)
ATOMIC(atomicExch, value)
ATOMIC(atomicMin, value < old ? value : old)
ATOMIC(atomicMax, value > old ? value : old)
ATOMIC(atomicAnd, old & value)
ATOMIC(atomicOr, old | value)
ATOMIC(atomicXor, old ^ value)
ATOMIC(atomicInc, old >= value ? 0 : old + 1)
ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)
#undef ATOMIC

template <class T> T atomicCAS(T* at, typename stand_in::Same<T>::Type expected, typename stand_in::Same<T>::Type value) {
    T old = *at;
    if (old == expected) *at = value;
    return old;
}
