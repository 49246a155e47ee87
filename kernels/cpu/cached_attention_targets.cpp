// The declarations of attention over a cache, and its adapter.
#include "kernels/cpu/adapter.hpp"
#include "kernels/cpu/cached_attention.hpp"

namespace kernfuzz::cpu {
namespace {

Coded coded_input(const Call& call, const std::string& name) {
  const std::string_view dtype = call.input(name.c_str()).dtype();
  Coded coded{call.in(name.c_str()), Encoding::none, call.in((name + "_scale").c_str())};
  if (dtype == "int8") coded.code = Encoding::int8;
  if (dtype == "fp8_e4m3") coded.code = Encoding::fp8_e4m3;
  if (dtype == "fp8_e5m2") coded.code = Encoding::fp8_e5m2;
  return coded;
}

CachedAttention cached_attention_of(const Call& call) {
  const std::string_view causal = call.text("causal");
  const Causal aligned = causal == "top_left" ? Causal::top_left : Causal::bottom_right;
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
          .shared_kv = call.flag("shared_kv"),
          .scale = call.number("scale"),
          .softcap = call.number("softcap"),
          .causal = causal == "none" ? Causal::none : aligned,
          .window_left = call.integer("window_left"),
          .window_right = call.integer("window_right")};
}

bool add_cached(const char* name, const std::string& takes, const std::string& rest,
                decltype(cached_attention_forward)* forward) {
  const std::string common =
      R"("paged_prefill", "leftpad_k", "huge_pool", "causal_top_left", "causal_bottom_right",
         "window", "scale", "softcap", "sinks", "gqa", "unequal_dims")";
  return add(name, declare("attention", common + takes, R"("lse": true, )" + rest),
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

bool add_mla(const char* name, decltype(cached_attention_forward)* forward) {
  return add_cached(name, R"(, "k_scale")",
                    R"("requires": ["paged", "shared_kv"], "kv_dtypes": ["fp8_e4m3"])", forward);
}

}  // namespace kernfuzz::cpu
