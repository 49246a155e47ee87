// Other rules by which a kernel may quantise, and what goes wrong at the ends of a format.
#include "core/cases/quantize.hpp"
#include "ops/shared/quantize.hpp"
#include "properties/check/variants.hpp"

namespace kernfuzz {
namespace {

Reading as_other_rule(std::string id, std::string text, const std::string& key,
                      const Change& change) {
  const std::string advice = key.empty() ? "" : fmt::format(R"(If so, put {} in "quantize".)", key);
  return as_other_case(std::move(id), std::move(text), advice, change);
}

Reading as_inverse(const char* name, std::string text) {
  return as_other_case("inverse_scale", std::move(text),
                       fmt::format("Invert {} in the adapter.", name), [name](Case& e) {
                         if (e.has(name)) e.at(name).values[0] = 1 / e.at(name).values[0];
                       });
}

void add_scale_roundings(const Quantize& own, Readings& readings) {
  constexpr std::array kTexts{"it does not round its scales to powers of two",
                              "it rounds its scales up to powers of two",
                              "it takes its scales from the exponent of amax alone"};
  for (const ScaleRounding rounding :
       {ScaleRounding::nearest, ScaleRounding::up, ScaleRounding::down}) {
    if (rounding == own.rounding ||
        (rounding == ScaleRounding::nearest && scale_dtype(own) == DType::fp8_e8m0))
      continue;
    readings.push_back(as_other_rule("scale_rounding", kTexts[static_cast<size_t>(rounding)],
                                     fmt::format(R"("scale_rounding": "{}")", name_of(rounding)),
                                     [own, rounding](Case& e) {
                                       if (e.params.quantize.format == own.format)
                                         e.params.quantize.rounding = rounding;
                                     }));
  }
}

/// The scales row after row, in a buffer of whole tiles.
std::optional<Expected> with_linear_scales(const Case& c, const Precision& precision) {
  if (!c.params.quantize.swizzled) return std::nullopt;
  Expected expected = run_oracle(c, precision);
  const Reference tiled = expected.outputs.at("out_scale");
  const Shape& shape = expected.outputs.at("out").shape;
  const ScaleGrid grid(c.params.quantize, shape[0], shape[1]);
  Reference& linear = expected.outputs.at("out_scale");
  linear.spare.clear();
  for (int64_t i = 0; i < std::ssize(linear.value); ++i) {
    const int64_t from = grid.at(i / grid.shape[1], i % grid.shape[1]);
    linear.value[i] = tiled.value[from];
    linear.bound[i] = tiled.bound[from];
    linear.size[i] = tiled.size[from];
  }
  return expected;
}

/// The two codes of each byte the other way round.
std::optional<Expected> with_swapped_codes(const Case& c, const Precision& precision) {
  if (!is_quantized(c) || code_dtype(c.params.quantize) != DType::fp4_e2m1) return std::nullopt;
  Expected expected = run_oracle(c, precision);
  Reference& codes = expected.outputs.at("out");
  for (std::vector<double>* numbers : {&codes.value, &codes.bound, &codes.size}) {
    for (size_t i = 0; i < numbers->size(); i += 2) std::swap((*numbers)[i], (*numbers)[i + 1]);
  }
  return expected;
}

}  // namespace

void add_quantize_readings(const Case& c, Readings& readings) {
  if (!is_quantized(c)) return;
  const Quantize& q = c.params.quantize;
  if (c.has("given_scale"))
    readings.push_back(
        as_inverse("given_scale", "it multiplies by given_scale, and does not divide"));
  if (c.has("global_scale"))
    readings.push_back(
        as_inverse("global_scale", "it divides by global_scale, and does not multiply"));
  if (q.block != Quantize::kGiven) add_scale_roundings(q, readings);
  readings.push_back({"scale_layout", "it stores its scales row after row, and not in 128x4 tiles",
                      R"(If so, put "scale_layout": "linear" in "quantize".)", with_linear_scales});
  readings.push_back({"nibble_order",
                      "it puts the first of two codes in the high bits of their byte", "",
                      with_swapped_codes});
}

MaybeCause clamped_nan(const Lab& lab) {
  if (lab.symptom().check != Check::nan_propagates || !is_quantized(lab.smallest()))
    return std::nullopt;
  // A NaN in some other place has been misplaced, and not clamped.
  const std::optional<Infected> infected = with_live_nan(lab.smallest());
  const std::optional<Trial> trial = infected ? lab.observe(infected->c) : std::nullopt;
  if (!trial || !trial->reply.has_results()) return std::nullopt;
  for (const char* name : {"out", "out_scale"}) {
    if (trial->output(name) != nullptr && !all_finite(*trial->output(name))) return std::nullopt;
  }
  // If the target can leave its output unquantised, the NaN must get through then.
  const std::optional<Case> plain =
      lab.domain().without(lab.smallest(), *lab.domain().condition("quantize"));
  if (plain && !lab.passes(*plain)) return std::nullopt;
  return Cause{"nan_clamped",
               "a NaN comes out as a finite code with a finite scale. fmin and fmax drop a NaN, in "
               "a clamp and in amax alike."};
}

MaybeCause unsaturated_code(const Lab& lab) {
  if (!has_wrong_values(lab) || !lab.cured_without("saturation")) return std::nullopt;
  // Every wrong element must be one that should have stopped at the end of its format.
  const Reference right =
      run_oracle(lab.trial()->called, lab.declared().precision).outputs.at(lab.symptom().output);
  const auto is_at_end = [&](int64_t i) {
    return std::abs(right.value[i]) >= largest(right.dtype);
  };
  if (!std::ranges::all_of(lab.wrong(), is_at_end)) return std::nullopt;
  return Cause{"no_saturation",
               "a value past the end of its format wraps round or becomes NaN: with a scale that "
               "leaves room, it is right. Clamp it before the cast."};
}

MaybeCause zero_scale(const Lab& lab) {
  const Tensor* scales = lab.trial() != nullptr ? lab.trial()->output("out_scale") : nullptr;
  if (!is_non_finite(lab) || scales == nullptr || !contains(scales->values, 0.0F) ||
      !lab.cured_without("zero_block"))
    return std::nullopt;
  return Cause{"zero_scale",
               "a block of zeros has a scale of 0, and its codes are 0/0: with other values in "
               "that block, it is right. Give such a block zero codes."};
}

}  // namespace kernfuzz
