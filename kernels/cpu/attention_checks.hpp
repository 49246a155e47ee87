// Refuses a malformed attention call before any index is trusted.
#pragma once

#include "kernels/cpu/arguments.hpp"
#include "kernels/cpu/attention_layout.hpp"

namespace kernfuzz::cpu {

inline void check_operands(const Layout& layout) {
  const Attention& a = layout.a;
  require(std::min(layout.heads, layout.kv_heads) > 0, "there must be at least one head");
  require(layout.heads % layout.kv_heads == 0, "the heads of k do not divide those of q");
  const auto with_width = [](Tensor tensor, int64_t width) {
    tensor.shape[tensor.rank - 1] = width;
    return tensor;
  };
  require_like("q", a.q, a.q);
  require_like("k", a.k, with_width(a.k, layout.head_dim));
  require_like("v", a.v, with_width(a.k, layout.value_dim));
  require_like("out", a.out, with_width(a.q, layout.value_dim));
  if (layout.packed) {
    require_shape("lse", a.lse, {layout.heads, layout.queries});
  } else {
    require(layout.paged || a.k.shape[0] == layout.sequences, "q and k differ in batch size");
    require_shape("lse", a.lse, {layout.sequences, layout.heads, layout.queries});
  }
}

inline void check_options(const Layout& layout) {
  const Attention& a = layout.a;
  require(a.softcap >= 0, "softcap is negative");
  require(a.window_left >= -1 && a.window_right >= -1, "a window side is below -1");
  require(!(layout.packed || layout.paged) || !(a.key_mask || a.mask || a.bias),
          "packed and paged attention take no key_mask, mask or bias");
  require_shape("key_mask", a.key_mask, {layout.sequences, layout.keys}, Holds::booleans);
  require_broadcast("mask", a.mask, layout.score_shape(), Holds::booleans);
  require_broadcast("bias", a.bias, layout.score_shape(), Holds::floats);
  require_shape("alibi_slopes", a.alibi_slopes, {layout.heads});
  require_shape("sinks", a.sinks, {layout.heads});
}

inline void check_boundaries(const char* name, const Tensor& tensor, int64_t sequences,
                             int64_t tokens) {
  require(sequences > 0, "cu_seqlens needs at least two entries");
  require_shape(name, tensor, {sequences + 1}, Holds::integers);
  const Line ends = tensor.line();
  require(ends.integer(0) == 0, "cu_seqlens must start at 0");
  for (int64_t i = 0; i < sequences; ++i) {
    require(ends.integer(i) <= ends.integer(i + 1), "cu_seqlens decreases");
  }
  require(ends.integer(sequences) <= tokens, "cu_seqlens ends past the last token");
}

// Entries past a sequence's last page are never read, so they may hold anything.
inline void check_pages(const Attention& a, const Sequence& s) {
  for (int64_t i = 0; i * a.k.shape[2] < s.keys; ++i) {
    const int64_t page = a.page_table.line(s.index).integer(i);
    require(page >= 0 && page < a.k.shape[0], "page_table names a page that does not exist");
  }
}

inline void check_sequences(const Layout& layout) {
  const Attention& a = layout.a;
  if (layout.packed) {
    check_boundaries("cu_seqlens_q", a.cu_seqlens_q, layout.sequences, layout.queries);
    check_boundaries("cu_seqlens_k", a.cu_seqlens_k, layout.sequences, layout.keys);
  }
  if (layout.paged) {
    require(!layout.packed && a.seqused_k, "paged attention needs a dense q, and seqused_k");
    require_shape("page_table", a.page_table, {layout.sequences, a.page_table.width()},
                  Holds::integers);
  }
  require_shape("seqused_k", a.seqused_k, {layout.sequences}, Holds::integers);
  for (int64_t i = 0; i < layout.sequences; ++i) {
    const Sequence s = layout.sequence(i);
    require(s.keys >= 0 && s.keys <= s.stored_keys, "seqused_k is outside its sequence");
    if (layout.paged) check_pages(a, s);
  }
}

inline void check_attention(const Attention& a) {
  require(!a.cu_seqlens_q == !a.cu_seqlens_k, "cu_seqlens_q and cu_seqlens_k go together");
  const int rank = a.cu_seqlens_q ? 3 : 4;
  require(a.q.rank == rank && a.k.rank == rank && a.v.rank == rank && a.out.rank == rank,
          "q, k, v and out must be [B,H,L,D], or [T,H,D] with cu_seqlens");
  const Layout layout(a);
  check_operands(layout);
  check_sequences(layout);
  check_options(layout);
}

inline void check_gradients(const Attention& a, const AttentionGradients& grad) {
  require(!a.page_table, "paged attention has no backward pass");
  require(static_cast<bool>(grad.out), "the backward pass needs grad_out");
  require_like("grad_out", grad.out, a.out);
  require_like("grad_q", grad.q, a.q);
  require_like("grad_k", grad.k, a.k);
  require_like("grad_v", grad.v, a.v);
  require_like("grad_bias", grad.bias, a.bias);
  require_like("grad_sinks", grad.sinks, a.sinks);
}

}  // namespace kernfuzz::cpu
