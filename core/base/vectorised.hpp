// Runs a loop with the widest vectors that the machine has.
#pragma once

#include <type_traits>

/// For what a vectorised function calls: only code that is inlined gets its instruction set.
#define KERNFUZZ_INLINE __attribute__((always_inline)) inline

namespace kernfuzz {

/// 16, 32 or 64. A test may lower it, while no other thread runs.
int& vector_bytes();

template <int kBytes>
using VectorBytes = std::integral_constant<int, kBytes>;

template <typename Function>
[[gnu::flatten]] auto with_16_bytes(Function function) {
  return function(VectorBytes<16>());
}

#ifdef __x86_64__
template <typename Function>
[[gnu::flatten, gnu::target("avx2,fma")]] auto with_32_bytes(Function function) {
  return function(VectorBytes<32>());
}

template <typename Function>
[[gnu::flatten, gnu::target("avx2,fma,avx512f,avx512dq,avx512bw,avx512vl")]] auto with_64_bytes(
    Function function) {
  return function(VectorBytes<64>());
}
#endif

/// Calls `function(VectorBytes<N>())`, which is compiled once for each width.
template <typename Function>
auto vectorised(Function function) {
#ifdef __x86_64__
  if (vector_bytes() == 64) return with_64_bytes(function);
  if (vector_bytes() == 32) return with_32_bytes(function);
#endif
  return with_16_bytes(function);
}

}  // namespace kernfuzz
