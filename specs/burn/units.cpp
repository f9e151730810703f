// Small matrix products on one kind of arithmetic unit, from registers, as fast as it goes.
// A block of four waves multiplies ROWS rows of `a` by the COLUMNS columns of `b`. Each of those is a line of DEPTH elements.
//
// UNIT chooses the instruction. With it, one wave adds to a tile of TILE_ROWS by TILE_COLUMNS
// the product of STEP_BYTES of each line. A lane holds an A, a B and RESULTS sums, and `row` and `column` say which.
// AMD's matrix instructions have been compiled here, but not run on a GPU.
#define VECTOR 1
#define MMA 2
#define MMA_F64 3
#define WGMMA 4
#define MFMA 5
#define WMMA_RDNA3 6
#define WMMA_RDNA4 7

#define QUOTE(text) #text
#define TEXT(macro) QUOTE(macro)

constexpr int LINE_BYTES = DEPTH * ELEMENT_BYTES;

// Part `index` of a line.
template <class Part> __device__ Part part(const char* lines, unsigned line, unsigned index) {
    return ((const Part*)(lines + line * LINE_BYTES))[index];
}

#if UNIT == VECTOR
constexpr int TILE_ROWS = WAVE / 8, TILE_COLUMNS = 8, STEP_BYTES = ELEMENT_BYTES, RESULTS = 1;
typedef TOTAL A, B;
__device__ A load_a(const char* lines, int k, unsigned lane) { return part<A>(lines, lane / 8, k); }
__device__ B load_b(const char* lines, int k, unsigned lane) { return part<B>(lines, lane % 8, k); }
__device__ unsigned row(unsigned lane, int) { return lane / 8; }
__device__ unsigned column(unsigned lane, int) { return lane % 8; }
__device__ void multiply_add(A a, B b, TOTAL* c) { c[0] += a * b; }

#elif UNIT == MMA_F64
constexpr int TILE_ROWS = 8, TILE_COLUMNS = 8, STEP_BYTES = 32, RESULTS = 2;
typedef double A, B;
__device__ A load_a(const char* lines, int k, unsigned lane) { return part<A>(lines, lane / 4, 4 * k + lane % 4); }
__device__ B load_b(const char* lines, int k, unsigned lane) { return load_a(lines, k, lane); }
__device__ unsigned row(unsigned lane, int) { return lane / 4; }
__device__ unsigned column(unsigned lane, int r) { return lane % 4 * 2 + r; }
__device__ void multiply_add(A a, B b, double* c) {
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+d"(c[0]), "+d"(c[1]) : "d"(a), "d"(b));
}

#elif UNIT == MMA || UNIT == WGMMA
// Counted in 32-bit words, every type has the same layout.
constexpr int TILE_ROWS = 16, TILE_COLUMNS = UNIT == MMA ? 8 : 64, STEP_BYTES = 32, RESULTS = TILE_COLUMNS / 2;
typedef uint4 A;
__device__ uint2 words(const char* lines, int k, unsigned lane) {
    return {part<unsigned>(lines, lane / 4, 8 * k + lane % 4), part<unsigned>(lines, lane / 4, 8 * k + 4 + lane % 4)};
}
__device__ A load_a(const char* lines, int k, unsigned lane) {
    uint2 upper = words(lines, k, lane), lower = words(lines + 8 * LINE_BYTES, k, lane);
    return {upper.x, lower.x, upper.y, lower.y};
}
__device__ unsigned row(unsigned lane, int r) { return lane / 4 + r / 2 % 2 * 8; }
__device__ unsigned column(unsigned lane, int r) { return r / 4 * 8 + lane % 4 * 2 + r % 2; }
#if IS_INTEGER
#define SUM(r) "+r"(c[r])
#else
#define SUM(r) "+f"(c[r])
#endif
#define FOUR_SUMS(r) SUM(r), SUM(r + 1), SUM(r + 2), SUM(r + 3)
#define SIXTEEN_SUMS(r) FOUR_SUMS(r), FOUR_SUMS(r + 4), FOUR_SUMS(r + 8), FOUR_SUMS(r + 12)

