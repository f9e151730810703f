// A `libnvidia-ml` whose sensors say what STAND_IN_SENSORS lists. It has only calls that read.
#include "../stand_in.h"

namespace {

constexpr int not_supported = 3, not_found = 6;

// Gives the sensor's next value, or its last again.
template <class T> int read(const std::string& sensor, T* out) {
    static std::map<std::string, size_t> readings;
    for (const std::string& entry : stand_in::split(stand_in::setting("STAND_IN_SENSORS"), ' ')) {
        if (!entry.starts_with(sensor + "=")) continue;
        auto values = stand_in::split(entry.substr(sensor.size() + 1), ',');
        const std::string& value = values[std::min(readings[sensor]++, values.size() - 1)];
        if (value == "abort") std::abort();
        if (value == "-") break;
        *out = std::stoull(value, nullptr, 0);
        return 0;
    }
    return not_supported;
}

}  // namespace

EXPORT int nvmlInit_v2() { return 0; }
EXPORT int nvmlShutdown() { return 0; }
// The address of the stand-in's CUDA device.
EXPORT int nvmlDeviceGetHandleByPciBusId_v2(const char* address, void**) { return address == std::string("0000:c1:00.0") ? 0 : not_found; }

#define SENSOR(function, name, Value) \
    EXPORT int nvmlDeviceGet##function(void*, Value* out) { return read(name, out); }
SENSOR(PowerUsage, "milliwatts", unsigned)
SENSOR(EnforcedPowerLimit, "most_milliwatts", unsigned)
SENSOR(CurrPcieLinkWidth, "lanes", unsigned)
SENSOR(MaxPcieLinkWidth, "most_lanes", unsigned)
SENSOR(PcieReplayCounter, "replays", unsigned)
SENSOR(CurrentClocksThrottleReasons, "reasons", uint64_t)
EXPORT int nvmlDeviceGetTemperature(void*, int, unsigned* out) { return read("degrees", out); }
EXPORT int nvmlDeviceGetTotalEccErrors(void*, int kind, int, uint64_t* out) { return read(kind ? "uncorrected" : "corrected", out); }
