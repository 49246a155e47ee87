// Lets an instrumented plugin load in any process. A worker's own callbacks take the place of
// these.
#include <cstdint>

#pragma GCC visibility push(default)
extern "C" {
[[gnu::weak]] void __sanitizer_cov_8bit_counters_init(uint8_t*, uint8_t*) {}
[[gnu::weak]] void __sanitizer_cov_trace_switch(uint64_t, const uint64_t*) {}
[[gnu::weak]] void __sanitizer_cov_trace_cmp1(uint8_t, uint8_t) {}
[[gnu::weak]] void __sanitizer_cov_trace_cmp2(uint16_t, uint16_t) {}
[[gnu::weak]] void __sanitizer_cov_trace_cmp4(uint32_t, uint32_t) {}
[[gnu::weak]] void __sanitizer_cov_trace_cmp8(uint64_t, uint64_t) {}
[[gnu::weak]] void __sanitizer_cov_trace_const_cmp1(uint8_t, uint8_t) {}
[[gnu::weak]] void __sanitizer_cov_trace_const_cmp2(uint16_t, uint16_t) {}
[[gnu::weak]] void __sanitizer_cov_trace_const_cmp4(uint32_t, uint32_t) {}
[[gnu::weak]] void __sanitizer_cov_trace_const_cmp8(uint64_t, uint64_t) {}
}
#pragma GCC visibility pop