#if UNIT == MMA
typedef uint2 B;
__device__ B load_b(const char* lines, int k, unsigned lane) { return words(lines, k, lane); }
__device__ void multiply_add(A a, B b, TOTAL* c) {
    asm volatile("mma.sync.aligned.m16n8" TEXT(STEP) ".row.col." TEXT(SUMS) "." TEXT(TERMS) "." TEXT(TERMS) "." TEXT(SUMS)
                 " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : FOUR_SUMS(0) : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
}

#else
// Hopper reaches its fp8 units and its full rate only so. Four waves work together, and read `b` from shared memory,
// in squares of 8 lines by 16 bytes.
typedef unsigned long long B;
__shared__ __align__(128) uint4 squares[LINE_BYTES / 32][8][2][8];
__device__ void share(const char* lines) {
    for (unsigned at = threadIdx.x; at < 64 * LINE_BYTES / 16; at += blockDim.x) {
        unsigned line = at % 64, index = at / 64;
        squares[index / 2][line / 8][index % 2][line % 8] = part<uint4>(lines, line, index);
    }
    asm volatile("fence.proxy.async;" ::: "memory");
}
// Its address, and the distances to the next square along a line and across the lines, all in units of 16 bytes.
__device__ B load_b(const char*, int k, unsigned) {
    return __cvta_generic_to_shared(squares[k]) >> 4 & 0x3fff | 8ull << 16 | 16ull << 32;
}
__device__ void begin(TOTAL* c) { asm volatile("wgmma.fence.sync.aligned;" : SIXTEEN_SUMS(0), SIXTEEN_SUMS(16) :: "memory"); }
__device__ void finish(TOTAL* c) {
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" : SIXTEEN_SUMS(0), SIXTEEN_SUMS(16) :: "memory");
}
// Floats take a sign for each side, and those of 16 bits also whether `b` is transposed.
#if IS_INTEGER
#define OPTIONS ""
#elif ELEMENT_BYTES == 2
#define OPTIONS ", 1, 1, 0"
#else
#define OPTIONS ", 1, 1"
#endif
__device__ void multiply_add(A a, B b, TOTAL* c) {
    asm volatile("wgmma.mma_async.sync.aligned.m64n64" TEXT(STEP) "." TEXT(SUMS) "." TEXT(TERMS) "." TEXT(TERMS)
                 " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21,"
                 " %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, {%32, %33, %34, %35}, %36, 1" OPTIONS ";"
                 : SIXTEEN_SUMS(0), SIXTEEN_SUMS(16) : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(b));
}
#endif

#else
// A line is cut into as many PARTS as there are lanes that share it. matrix-units/ has the same layouts.
typedef _Float16 halves4 __attribute__((ext_vector_type(4)));
typedef _Float16 halves8 __attribute__((ext_vector_type(8)));
typedef _Float16 halves16 __attribute__((ext_vector_type(16)));
typedef short shorts4 __attribute__((ext_vector_type(4)));
typedef short shorts8 __attribute__((ext_vector_type(8)));
typedef short shorts16 __attribute__((ext_vector_type(16)));
typedef int ints2 __attribute__((ext_vector_type(2)));
typedef int ints4 __attribute__((ext_vector_type(4)));
constexpr int PARTS = UNIT == MFMA ? 4 : UNIT == WMMA_RDNA3 ? 1 : 2;
constexpr int TILE_ROWS = 16, TILE_COLUMNS = 16, STEP_BYTES = PARTS * sizeof(PART), RESULTS = 256 / WAVE;
typedef PART A, B;
__device__ A load_a(const char* lines, int k, unsigned lane) { return part<A>(lines, lane % 16, PARTS * k + lane / 16 % PARTS); }
__device__ B load_b(const char* lines, int k, unsigned lane) { return load_a(lines, k, lane); }
__device__ unsigned row(unsigned lane, int r) {
    return UNIT == WMMA_RDNA3 || sizeof(TOTAL) == 8 ? WAVE / 16 * r + lane / 16 : lane / 16 * RESULTS + r;
}
__device__ unsigned column(unsigned lane, int) { return lane % 16; }
__device__ void multiply_add(A a, B b, TOTAL* c) {
    typedef TOTAL Sums __attribute__((ext_vector_type(RESULTS)));
    Sums sums;
    for (int r = 0; r < RESULTS; r++) sums[r] = c[r];
#if UNIT == MFMA
    sums = BUILTIN(a, b, sums, 0, 0, 0);
#elif IS_INTEGER
    sums = BUILTIN(true, a, true, b, sums, false);
#else
    sums = BUILTIN(a, b, sums);
#endif
    for (int r = 0; r < RESULTS; r++) c[r] = sums[r];
}
#endif

#if UNIT != WGMMA
__device__ void share(const char*) {}
__device__ void begin(TOTAL*) {}
__device__ void finish(TOTAL*) {}
#endif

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

constexpr int DOWN = ROWS / 4 / TILE_ROWS, ACROSS = COLUMNS / TILE_COLUMNS, STEPS = LINE_BYTES / STEP_BYTES;

#define EACH(index, count) _Pragma("unroll") for (int index = 0; index < count; index++)
#define EACH_RESULT EACH(m, DOWN) EACH(n, ACROSS) EACH(r, RESULTS)

// Makes its product `turns` times, and compares each with the host's, in `want`. `out` gets the last, or else the first
// that is wrong, and then no later launch touches it. Each launch takes the next of the PIECES of `a`.
// The sums of the turn `planted` start from 1. That tests the comparison, and keeps the compiler from making one turn of all.
__global__ void __launch_bounds__(4 * WAVE) multiply(const void* a, const void* b, const TOTAL* want, TOTAL* out,
                                                     unsigned* launches, unsigned* spoilt, unsigned* unit,
                                                     unsigned turns, unsigned planted) {
    unsigned block = blockIdx.x, launched = launches[block], was_spoilt = spoilt[block];
    unsigned lane = threadIdx.x % WAVE, first_row = threadIdx.x / WAVE * DOWN * TILE_ROWS;
    unsigned piece = (block + launched) % PIECES;
    share((const char*)b);
    __syncthreads();
    if (was_spoilt) return;

    A left[DOWN][STEPS];
    B right[ACROSS][STEPS];
    const char* rows = (const char*)a + (piece * ROWS + first_row) * LINE_BYTES;
    EACH(k, STEPS) {
        EACH(m, DOWN) left[m][k] = load_a(rows + m * TILE_ROWS * LINE_BYTES, k, lane);
        EACH(n, ACROSS) right[n][k] = load_b((const char*)b + n * TILE_COLUMNS * LINE_BYTES, k, lane);
    }
    auto place = [=](int m, int n, int r) {
        return (first_row + m * TILE_ROWS + row(lane, r)) * COLUMNS + n * TILE_COLUMNS + column(lane, r);
    };
    TOTAL wanted[DOWN][ACROSS][RESULTS], c[DOWN][ACROSS][RESULTS];
    EACH_RESULT wanted[m][n][r] = want[piece * ROWS * COLUMNS + place(m, n, r)];

    bool has_erred = false;
    for (unsigned turn = 0; turn < turns; turn++) {
        EACH_RESULT c[m][n][r] = turn == planted;
        begin(c[0][0]);
        EACH(k, STEPS) EACH(m, DOWN) EACH(n, ACROSS) multiply_add(left[m][k], right[n][k], c[m][n]);
        finish(c[0][0]);
        bool is_wrong = false;
        EACH_RESULT is_wrong |= c[m][n][r] != wanted[m][n][r];
        if (!has_erred && (is_wrong || turn == turns - 1)) {
            EACH_RESULT out[block * ROWS * COLUMNS + place(m, n, r)] = c[m][n][r];
        }
        has_erred |= is_wrong;
    }
    if (has_erred) spoilt[block] = 1;
    if (threadIdx.x == 0) {
        unit[block] = compute_unit();
        launches[block] = launched + 1;
    }
}
