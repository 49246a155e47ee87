// Refuses a malformed call of attention over a cache before any index is trusted.
#include "kernels/cpu/attention_checks.hpp"
#include "kernels/cpu/cached_attention.hpp"

namespace kernfuzz::cpu {
namespace {

void check_scale(const char* name, const Coded& of) {
  if (!of.scale) return;
  require(of.code != Encoding::none, "a scale needs 8-bit codes");
  require_shape(name, of.scale, {of.scale.width() == 1 ? 1 : of.tensor.shape[1]});
}

void check_cached_operands(const CachedAttention& a) {
  const Tensor& q = a.q.tensor;
  const Tensor& k = a.k.tensor;
  const Tensor& v = a.v.tensor;
  require(q.rank == (a.cu_seqlens_q ? 3 : 4), "q must be [B,H,L,D], or [T,H,D] with cu_seqlens_q");
  require(k.rank == 4 && v.rank == 4, "k and v must be [pages,H,page size,D]");
  require(std::min({q.shape[1], k.shape[1], k.shape[2], k.width(), v.width()}) > 0,
          "there must be at least one head, of at least one element, in pages of at least one key");
  require(q.shape[1] % k.shape[1] == 0, "the heads of k do not divide those of q");
  require(k.width() == q.width(), "q and k differ in head size");
  require(std::equal(k.shape.begin(), k.shape.begin() + 3, v.shape.begin()),
          "k and v differ in their pages");
  Tensor out = q;
  out.shape[q.rank - 1] = v.width();
  require_like("out", a.out, out);
  const bool v_is_in_k = v.data == k.data && v.strides == k.strides && v.width() <= k.width();
  require(!a.shared_kv || v_is_in_k, "with shared_kv, v must be the first columns of k");
  check_scale("q_scale", a.q);
  check_scale("k_scale", a.k);
  check_scale("v_scale", a.v);
}

// Entries of the table outside a sequence's keys are never read, so they may hold anything.
void check_cached_keys(const CachedAttention& a, int64_t sequence) {
  const Tensor& pool = a.k.tensor;
  const int64_t first = a.leftpad_k ? a.leftpad_k.line().integer(sequence) : 0;
  const int64_t last = a.seqused_k.line().integer(sequence);
  require(last <= a.page_table.width() * pool.shape[2], "seqused_k is outside its sequence");
  require(first >= 0 && first <= last, "leftpad_k is not between 0 and seqused_k");
  for (int64_t i = first / pool.shape[2]; first < last && i * pool.shape[2] < last; ++i) {
    const int64_t page = a.page_table.line(sequence).integer(i);
    require(page >= 0 && page < pool.shape[0], "page_table names a page that does not exist");
  }
}

}  // namespace

void check_score_shapes(const CachedAttention& a, const Tensor& scores) {
  require_broadcast("mask", a.mask, scores, Holds::booleans);
  require_broadcast("bias", a.bias, scores, Holds::floats);
  const Tensor& cos = a.rotary.cos;
  require_like("sin", a.rotary.sin, cos);
  if (!cos) return;
  require(a.rotary.sin && cos.rank == 2 && 2 * cos.width() <= a.q.tensor.width(),
          "cos and sin must be [positions, pairs]");
  require(cos.shape[0] >= std::max(scores.shape[2], scores.shape[3]), "cos has too few positions");
}

void check_cached_attention(const CachedAttention& a) {
  require(a.page_table && a.seqused_k, "it needs page_table and seqused_k");
  check_cached_operands(a);
  const Tensor& q = a.q.tensor;
  const int64_t sequences = a.cu_seqlens_q ? a.cu_seqlens_q.width() - 1 : q.shape[0];
  if (a.cu_seqlens_q) {
    check_boundaries("cu_seqlens_q", a.cu_seqlens_q, sequences, q.shape[0]);
    require_shape("lse", a.lse, {q.shape[1], q.shape[0]});
  } else {
    require_shape("lse", a.lse, {sequences, q.shape[1], q.shape[2]});
  }
  require_shape("page_table", a.page_table, {sequences, a.page_table.width()}, Holds::integers);
  require_shape("seqused_k", a.seqused_k, {sequences}, Holds::integers);
  require_shape("leftpad_k", a.leftpad_k, {sequences}, Holds::integers);
  require_shape("sinks", a.sinks, {q.shape[1]});
  require(a.softcap >= 0, "softcap is negative");
  require(a.window_left >= -1 && a.window_right >= -1, "a window side is below -1");
  for (int64_t i = 0; i < sequences; ++i) check_cached_keys(a, i);
}

}  // namespace kernfuzz::cpu
