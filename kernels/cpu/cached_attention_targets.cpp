// The declarations of attention over a cache, and its adapter.
#include "kernels/cpu/adapter.hpp"
#include "kernels/cpu/cached_attention.hpp"
#include "kernels/cpu/quantize_adapter.hpp"

namespace kernfuzz::cpu {
namespace {

constexpr const char* kCacheFeatures =
    R"("paged_prefill", "leftpad_k", "huge_pool", "causal_top_left", "causal_bottom_right",
       "window", "scale", "softcap", "sinks", "gqa", "unequal_dims")";

Coded coded_input(const Call& call, const std::string& name) {
  const std::string_view dtype = call.input(name.c_str()).dtype();
  Coded coded{call.in(name.c_str()), Encoding::none, call.in((name + "_scale").c_str())};
  if (dtype == "int8") coded.code = Encoding::int8;
  if (dtype == "fp8_e4m3") coded.code = Encoding::fp8_e4m3;
  if (dtype == "fp8_e5m2") coded.code = Encoding::fp8_e5m2;
  return coded;
}

CachedAttention cached_attention_of(const Call& call) {
  return {.q = coded_input(call, "q"),
          .k = coded_input(call, "k"),
          .v = coded_input(call, "v"),
          .out = call.out("out"),
          .lse = call.out("lse"),
          .sinks = call.in("sinks"),
          .cu_seqlens_q = call.in("cu_seqlens_q"),
          .page_table = call.in("page_table"),
          .leftpad_k = call.in("leftpad_k"),
          .seqused_k = call.in("seqused_k"),
          .mask = call.in("mask"),
          .bias = call.in("bias"),
          .rotary = {call.in("cos"), call.in("sin"), call.number("rope_theta"),
                     call.number("rope_scale"),
                     std::string_view(call.text("rotary_style")) == "interleaved"},
          .shared_kv = call.flag("shared_kv"),
          .scale = call.number("scale"),
          .softcap = call.number("softcap"),
          .causal = causal_of(call.text("causal")),
          .window_left = call.integer("window_left"),
          .window_right = call.integer("window_right")};
}

bool add_cached(const char* name, const std::string& takes, const std::string& rest,
                decltype(cached_attention_forward)* forward) {
  return add(name, declare("attention", kCacheFeatures + takes, R"("lse": true, )" + rest),
             [=](Call& call) { forward(cached_attention_of(call), call.allocator()); });
}

}  // namespace

bool add_paged_prefill(const char* name, decltype(cached_attention_forward)* forward) {
  return add_cached(name, "", R"("requires": ["paged_prefill"])", forward);
}

bool add_quantized_cache(const char* name, decltype(cached_attention_forward)* forward) {
  return add_cached(name, R"(, "q_scale", "k_scale", "v_scale", "head_scales")",
                    R"("requires": ["paged"], "q_dtypes": ["int8", "fp8_e4m3", "fp8_e5m2"],
                       "kv_dtypes": ["int8", "fp8_e4m3", "fp8_e5m2", "fp16", "bf16"])",
                    forward);
}

bool add_masked_cache(const char* name, decltype(cached_attention_forward)* forward) {
  return add_cached(name, R"(, "mask", "bias", "batched_mask")",
                    R"("requires": ["paged", "ragged_mask"])", forward);
}

bool add_rope_attention(const char* name, decltype(cached_attention_forward)* forward) {
  return add_cached(
      name, R"(, "cos", "sin", "rope_theta", "rope_scale", "rotary_style", "partial_rotation")",
      R"("requires": ["paged"])", forward);
}

bool add_quantized_attention(const char* name, decltype(quantize_forward)* forward) {
  const std::string declaration =
      declare("attention", kCacheFeatures,
              std::string(R"("lse": true, "requires": ["paged"], )") + kGivenScales);
  return add(name, declaration, [=](Call& call) {
    CachedAttention a = cached_attention_of(call);
    a.out = contiguous_like(call.allocator().floats(a.out.count()), a.out);
    cached_attention_forward(a, call.allocator());
    forward(quantize_of(call, a.out), call.allocator());
  });
}

bool add_mla(const char* name, decltype(cached_attention_forward)* forward) {
  return add_cached(name, R"(, "k_scale")",
                    R"("requires": ["paged", "shared_kv"], "kv_dtypes": ["fp8_e4m3"])", forward);
}

}  // namespace kernfuzz::cpu
