// Conditions on the codes and scales of an attention case, and on its left padding.
#include "ops/attention/cache.hpp"
#include "oracles/attention/scales.hpp"

namespace kernfuzz {
namespace {

constexpr std::array kScaleNames{"q_scale", "k_scale", "v_scale"};

bool has_head_scales(const Case& c) {
  return std::ranges::any_of(
      kScaleNames, [&](const char* name) { return c.has(name) && c.at(name).values.size() > 1; });
}

void share_first_scale(Case& c) {
  for (const char* name : kScaleNames) {
    if (c.has(name)) c.at(name) = filled(DType::fp32, {1}, c.at(name).values[0]);
  }
}

// Codes without their scale would be far larger numbers, so they take it in.
Condition scale_condition(const std::string& operand, std::string phrase) {
  const std::string name = operand + "_scale";
  return {name, std::move(phrase), Kind::feature, [name](const Case& c) { return c.has(name); },
          [name, operand](Case& c) {
            dequantise(c, operand, c.at(operand).dtype);
            drop_tensor(c, name);
            settle_cache(c);
          }};
}

void unshare_values(Case& c) {
  settle_cache(c);
  c.params.shared_kv = false;
  if (c.has("k_scale")) c.tensors["v_scale"] = c.at("k_scale");
}

}  // namespace

void dequantise(Case& c, const std::string& operand, DType dtype) {
  Tensor& codes = c.at(operand);
  if (const Tensor* scales = scale_tensor(c, operand)) {
    if (contains(codes.strides, 0)) codes.strides.clear();
    const size_t run = element_count(std::span(codes.shape).subspan(2));
    for (size_t i = 0; i < codes.values.size(); ++i)
      codes.values[i] *= scales->values[i / run % scales->values.size()];
  }
  convert(codes, dtype);
}

void dequantise_queries(Case& c) {
  dequantise(c, "q", c.dtype);
  drop_tensor(c, "q_scale");
}

void dequantise_cache(Case& c) {
  for (const char* operand : {"k", "v"}) dequantise(c, operand, c.dtype);
  for (const char* name : {"k_scale", "v_scale"}) drop_tensor(c, name);
}

double peak_scale(const Case& c, std::string_view operand) {
  const Tensor* scales = scale_tensor(c, operand);
  return scales != nullptr ? peak(*scales) : 1;
}

void take_kv_heads(Case& c, const Indices& heads) {
  for (const char* name : {"k", "v"}) c.at(name) = take(c.at(name), 1, heads);
  for (const char* name : {"k_scale", "v_scale"}) {
    if (c.has(name) && c.at(name).shape[0] > 1) c.at(name) = take(c.at(name), 0, heads);
  }
}

Conditions cache_conditions() {
  return {
      {"leftpad_k"},
      {"huge_pool"},
      {"head_scales", "a scale for each head", Kind::feature, has_head_scales, share_first_scale},
      scale_condition("q", "a scale of Q"),
      scale_condition("k", "a scale of K"),
      scale_condition("v", "a scale of V"),
      {"q_dtypes", "Q in a dtype of its own", Kind::feature,
       [](const Case& c) { return c.at("q").dtype != c.dtype; }, dequantise_queries},
      {"kv_dtypes", "K and V in a dtype of their own", Kind::feature,
       [](const Case& c) { return c.at("k").dtype != c.dtype; }, dequantise_cache},
      {"shared_kv", "a V that is part of K", Kind::feature,
       [](const Case& c) { return c.params.shared_kv; }, unshare_values},
  };
}

}  // namespace kernfuzz
