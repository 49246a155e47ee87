#pragma once

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace kernfuzz {

/// While it lives, this thread's subnormal results are zero. They cost a hundred cycles each, and
/// in a tuned oracle they lie far below every bound's floor. Subnormal inputs keep their values.
class FlushSubnormals {
 public:
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;
#ifdef __x86_64__
  FlushSubnormals() { _mm_setcsr(before_ | _MM_FLUSH_ZERO_ON); }
  ~FlushSubnormals() { _mm_setcsr(before_); }

 private:
  unsigned before_ = _mm_getcsr();
#else
  FlushSubnormals() {}
#endif
};

}  // namespace kernfuzz
