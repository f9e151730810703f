// Builds a program's kernels for the host, with g++.
#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>

#include "../code_object.h"
#include "compiler.h"

namespace stand_in {
namespace {

namespace fs = std::filesystem;

// The folder that the stand-in was built into.
fs::path root() {
    Dl_info library;
    dladdr(reinterpret_cast<void*>(root), &library);
    return fs::path(library.dli_fname).parent_path().parent_path();
}

void write_file(const fs::path& path, const std::string& text) {
    fs::create_directories(path.parent_path());
    std::ofstream(path, std::ios::binary) << text;
}

bool run(std::vector<std::string> command, const std::string& log) {
    std::vector<char*> words;
    for (auto& word : command) words.push_back(word.data());
    words.push_back(nullptr);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, 2, log.c_str(), O_WRONLY | O_CREAT | O_APPEND, 0644);
    pid_t child;
    int status = -1;
    if (posix_spawnp(&child, words[0], &files, nullptr, words.data(), environ) == 0) waitpid(child, &status, 0);
    posix_spawn_file_actions_destroy(&files);
    return status == 0;
}

// The data that a code object exports. A kernel has a descriptor among it, named as the kernel is with ".kd" after.
std::vector<fs::path> data_symbols(const std::string& code) {
    auto& header = *reinterpret_cast<const Elf64_Ehdr*>(code.data());
    auto* sections = reinterpret_cast<const Elf64_Shdr*>(code.data() + header.e_shoff);
    std::vector<fs::path> names;
    for (auto* section = sections; section < sections + header.e_shnum; section++) {
        if (section->sh_type != SHT_DYNSYM) continue;
        auto* symbols = reinterpret_cast<const Elf64_Sym*>(code.data() + section->sh_offset);
        for (size_t k = 0; k < section->sh_size / sizeof(Elf64_Sym); k++) {
            fs::path name = code.data() + sections[section->sh_link].sh_offset + symbols[k].st_name;
            if (ELF64_ST_TYPE(symbols[k].st_info) == STT_OBJECT) names.push_back(name);
        }
    }
    return names;
}

// The kernels that can be named, by a name expression or as `extern "C"`, and the variables in no namespace.
std::string module_table(const Program& program) {
    std::string table = "\nextern \"C\" [[gnu::visibility(\"default\")]] const stand_in::Kernel stand_in_kernels[] = {\n";
    std::string variables = "extern \"C\" [[gnu::visibility(\"default\")]] const stand_in::Variable stand_in_variables[] = {\n";
    for (auto& data : data_symbols(program.code)) {
        std::string kernel = data.stem();
        if (!data.has_extension() && !starts_with(kernel, "_"))
            variables += "{\"" + kernel + "\", &::" + kernel + ", sizeof(::" + kernel + ")},\n";
        if (data.extension() != ".kd") continue;
        std::string name = starts_with(kernel, "_Z") ? "" : "::" + kernel;
        for (auto& [expression, symbol] : program.symbols)
            if (symbol == kernel) name = expression;
        std::string entry = "stand_in::Entry<(" + name + ")>";
        if (!name.empty()) table += "{\"" + kernel + "\", " + entry + "::run, " + entry + "::sizes},\n";
    }
    return table + "{}};\n" + variables + "{}};\n";
}

// One block runs at a time, so `__shared__` is `static`. It is also `thread_local`, which gathers a module's shared
// variables where the runtime can find them. `extern __shared__ T name[]` becomes a pointer.
std::string lower_shared_memory(std::string text) {
    const std::string keyword = "__shared__";
    for (size_t at; (at = text.find(keyword)) != std::string::npos;) {
        size_t start = text.find_last_of(";{}\n", at) + 1, end = text.find(';', at);
        std::string declaration = text.substr(start, end - start);
        declaration.erase(at - start, keyword.size());
        if (size_t storage = declaration.find("extern "); storage != std::string::npos) {
            declaration.erase(storage, 7);
            size_t open = declaration.find('['), last = declaration.find_last_not_of(' ', open - 1);
            declaration.replace(last + 1, declaration.find(']', open) - last, ")");
            declaration.insert(declaration.find_last_of(" *", last) + 1, "(*const ");
            declaration += " = stand_in::DynamicShared{}";
        } else {
            declaration.insert(at - start, declaration.find("static ") == std::string::npos ? "static thread_local" : "thread_local");
        }
        text.replace(start, end - start, declaration);
    }
    return text;
}

std::vector<std::string> preprocessor_command(const Program& program, const fs::path& folder) {
    std::string wave = std::to_string(wave_size_of(program.target));
    std::vector<std::string> command{
        "g++", "-E", "-std=c++17", "-include", root() / "device/prelude.h", "-I", folder / "include",
        "-D__HIPCC__", "-D__HIPCC_RTC__", "-D__HIP__", "-D__HIP_DEVICE_COMPILE__", "-D__HIP_PLATFORM_AMD__", "-D__AMDGCN__",
        "-D__" + chip_of(program.compiled_as) + "__", "-D__AMDGCN_WAVEFRONT_SIZE__=" + wave, "-D__AMDGCN_WAVEFRONT_SIZE=" + wave,
        folder / "source.cpp", "-o", folder / "expanded.ii"};
    bool is_value = false;
    for (auto& option : program.options) {
        if (is_value || starts_with(option, "-D") || starts_with(option, "-U") || starts_with(option, "-I") || option == "-include")
            command.push_back(option);
        is_value = option == "-D" || option == "-U" || option == "-I" || option == "-include";
    }
    return command;
}

bool build_in(const fs::path& folder, const Program& program) {
    // The prelude holds all that these declare.
    for (auto header : {"hip_runtime.h", "hip_fp16.h", "hip_bf16.h", "hip_fp8.h"}) write_file(folder / "include/hip" / header, "");
    for (auto& [name, text] : program.headers) write_file(folder / "include" / name, text);
    write_file(folder / "source.cpp", program.source + module_table(program));
    if (!run(preprocessor_command(program, folder), folder / "log")) return false;
    write_file(folder / "lowered.ii", lower_shared_memory(read_file(folder / "expanded.ii")));
    return run({"gcc", "-std=c++17", "-O1", "-w", "-pipe", "-shared", "-fPIC", "-s", "-fvisibility=hidden", "-fno-exceptions", "-fno-rtti",
                "-fno-threadsafe-statics", "-fno-gnu-unique", "-fno-strict-aliasing", "-fno-finite-loops", "-fno-delete-null-pointer-checks", "-fwrapv",
                "-ffp-contract=off", folder / "lowered.ii", "-o", folder / "module.so", "-lm", "-L", root() / "lib", "-lamdhip64"},
               folder / "log");
}

}  // namespace

std::string build_for_host(const Program& program) {
    std::string name = fs::temp_directory_path() / "stand-in-XXXXXX";
    fs::path folder = mkdtemp(name.data());
    Trailer trailer;
    chip_of(program.target).copy(trailer.chip, sizeof trailer.chip - 1);
    trailer.built = build_in(folder, program);
    std::string payload = read_file(folder / (trailer.built ? "module.so" : "log"));
    trailer.bytes = payload.size();
    fs::remove_all(folder);
    return std::string(reinterpret_cast<const char*>(&trailer), sizeof trailer) + payload;
}

}  // namespace stand_in
