// One layer norm with several faults that can be switched on, as the states of a kernel under
// repair.
#include <cmath>
#include <kernfuzz/target.hpp>
#include <random>

namespace {

// NOLINTNEXTLINE(performance-enum-size): flags
enum : unsigned {
  kOnePass = 1U << 0U,
  kOnePassWhenWide = 1U << 1U,
  kBackwards = 1U << 2U,  // not a fault: it only rounds differently
  kWideBiasDropped = 1U << 3U,
  kNanWithOddRows = 1U << 4U,
  kRefusesWide = 1U << 5U,
  kRacy = 1U << 6U,
  kTruncates = 1U << 7U,
};

float variance_of(unsigned faults, const float* x, int64_t width, float& mean) {
  const auto at = [&](int64_t i) { return x[(faults & kBackwards) != 0 ? width - 1 - i : i]; };
  const auto count = static_cast<float>(width);
  mean = 0;
  for (int64_t i = 0; i < width; ++i) mean += at(i);
  mean /= count;
  const bool one_pass =
      (faults & kOnePass) != 0 || ((faults & kOnePassWhenWide) != 0 && width > 200);
  const float centre = one_pass ? 0 : mean;
  float squares = 0;
  for (int64_t i = 0; i < width; ++i) squares += (at(i) - centre) * (at(i) - centre);
  return squares / count - (one_pass ? mean * mean : 0);
}

void normalise(unsigned faults, const kernfuzz::KernelCall& call) {
  const int64_t rows = call.input("x").size(0);
  const int64_t width = call.input("x").size(1);
  if ((faults & kRefusesWide) != 0 && width > 100) throw kernfuzz::Refusal("too wide");
  const float* bias =
      (faults & kWideBiasDropped) != 0 && width > 8 ? nullptr : call.input("bias").data<float>();
  const float eps = call.number("eps");
  auto* out = call.output("out").data<float>();
  for (int64_t row = 0; row < rows; ++row) {
    const float* x = call.input("x").data<float>() + row * width;
    float mean = 0;
    const float rstd = 1 / std::sqrt(variance_of(faults, x, width, mean) + eps);
    for (int64_t i = 0; i < width; ++i) {
      const float value = (x[i] - mean) * rstd + (bias != nullptr ? bias[i] : 0);
      out[row * width + i] = (faults & kTruncates) != 0 ? std::nextafter(value, 0.0F) : value;
    }
  }
  if ((faults & kNanWithOddRows) != 0 && rows % 2 == 1 && rows > 1) out[0] = NAN;
  if ((faults & kRacy) != 0 && rows > 1 && std::random_device()() % 2 == 0) out[0] += 1e6F;
}

bool add(const char* name, unsigned faults) noexcept {
  return kernfuzz::add_target(
      name,
      R"({"op": "layer_norm", "dtypes": ["fp32"], "takes": ["bias"], "precision": {"lanes": 1}})",
      [faults](const kernfuzz::KernelCall& call) { normalise(faults, call); });
}

[[maybe_unused]] const bool added =
    add("sound", 0) && add("one_pass", kOnePass) && add("one_pass_when_wide", kOnePassWhenWide) &&
    add("one_pass_backwards", kOnePass | kBackwards) && add("bias_dropped", kWideBiasDropped) &&
    add("one_pass_and_bias_dropped", kOnePass | kWideBiasDropped) &&
    add("nan_and_bias_dropped", kNanWithOddRows | kWideBiasDropped) &&
    add("refuses_wide", kRefusesWide) && add("racy", kRacy) && add("truncates", kTruncates);

}  // namespace
