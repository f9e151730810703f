// Compiled programs, kept by content in STAND_IN_CACHE, so that tests do not wait for two compilers again.
#include <unistd.h>

#include <cstdio>

#include "compiler.h"

namespace stand_in {
namespace {

// A file that a program includes can change while the program does not. HIP's own headers do not.
bool may_read_files(const std::string& text) {
    for (size_t at = text.find("include"); at != std::string::npos; at = text.find("include", at + 1))
        if (text.compare(at, 13, "include <hip/") != 0) return true;
    return false;
}

// Empty for a program that cannot be kept.
std::string path_of(const Program& program) {
    std::string folder = setting("STAND_IN_CACHE"), key;
    if (folder.empty() || may_read_files(program.source)) return "";
    auto add = [&](const std::string& part) { key += part + '\0'; };
    for (auto& part : {program.source, program.name, program.target, program.compiled_as, setting("STAND_IN_HIPRTC")}) add(part);
    for (auto& [name, text] : program.headers) {
        if (may_read_files(text)) return "";
        add(name);
        add(text);
    }
    for (auto& option : program.options) {
        if (starts_with(option, "-include") || starts_with(option, "--include=")) return "";
        // Each test has its own folders, and nothing is read from them.
        if (!starts_with(option, "-I")) add(option);
    }
    for (auto& [expression, symbol] : program.symbols) add(expression);
    return folder + "/" + std::to_string(std::hash<std::string>{}(key));
}

}  // namespace

bool load_cached(Program& program) {
    std::ifstream in(path_of(program), std::ios::binary);
    if (!in) return false;
    for (auto& [expression, symbol] : program.symbols) std::getline(in, symbol, '\0');
    std::getline(in, program.log, '\0');
    program.code.assign(std::istreambuf_iterator<char>(in), {});
    return true;
}

void store_cached(const Program& program) {
    std::string path = path_of(program), partial = path + "." + std::to_string(gettid());
    if (path.empty()) return;
    std::ofstream out(partial, std::ios::binary);
    for (auto& [expression, symbol] : program.symbols) out << symbol << '\0';
    out << program.log << '\0' << program.code;
    out.close();
    if (out) std::rename(partial.c_str(), path.c_str());
}

}  // namespace stand_in
