#include "core/base/vectorised.hpp"

namespace kernfuzz {
namespace {

int widest_vector_bytes() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 16;
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
  return avx512 ? 64 : 32;
#else
  return 16;
#endif
}

}  // namespace

int& vector_bytes() {
  static int bytes = widest_vector_bytes();
  return bytes;
}

}  // namespace kernfuzz
