// The executor is compiled for AVX2. Its hottest functions are compiled for AVX-512 as well.
#pragma once

#include <cstdlib>

#ifdef __x86_64__
/// Only what is inlined into such a function gets its instruction set.
#define KFEMU_AVX512 gnu::flatten, gnu::target("avx512f,avx512dq,avx512bw,avx512vl")
#else
#define KFEMU_AVX512 gnu::flatten
#endif

namespace kernfuzz::emulator {

/// The variable lets one machine test and time both forms.
inline bool has_avx512() {
#ifdef __x86_64__
  static const bool has = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                          __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512vl") &&
                          std::getenv("KERNFUZZ_EMULATOR_NO_AVX512") == nullptr;
  return has;
#else
  return false;
#endif
}

}  // namespace kernfuzz::emulator
