// Attention as a serving engine runs it: new tokens against a paged cache, with no backward pass.
#pragma once

#include "kernels/cpu/kernels.hpp"

namespace kernfuzz::cpu {

enum class Encoding : uint8_t { none, int8, fp8_e4m3, fp8_e5m2 };

/// Floats, or else bytes that are codes. The value of a code is its number times its head's scale.
struct Coded {
  Tensor tensor;
  Encoding code = Encoding::none;
  Tensor scale;  ///< [1] or [heads]; 1 if absent.
};

/// RoPE of Q and K, by tables or by `theta`; with neither, there is none.
struct Rotary {
  Tensor cos;  ///< [positions, pairs]
  Tensor sin;
  float theta = 0;
  float position_scale = 1;
  bool interleaved = false;
};

struct CachedAttention {
  Coded q;     ///< [B,H,Lq,D]; with `cu_seqlens_q`, [T,H,D].
  Coded k;     ///< [pages,Hk,page_size,D]
  Coded v;     ///< As k, with Dv for D.
  Tensor out;  ///< As q, with Dv for D.
  Tensor lse;  ///< [B,H,Lq], or [H,T].
  Tensor sinks;
  Tensor cu_seqlens_q;
  Tensor page_table;  ///< [B, pages per sequence]
  Tensor leftpad_k;   ///< A sequence's keys are its slots from this up to `seqused_k`.
  Tensor seqused_k;
  Tensor mask;  ///< With the next: broadcast to [B, H, the most queries, the most keys].
  Tensor bias;
  Rotary rotary;
  bool shared_kv = false;  ///< V is the first columns of K, so each key is loaded once.
  float scale = 1;
  float softcap = 0;
  Causal causal = Causal::none;
  int64_t window_left = -1;
  int64_t window_right = -1;
};

/// Throws `BadArgument` for a malformed call.
void check_cached_attention(const CachedAttention& a);
/// Likewise, for what must suit the longest sequence. `scores` has only a shape.
void check_score_shapes(const CachedAttention& a, const Tensor& scores);
void cached_attention_forward(const CachedAttention& a, Scratch scratch);

// Targets of this kernel, each of which gets the cases of one feature.
bool add_paged_prefill(const char* name, decltype(cached_attention_forward)* forward);
bool add_quantized_cache(const char* name, decltype(cached_attention_forward)* forward);
bool add_masked_cache(const char* name, decltype(cached_attention_forward)* forward);
bool add_rope_attention(const char* name, decltype(cached_attention_forward)* forward);
bool add_mla(const char* name, decltype(cached_attention_forward)* forward);

}  // namespace kernfuzz::cpu
