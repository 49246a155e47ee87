// An RMSNorm whose faults are chosen when it is run, as if by patches to one kernel. The targets
// `old` and `new` have those that GATE_OLD and GATE_NEW name, such as "last=1.01 rare_nan".
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <kernfuzz/target.hpp>
#include <span>

namespace {

/// The number after "NAME=", 1 if there is none, and 0 if the fault is not named.
float setting(const char* variable, const std::string& name) {
  const char* value = std::getenv(variable);
  const std::string faults = std::string(" ") + (value != nullptr ? value : "") + " ";
  if (faults.find(" " + name + " ") != std::string::npos) return 1;
  const size_t at = faults.find(" " + name + "=");
  return at == std::string::npos ? 0 : std::strtof(&faults[at + name.size() + 2], nullptr);
}

/// Counted in a file, so that a new worker goes on from where the last one was.
bool is_call_number(const char* variable, float number) {
  const std::string file = std::string("calls-") + variable;
  std::ofstream(file, std::ios::app) << '.';
  return static_cast<float>(std::filesystem::file_size(file)) == number;
}

void add_rare_faults(const char* variable, std::span<float> out) {
  const auto is_due = [&](const char* name) {
    return setting(variable, name) > 0 && is_call_number(variable, setting(variable, name));
  };
  if (is_due("nan_once")) out[0] = NAN;
  if (is_due("wrong_once")) out[0] = std::abs(out[0]) * 1000 + 1;
  if (is_due("crash_once")) std::abort();
  if (is_due("hang_once")) pause();
}

void normalise(const char* variable, const kernfuzz::KernelCall& call) {
  const auto has = [&](const char* name) { return setting(variable, name); };
  const int64_t rows = call.input("x").size(0);
  const int64_t width = call.input("x").size(1);
  const float* x = call.input("x");
  const float* weight = call.input("weight");
  const std::span out(call.output("out").data<float>(), static_cast<size_t>(rows * width));
  for (int64_t first = 0; first < rows * width; first += width) {
    double squares = 0;
    for (int64_t i = first; i < first + width; ++i) squares += std::pow(x[i], 2);
    const double rms = std::sqrt(squares / static_cast<double>(width) + call.number("eps"));
    for (int64_t i = 0; i < width; ++i)
      out[first + i] = static_cast<float>(x[first + i] / rms * (weight != nullptr ? weight[i] : 1));
  }
  const auto scale_all = [&](float factor) {
    for (float& value : out) value *= factor;
  };
  if (has("last") != 0 && width > 1) out[width - 1] *= has("last");
  if (has("all") != 0 && width > 1) scale_all(has("all"));
  if (has("odd") != 0 && width > 1 && width % 8 == 3) out[width - 1] *= has("odd");
  if (has("gross_at") != 0 && width == static_cast<int64_t>(has("gross_at"))) scale_all(-1000);
  if (has("weight_nan") != 0 && weight != nullptr) out[0] = NAN;
  if (has("weight_wrong") != 0 && weight != nullptr && rows > 2) out.back() = out.back() * 2 + 1;
  if (has("refuses_wide") != 0 && width > 1) throw kernfuzz::Refusal("too wide");
  if (has("hang_on_nan") != 0 &&
      std::any_of(out.begin(), out.end(), [](float v) { return std::isnan(v); }))
    pause();
  if (has("swallows_nan") != 0) {
    for (float& value : out) value = std::isnan(value) ? 0 : value;
  }
  if (has("seconds") != 0) usleep(static_cast<useconds_t>(1e6 * has("seconds")));
  add_rare_faults(variable, out);
}

constexpr const char* kGateDeclaration =
    R"({"op": "rms_norm", "dtypes": ["fp32"], "takes": ["weight"], "precision": {"lanes": 1},
        "sizes": {"rows": {"max": 40}, "width": {"max": 300}}})";

}  // namespace

KERNFUZZ_TARGET("old", kGateDeclaration, call) { normalise("GATE_OLD", call); }
KERNFUZZ_TARGET("new", kGateDeclaration, call) { normalise("GATE_NEW", call); }
