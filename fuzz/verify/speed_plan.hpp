// Whether two kernels are timed, on what, and how.
#pragma once

#include "fuzz/verify/speed.hpp"

namespace kernfuzz {

/// Of these shapes, each as for `given_workloads`, or else the usual ones. None if the two can
/// neither be timed nor have their emulated work counted. Throws InputError.
std::vector<Workload> workloads_for(const Target& before, const Target& after, const Names& shapes);

/// Times the two, or counts their work if they are emulated, or says why it does neither.
SpeedReport speed_of(const Target& before, const Target& after, std::span<const Workload> workloads,
                     int rounds, Seconds timeout, const std::function<bool()>& stop);

}  // namespace kernfuzz
