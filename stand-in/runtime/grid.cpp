// Runs a grid: one block at a time, with a fibre for each thread.
#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstring>

#include "runtime.h"

#ifndef __x86_64__
#error "the stand-in's fibres are written for x86-64"
#endif

// Saves this stack in `*from` and goes on with `to`. swapcontext would make a system call at each switch.
extern "C" void stand_in_switch(void** from, void* to);
asm(R"(
    .pushsection .text
stand_in_switch:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
    .popsection
)");

// The loader's own way to a module's thread-local variables. It takes the module's number and an offset.
extern "C" void* __tls_get_addr(void* place);

namespace stand_in {
namespace {

// Not a multiple of the page size, so that the stacks' tops do not all share cache sets.
constexpr size_t stack_bytes = (256 << 10) + 320;
constexpr int saved_registers = 6;

enum State { Ready, AtExchange, AtBarrier, Done };

struct Fibre {
    void* stack;
    State state;
    uint3 thread;
    int line;
    unsigned long long value;
};

Fibre fibres[max_block];
Fibre* running;
void* scheduler;
const Kernel* kernel;
void** arguments;
Exchange exchanged;
int votes, counted_votes;
alignas(4096) char dynamic_shared[160 << 10];

void yield(State state) {
    running->state = state;
    stand_in_switch(&running->stack, scheduler);
}

int barrier(bool vote) {
    votes += vote;
    yield(AtBarrier);
    return counted_votes;
}

const Exchange* exchange(unsigned long long value, int line) {
    running->value = value;
    running->line = line;
    yield(AtExchange);
    return &exchanged;
}

void fibre_main() {
    kernel->run(arguments);
    yield(Done);
}

void* fresh_stack(unsigned index) {
    static char* const stacks = static_cast<char*>(
        mmap(nullptr, max_block * stack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
    void** top = reinterpret_cast<void**>(stacks + (index + 1) * stack_bytes);
    *--top = nullptr;
    *--top = reinterpret_cast<void*>(fibre_main);
    return top - saved_registers;
}

// Runs the lanes until each has ended or waits for the block.
void run_wave(Fibre* lanes, unsigned count) {
    do {
        int first_line = INT_MAX;
        for (unsigned lane = 0; lane < count; lane++) {
            running = &lanes[lane];
            context.thread = running->thread;
            context.lane = lane;
            if (running->state == Ready) stand_in_switch(&scheduler, running->stack);
            if (running->state == AtExchange) first_line = std::min(first_line, running->line);
        }
        exchanged.active = 0;
        for (unsigned lane = 0; lane < count; lane++) {
            if (lanes[lane].state != AtExchange || lanes[lane].line != first_line) continue;
            exchanged.active |= 1ull << lane;
            exchanged.values[lane] = lanes[lane].value;
            lanes[lane].state = Ready;
        }
    } while (exchanged.active);
}

void run_block(uint3 size, unsigned wave_size) {
    unsigned threads = size.x * size.y * size.z;
    for (unsigned t = 0; t < threads; t++)
        fibres[t] = {fresh_stack(t), Ready, {t % size.x, t / size.x % size.y, t / size.x / size.y}, 0, 0};
    for (bool waiting = true; waiting;) {
        votes = 0;
        for (unsigned t = 0; t < threads; t += wave_size) run_wave(fibres + t, std::min(wave_size, threads - t));
        counted_votes = votes;
        waiting = false;
        for (unsigned t = 0; t < threads; t++) {
            if (fibres[t].state != AtBarrier) continue;
            fibres[t].state = Ready;
            waiting = true;
        }
    }
}

// Only the pages that the launch asked for can be touched, so that a size lost on the way shows.
void allow_shared(size_t bytes) {
    mprotect(dynamic_shared, sizeof dynamic_shared, PROT_NONE);
    mprotect(dynamic_shared, bytes, PROT_READ | PROT_WRITE);
}

// As on a GPU, shared variables start with what an earlier kernel left: here, in its dynamic shared memory.
int inherit_shared(dl_phdr_info* module, size_t, void* wanted) {
    if (!module->dlpi_tls_modid || module->dlpi_tls_modid != *static_cast<size_t*>(wanted)) return 0;
    for (auto* segment = module->dlpi_phdr; segment < module->dlpi_phdr + module->dlpi_phnum; segment++) {
        if (segment->p_type != PT_TLS) continue;
        size_t start[2] = {module->dlpi_tls_modid, 0}, bytes = std::min(segment->p_memsz, sizeof dynamic_shared);
        allow_shared(bytes);
        std::memcpy(__tls_get_addr(start), dynamic_shared, bytes);
    }
    return 1;
}

// AMD's runtime prints these words and aborts.
void die(int signal, siginfo_t* info, void*) {
    std::fflush(stdout);
    if (signal == SIGILL)
        dprintf(2, ":0:rocdevice.cpp : Callback: Queue aborting with error : HSA_STATUS_ERROR_EXCEPTION: An HSAIL operation "
                   "resulted in a hardware exception. code: 0x1016\n");
    else
        dprintf(2, "Memory access fault by GPU node-%d (Agent handle: 0x1) on address %p. Reason: Page not present or "
                   "supervisor privilege.\n", current_device() + 1, info->si_addr);
    std::abort();
}

}  // namespace

Context context{{}, {}, {}, {}, 0, dynamic_shared, barrier, exchange};

void run_grid(void* library, const Kernel& launched, void** values, uint3 grid, uint3 block, unsigned wave_size, size_t shared) {
    struct sigaction ours {}, on_segv, on_ill;
    ours.sa_sigaction = die;
    ours.sa_flags = SA_SIGINFO;
    sigaction(SIGSEGV, &ours, &on_segv);
    sigaction(SIGILL, &ours, &on_ill);

    kernel = &launched;
    arguments = values;
    context.grid_size = grid;
    context.block_size = block;
    size_t module = 0;
    dlinfo(library, RTLD_DI_TLS_MODID, &module);
    dl_iterate_phdr(inherit_shared, &module);
    allow_shared(shared);
    for (unsigned z = 0; z < grid.z; z++)
        for (unsigned y = 0; y < grid.y; y++)
            for (unsigned x = 0; x < grid.x; x++) {
                context.block = {x, y, z};
                run_block(block, wave_size);
            }

    sigaction(SIGSEGV, &on_segv, nullptr);
    sigaction(SIGILL, &on_ill, nullptr);
}

}  // namespace stand_in
