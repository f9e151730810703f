// Shared by the files of libhiprtc.
#pragma once

#include <fstream>
#include <map>

#include "../stand_in.h"

namespace stand_in {

struct Program {
    std::string source, name;
    // Text by include name.
    std::map<std::string, std::string> headers{};
    std::vector<std::string> options{};
    std::string target{}, compiled_as{};
    // Symbol by name expression; the symbols are empty until it is compiled.
    std::map<std::string, std::string> symbols{};
    std::string log{}, code{};
};

// What goes after the real code object: the program's kernels, built by g++.
std::string build_for_host(const Program& program);

// Fills in a program's symbols, log and code, if the same one was compiled before.
bool load_cached(Program& program);
void store_cached(const Program& program);

inline std::string read_file(const std::string& path) {
    std::ostringstream text;
    text << std::ifstream(path, std::ios::binary).rdbuf();
    return text.str();
}

inline bool starts_with(const std::string& text, const char* start) { return text.rfind(start, 0) == 0; }

}  // namespace stand_in
