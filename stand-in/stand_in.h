// What the runtime library offers to the compiler and BLAS libraries beside it.
#pragma once

#include <cstdlib>
#include <functional>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#define EXPORT extern "C" __attribute__((visibility("default")))
#define SHARED __attribute__((visibility("default")))

// Opens every exported call: logs it, and plants the fault that was asked for. `failure` is the status of a failed call.
#define GATE_ON(device, failure) \
    if (auto planted = stand_in::gate(__func__, device, failure)) return *planted

namespace stand_in {

enum Error {
    Success = 0,
    InvalidValue = 1,
    OutOfMemory = 2,
    InvalidConfiguration = 9,
    InvalidDeviceFunction = 98,
    NoDevice = 100,
    InvalidDevice = 101,
    InvalidImage = 200,
    NoBinaryForGpu = 209,
    InvalidHandle = 400,
    NotFound = 500,
    Unknown = 999,
};

struct Stream;

// The status to return at once, if the call is not to do its work. `bytes` is the size of an allocation, for the log.
SHARED std::optional<int> gate(const char* call, int device, int failure, size_t bytes = 0);
SHARED int current_device();
// The current device's full target name; empty if there is no device.
SHARED const char* current_target();
// Keeps an error for hipGetLastError, and returns it.
SHARED int fail(int error);
// Adds work to a stream, or to the current device's default stream.
SHARED int submit(Stream* stream, std::function<void()> work);

inline std::string setting(const char* name, const char* otherwise = "") {
    const char* value = std::getenv(name);
    return value ? value : otherwise;
}

inline std::vector<std::string> split(const std::string& text, char separator) {
    std::vector<std::string> parts;
    std::istringstream in(text);
    for (std::string part; std::getline(in, part, separator);) parts.push_back(part);
    return parts;
}

// gfx90a, of gfx90a:xnack-.
inline std::string chip_of(const std::string& target) { return target.substr(0, target.find(':')); }

inline int wave_size_of(const std::string& target) { return target.rfind("gfx9", 0) == 0 ? 64 : 32; }

}  // namespace stand_in
