// Loading code objects, and launching their kernels.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <set>

#include "../code_object.h"
#include "runtime.h"

namespace stand_in {
namespace {

struct Loaded {
    void* library;
    int file, device;
    std::vector<struct Function*> functions{};
};

struct Function {
    const Kernel* kernel;
    void* library;
    int device;
};

auto& functions = *new std::set<Function*>;

Loaded* load_library(const char* bytes, size_t count) {
    // The file stays open while it is loaded: the loader would take a second library under the same path for the first.
    int file = memfd_create("stand-in module", MFD_CLOEXEC);
    if (file < 0 || write(file, bytes, count) != ssize_t(count)) return nullptr;
    if (void* library = dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW))
        return new Loaded{library, file, current_device()};
    std::fprintf(stderr, "HIP stand-in: %s\n", dlerror());
    return nullptr;
}

int check_launch(uint3 grid, uint3 block, size_t shared) {
    if (!grid.x || !grid.y || !grid.z || !block.x || !block.y || !block.z) return InvalidValue;
    // HIP counts an axis in threads, in 32 bits.
    for (auto axis : {&uint3::x, &uint3::y, &uint3::z})
        if (block.*axis > max_block || (size_t{grid.*axis} * block.*axis) >> 32) return InvalidConfiguration;
    if (block.x * block.y * block.z > max_block) return InvalidConfiguration;
    return shared > max_shared() ? InvalidValue : Success;
}

}  // namespace

EXPORT int hipModuleLoadData(Loaded** out, const char* image) {
    ENTER;
    if (!image || std::memcmp(image, ELFMAG, SELFMAG)) return fail(InvalidImage);
    Trailer trailer;
    const char* end = image + elf_size(image);
    if (std::strcmp(end, trailer.magic)) return fail(InvalidImage);
    std::memcpy(&trailer, end, sizeof trailer);
    const char* payload = end + sizeof trailer;
    if (trailer.chip != chip_of(current_target())) return fail(NoBinaryForGpu);
    if (!trailer.built) {
        std::fprintf(stderr, "HIP stand-in: g++ cannot build this kernel:\n%.*s", int(trailer.bytes), payload);
        return fail(InvalidImage);
    }
    *out = load_library(payload, trailer.bytes);
    return *out ? Success : fail(InvalidImage);
}

EXPORT int hipModuleUnload(Loaded* module) {
    ENTER;
    if (!module) return fail(InvalidHandle);
    finish_device();
    for (Function* function : module->functions) functions.erase(function);
    dlclose(module->library);
    close(module->file);
    delete module;
    return Success;
}

EXPORT int hipModuleGetFunction(Function** out, Loaded* module, const char* symbol) {
    ENTER;
    if (!module) return fail(InvalidHandle);
    for (auto* kernel = static_cast<const Kernel*>(dlsym(module->library, "stand_in_kernels")); kernel->symbol; kernel++) {
        if (std::strcmp(kernel->symbol, symbol)) continue;
        functions.insert(*out = new Function{kernel, module->library, module->device});
        module->functions.push_back(*out);
        return Success;
    }
    return fail(NotFound);
}

EXPORT int hipModuleGetGlobal(void** address, size_t* bytes, Loaded* module, const char* symbol) {
    ENTER;
    if (!module) return fail(InvalidHandle);
    for (auto* variable = static_cast<const Variable*>(dlsym(module->library, "stand_in_variables")); variable->symbol; variable++) {
        if (std::strcmp(variable->symbol, symbol)) continue;
        *address = const_cast<void*>(variable->address);
        *bytes = variable->bytes;
        return Success;
    }
    return fail(NotFound);
}

EXPORT int hipModuleLaunchKernel(Function* function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                                 unsigned block_y, unsigned block_z, unsigned shared, Stream* stream, char** arguments,
                                 void** extra) {
    ENTER;
    if (!functions.count(function)) return fail(InvalidHandle);
    if (function->device != current_device()) return fail(InvalidDevice);
    uint3 grid{grid_x, grid_y, grid_z}, block{block_x, block_y, block_z};
    if (int error = extra ? InvalidValue : check_launch(grid, block, shared)) return fail(error);

    const Kernel* kernel = function->kernel;
    void* library = function->library;
    std::vector<std::vector<char>> values;
    for (size_t k = 0; kernel->argument_sizes[k]; k++) values.emplace_back(arguments[k], arguments[k] + kernel->argument_sizes[k]);
    unsigned wave_size = wave_size_of(current_target());
    return submit(stream, [=]() mutable {
        std::vector<void*> pointers;
        for (auto& value : values) pointers.push_back(value.data());
        run_grid(library, *kernel, pointers.data(), grid, block, wave_size, shared);
    });
}

}  // namespace stand_in
