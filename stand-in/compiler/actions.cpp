// Builds every code object for the host too, from the bitcode that comgr made it from.
// The result of each stage is kept, since the runtime compiles its own kernels whenever it starts.
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <iomanip>

#include "compiler.h"

namespace stand_in {
namespace {

struct File {
    int kind;
    std::string name, bytes;
};

// Calls one of comgr's functions that give a size first, and then the text.
template <class Get, class... Arguments> std::string text_from(Get get, Arguments... arguments) {
    size_t size = 0;
    get(arguments..., &size, nullptr);
    std::string text(size, '\0');
    get(arguments..., &size, text.data());
    return text;
}

std::vector<File> files_in(amd_comgr_data_set_t set) {
    std::vector<File> files;
    for (int number = AMD_COMGR_DATA_KIND_SOURCE; number <= AMD_COMGR_DATA_KIND_LAST; number++) {
        auto kind = amd_comgr_data_kind_t(number);
        size_t count = 0;
        REAL(amd_comgr_action_data_count)(set, kind, &count);
        for (size_t k = 0; k < count; k++) {
            amd_comgr_data_t data;
            REAL(amd_comgr_action_data_get_data)(set, kind, k, &data);
            File file{kind, text_from(REAL(amd_comgr_get_data_name), data).c_str(), text_from(REAL(amd_comgr_get_data), data)};
            // comgr gives empty logs, but does not take them.
            if (!file.bytes.empty()) files.push_back(file);
            REAL(amd_comgr_release_data)(data);
        }
    }
    return files;
}

std::vector<std::string> options_of(amd_comgr_action_info_t info) {
    size_t count = 0;
    REAL(amd_comgr_action_info_get_option_list_count)(info, &count);
    std::vector<std::string> options;
    for (size_t k = 0; k < count; k++) options.push_back(text_from(REAL(amd_comgr_action_info_get_option_list_item), info, k).c_str());
    return options;
}

void add(const File& file, amd_comgr_data_set_t set) {
    amd_comgr_data_t data;
    REAL(amd_comgr_create_data)(amd_comgr_data_kind_t(file.kind), &data);
    REAL(amd_comgr_set_data)(data, file.bytes.size(), file.bytes.data());
    REAL(amd_comgr_set_data_name)(data, file.name.c_str());
    REAL(amd_comgr_data_set_add)(set, data);
    REAL(amd_comgr_release_data)(data);
}

std::string path_for(std::string_view key) { return FOLDER "/cache/" + std::to_string(std::hash<std::string_view>{}(key)); }

// A file that a source includes can change while the source does not. HIP's own headers do not.
bool may_read_files(const std::string& text) {
    for (size_t at = text.find("include"); at != std::string::npos; at = text.find("include", at + 1))
        if (text.compare(at, 13, "include <hip/") != 0) return true;
    return false;
}

// Empty for a stage that cannot be kept.
std::string result_path(amd_comgr_action_kind_t kind, amd_comgr_action_info_t info, const std::vector<File>& inputs) {
    std::string key = std::to_string(kind) + text_from(REAL(amd_comgr_action_info_get_isa_name), info);
    // hiprtc has one header of its own included in every source, and passes its text along with them.
    int forced_headers = 0;
    for (auto& option : options_of(info)) {
        forced_headers += option.starts_with("-include") || option.starts_with("--include=");
        if (forced_headers > 1) return "";
        // Each test has its own folders, and nothing is read from them.
        if (!option.starts_with("-I")) key += option + '\0';
    }
    for (auto& [kind, name, bytes] : inputs) {
        // A header that comes with the source counts only if the source includes it.
        if (kind == AMD_COMGR_DATA_KIND_SOURCE && may_read_files(bytes)) return "";
        // hiprtc makes up a new name for each source that has none.
        key += (name.starts_with("CompileSource") ? "" : name) + '\0' + std::to_string(std::hash<std::string>{}(bytes));
    }
    return path_for(key);
}

bool load(const std::string& path, amd_comgr_data_set_t set) {
    std::ifstream in(path, std::ios::binary);
    if (!in) return false;
    size_t size;
    for (File file; in >> file.kind >> size >> std::quoted(file.name);) {
        file.bytes.resize(size);
        in.read(file.bytes.data(), size);
        add(file, set);
    }
    return true;
}

// Other processes see a file whole, or not at all.
template <class Write> void create(const std::string& path, Write write) {
    std::string partial = path + "." + std::to_string(gettid());
    write(partial);
    std::rename(partial.c_str(), path.c_str());
}

void store(const std::string& path, const std::vector<File>& files) {
    create(path, [&](const std::string& partial) {
        std::ofstream out(partial, std::ios::binary);
        for (auto& [kind, name, bytes] : files) out << ' ' << kind << ' ' << bytes.size() << ' ' << std::quoted(name) << bytes;
    });
}

// The script turns the file of bitcode into a library, in its place.
void build_for_host(const std::string& path, const std::string& bitcode) {
    create(path, [&](std::string partial) {
        std::ofstream(partial, std::ios::binary) << bitcode;
        const char* command[] = {PYTHON, "-IS", FOLDER "/retarget.py", FOLDER "/lib/libstand-in.so", partial.c_str(), nullptr};
        pid_t child;
        int status = -1;
        if (posix_spawn(&child, PYTHON, nullptr, nullptr, const_cast<char**>(command), environ) == 0) waitpid(child, &status, 0);
        if (status != 0) give_up("a kernel cannot be built for the host");
    });
}

amd_comgr_status_t do_or_recall(amd_comgr_action_kind_t kind, amd_comgr_action_info_t info, amd_comgr_data_set_t input, amd_comgr_data_set_t output) {
    std::string path = result_path(kind, info, files_in(input));
    if (load(path, output)) return AMD_COMGR_STATUS_SUCCESS;
    amd_comgr_status_t status = REAL(amd_comgr_do_action)(kind, info, input, output);
    if (status == AMD_COMGR_STATUS_SUCCESS && !path.empty()) store(path, files_in(output));
    return status;
}

void set_options(amd_comgr_action_info_t info, const std::vector<std::string>& options) {
    std::vector<const char*> texts;
    for (auto& option : options) texts.push_back(option.c_str());
    REAL(amd_comgr_action_info_set_option_list)(info, texts.data(), texts.size());
}

// hiprtc asks for two stages in one, which would keep the bitcode out of sight.
amd_comgr_status_t compile_through_bitcode(amd_comgr_action_info_t info, amd_comgr_data_set_t input, amd_comgr_data_set_t output) {
    std::vector<std::string> options = options_of(info), to_bitcode = options;
    to_bitcode.push_back("-emit-llvm");
    set_options(info, to_bitcode);
    amd_comgr_status_t status = do_or_recall(AMD_COMGR_ACTION_COMPILE_SOURCE_TO_RELOCATABLE, info, input, output);
    if (status != AMD_COMGR_STATUS_SUCCESS) return status;

    amd_comgr_data_set_t bitcode;
    REAL(amd_comgr_create_data_set)(&bitcode);
    for (auto& file : files_in(output))
        if (file.kind == AMD_COMGR_DATA_KIND_RELOCATABLE) add({AMD_COMGR_DATA_KIND_BC, file.name + ".bc", file.bytes}, bitcode);
    REAL(amd_comgr_data_set_remove)(output, AMD_COMGR_DATA_KIND_RELOCATABLE);
    set_options(info, {"-O3"});
    status = do_action(AMD_COMGR_ACTION_CODEGEN_BC_TO_RELOCATABLE, info, bitcode, output);
    REAL(amd_comgr_destroy_data_set)(bitcode);
    set_options(info, options);
    return status;
}

}  // namespace

std::string host_code_path(std::string_view code_object) { return path_for(code_object) + ".so"; }

amd_comgr_status_t do_action(amd_comgr_action_kind_t kind, amd_comgr_action_info_t info, amd_comgr_data_set_t input, amd_comgr_data_set_t output) {
    if (kind == AMD_COMGR_ACTION_COMPILE_SOURCE_TO_RELOCATABLE) return compile_through_bitcode(info, input, output);
    if (amd_comgr_status_t status = do_or_recall(kind, info, input, output)) return status;
    // A compilation's stages follow each other on one thread.
    static thread_local std::string bitcode;
    for (auto& file : files_in(input))
        if (kind == AMD_COMGR_ACTION_CODEGEN_BC_TO_RELOCATABLE && file.kind == AMD_COMGR_DATA_KIND_BC) bitcode = file.bytes;
    for (auto& file : files_in(output))
        if (file.kind == AMD_COMGR_DATA_KIND_EXECUTABLE && access(host_code_path(file.bytes).c_str(), F_OK) != 0)
            build_for_host(host_code_path(file.bytes), bitcode);
    return AMD_COMGR_STATUS_SUCCESS;
}

}  // namespace stand_in
