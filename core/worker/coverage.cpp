#include "core/worker/coverage.hpp"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "core/runner/channel.hpp"

namespace kernfuzz {
namespace {

// A kernel's threads may race on these, which at worst loses a count.
Trace recorded;
bool instrumented = false;
uintptr_t code_start = 0;
thread_local size_t previous_block = 0;

/// Those that Clang keeps within each instrumented library.
std::vector<std::span<uint8_t>>& inline_counters() {
  static std::vector<std::span<uint8_t>> counters;
  return counters;
}

size_t place_of(const void* address) {
  return (reinterpret_cast<uintptr_t>(address) - code_start) * 0x9e3779b97f4a7c15 >> 40U;
}

void record_block(const void* address) {
  const size_t block = place_of(address);
  uint8_t& counter = recorded.counters[(block ^ previous_block) % Trace::kCounters];
  counter += counter < UINT8_MAX ? 1 : 0;
  previous_block = block / 2;
  instrumented = true;
}

// Compilers fold "a == 3 && b == 80" into one branch, so each comparison's outcome counts too.
void record_comparison(const void* address, int64_t constant, int64_t value) {
  const size_t place = place_of(address) + static_cast<size_t>(constant) * 31;
  const size_t outcome = value < constant ? 0 : (value == constant ? 1 : 2);
  recorded.counters[(place * 3 + outcome) % Trace::kCounters] |= 1U;
  if (constant > 2 && value != constant)
    recorded.comparisons[place % Trace::kComparisons] = {constant, value};
  instrumented = true;
}

}  // namespace

void locate_code(void* library) {
  const link_map* map = nullptr;
  if (dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0) code_start = map->l_addr;
}

void forget_coverage() {
  for (const std::span<uint8_t> counters : inline_counters()) std::ranges::fill(counters, 0);
  recorded = {};
  previous_block = 0;
}

std::span<uint8_t> device_counters() {
  instrumented = true;
  return recorded.counters;
}

void publish_trace(char* arena) {
  if (!instrumented) return;
  size_t index = 0;
  for (const std::span<uint8_t> counters : inline_counters()) {
    for (uint8_t& counter : counters) {
      uint8_t& shared = recorded.counters[index++ % Trace::kCounters];
      shared = std::max(shared, std::exchange(counter, 0));
    }
  }
  *reinterpret_cast<Trace*>(arena + kTracePosition) = std::exchange(recorded, {});
  reinterpret_cast<ArenaHeader*>(arena)->traced = 1;
  previous_block = 0;
}

}  // namespace kernfuzz

// The interface is Clang's SanitizerCoverage, of which GCC has trace-pc and trace-cmp. The
// callbacks that do nothing are there so that a library built with -fsanitize=fuzzer-no-link loads.
extern "C" {

thread_local uintptr_t __sancov_lowest_stack = 0;

void __sanitizer_cov_trace_pc() { kernfuzz::record_block(__builtin_return_address(0)); }

void __sanitizer_cov_8bit_counters_init(uint8_t* first, uint8_t* last) {
  auto& all = kernfuzz::inline_counters();
  if (all.empty() || all.back().data() != first) all.emplace_back(first, last);
  kernfuzz::instrumented = true;
}

void __sanitizer_cov_trace_const_cmp4(uint32_t constant, uint32_t value) {
  kernfuzz::record_comparison(__builtin_return_address(0), static_cast<int32_t>(constant),
                              static_cast<int32_t>(value));
}

void __sanitizer_cov_trace_const_cmp8(uint64_t constant, uint64_t value) {
  kernfuzz::record_comparison(__builtin_return_address(0), static_cast<int64_t>(constant),
                              static_cast<int64_t>(value));
}

// `labels` holds their count, their width in bits, and then the labels.
void __sanitizer_cov_trace_switch(uint64_t value, const uint64_t* labels) {
  for (const uint64_t label : std::span(labels + 2, labels[0])) {
    kernfuzz::record_comparison(__builtin_return_address(0), static_cast<int64_t>(label),
                                static_cast<int64_t>(value));
  }
}

void __sanitizer_cov_pcs_init(const uintptr_t*, const uintptr_t*) {}
void __sanitizer_cov_trace_pc_indir(uintptr_t) {}
void __sanitizer_cov_trace_const_cmp1(uint8_t, uint8_t) {}
void __sanitizer_cov_trace_const_cmp2(uint16_t, uint16_t) {}
void __sanitizer_cov_trace_cmp1(uint8_t, uint8_t) {}
void __sanitizer_cov_trace_cmp2(uint16_t, uint16_t) {}
void __sanitizer_cov_trace_cmp4(uint32_t, uint32_t) {}
void __sanitizer_cov_trace_cmp8(uint64_t, uint64_t) {}
void __sanitizer_cov_trace_cmpf(float, float) {}
void __sanitizer_cov_trace_cmpd(double, double) {}
}
