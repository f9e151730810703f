// A stand-in's code object: the real compiler's ELF file, then a Trailer, then the same kernels built for the host.
#pragma once

#include <elf.h>

#include <cstddef>
#include <cstring>

namespace stand_in {

struct Trailer {
    char magic[16] = "gpuspec standin";
    char chip[32] = {};
    // Whether a shared library follows. If not, it is the host compiler's log.
    size_t built = 0;
    size_t bytes = 0;
};

// HIP passes a code object with no length. The section table comes last in it.
inline size_t elf_size(const char* image) {
    Elf64_Ehdr header;
    std::memcpy(&header, image, sizeof header);
    return header.e_shoff + size_t{header.e_shnum} * header.e_shentsize;
}

}  // namespace stand_in
