// What makes the padding, the pool, the codes and the scales of an attention case well formed.
#include <fmt/ranges.h>
#include "core/base/error.hpp"
#include "ops/attention/cache.hpp"
#include "oracles/attention/scales.hpp"

namespace kernfuzz {
namespace {

/// Each page of a huge pool costs a page of memory.
constexpr int64_t kMostSpreadPages = 1 << 18;

void check_left_padding(const Case& c, const AttentionShape& s) {
  const Params& p = c.params;
  if (!is_paged(c)) reject("params.leftpad_k", "needs page_table");
  if (std::ssize(p.leftpad_k) != s.sequences)
    reject("params.leftpad_k", "has {} entries for {} sequences", p.leftpad_k.size(), s.sequences);
  for (int64_t i = 0; i < s.sequences; ++i) {
    if (p.leftpad_k[i] < 0 || p.leftpad_k[i] > p.seqused_k[i]) {
      reject(fmt::format("params.leftpad_k[{}]", i),
             "is {}, but must be from 0 to {}: seqused_k counts the padding too", p.leftpad_k[i],
             p.seqused_k[i]);
    }
  }
}

void check_codes(const Case& c, const std::string& operand) {
  const Tensor& codes = c.at(operand);
  constexpr std::array kCodes{DType::int8, DType::fp8_e4m3, DType::fp8_e5m2};
  if (!is_float(codes.dtype) && !contains(kCodes, codes.dtype)) {
    reject("tensors." + operand,
           "its dtype is {}, but must be fp32, fp16, bf16, int8, fp8_e4m3 or fp8_e5m2",
           name_of(codes.dtype));
  }
  const Tensor* scales = c.find(operand + "_scale");
  if (scales == nullptr) return;
  const std::string place = "tensors." + operand + "_scale";
  if (is_float(codes.dtype))
    reject(place, "it scales 8-bit codes, and {} is {}", operand, name_of(codes.dtype));
  if (scales->shape != Shape{1} && scales->shape != Shape{codes.shape[1]}) {
    reject(place, "shape is {}, but must be [1], or [{}] with one for each head of {}",
           scales->shape, codes.shape[1], operand);
  }
  for (const float scale : scales->values) {
    if (!(scale > 0 && std::isfinite(scale)))
      reject(place, "it holds {}, but a scale must be positive and finite", scale);
  }
}

}  // namespace

void check_cache(const Case& c, const AttentionShape& s) {
  const Params& p = c.params;
  if (!p.leftpad_k.empty()) check_left_padding(c, s);
  const int64_t pages = is_paged(c) ? c.at("k").shape[0] : 0;
  if (p.huge_pool && (pages < 2 || pages > kMostSpreadPages))
    reject("params.huge_pool", "needs page_table, and from 2 to {} pages", kMostSpreadPages);
  if (c.at("v").dtype != c.at("k").dtype) {
    reject("tensors.v", "its dtype is {}, but must be that of k, {}", name_of(c.at("v").dtype),
           name_of(c.at("k").dtype));
  }
  if (!p.shared_kv && !has_codes(c)) return;
  for (const char* operand : {"q", "k", "v"}) check_codes(c, operand);
  if (p.shared_kv && s.value_dim > s.head_dim) {
    reject("tensors.v", "with shared_kv it is the first columns of k, but has {} and k has {}",
           s.value_dim, s.head_dim);
  }
  if (p.shared_kv && c.has("v_scale"))
    reject("tensors.v_scale", "with shared_kv, V is part of K and has its scale");
  if (c.call.gradients && !c.call.gradients->empty()) {
    reject("call.gradients", "there is no backward pass with {}",
           p.shared_kv ? "shared_kv" : "a q, k or v in a dtype of its own");
  }
}

}  // namespace kernfuzz
