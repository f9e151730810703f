// The number of the SM or CU that runs this thread. AMD's has the die, the shader engine and the CU in its bits.
__device__ inline unsigned compute_unit() {
#ifdef __HIP__
    return __smid();
#else
    unsigned sm;
    asm volatile("mov.u32 %0, %%smid;" : "=r"(sm));
    return sm;
#endif
}

typedef unsigned long long Place;

// What a word holds after a sweep. memory.kdl has the same formula, for the host.
__device__ unsigned pattern(Place place, unsigned sweep, unsigned key) {
    unsigned mixed = key + (RANDOM ? sweep : sweep / 4) * 0x9e3779b1u;
    if (RANDOM) mixed += unsigned(place) * 0x85ebca6bu + unsigned(place >> 32);
    mixed = (mixed ^ mixed >> 15) * 0xc2b2ae35u;
    mixed ^= mixed >> 13;
    return RANDOM || sweep % 2 == 0 ? mixed : ~mixed;
}

// Each block has a stretch of `x`. It reads what its last sweep left there, and writes the next pattern right after.
// Sweeps go up and down in turn. A block counts the words that it misreads, and notes the first.
__global__ void sweep(uint4* x, unsigned quads, const unsigned* key, unsigned* sweeps, unsigned* wrong,
                      Place* place, unsigned* after_sweep, unsigned* read, unsigned* unit) {
    unsigned block = blockIdx.x, done = sweeps[block], seed = *key;
    __syncthreads();
    for (unsigned step = threadIdx.x; step < quads; step += blockDim.x) {
        Place quad = Place(block) * quads + (done % 2 ? quads - 1 - step : step);
        uint4 old = x[quad];
        unsigned words[4] = {old.x, old.y, old.z, old.w};
        for (int k = 0; k < 4; k++) {
            Place word = 4 * quad + k;
            if (done > 0 && words[k] != pattern(word, done, seed) && atomicAdd(wrong + block, 1) == 0) {
                place[block] = word;
                after_sweep[block] = done;
                read[block] = words[k];
                unit[block] = compute_unit();
            }
            words[k] = pattern(word, done + 1, seed);
        }
        x[quad] = make_uint4(words[0], words[1], words[2], words[3]);
    }
    if (threadIdx.x == 0) sweeps[block] = done + 1;
}
