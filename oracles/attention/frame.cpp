#include "oracles/attention/frame.hpp"

namespace kernfuzz {
namespace {

void mark_spare_tokens(AttentionFrame& f) {
  const auto mark = [](Reference* output, int64_t used) {
    if (output == nullptr) return;
    const int64_t per_token = output->shape[1] * output->shape[2];
    output->spare = index_range(used * per_token, std::ssize(output->value));
  };
  const int64_t queries = f.c.params.cu_seqlens_q.back();
  mark(&f.out, queries);
  mark(f.grad_q, queries);
  if (has_packed_keys(f.c)) {
    mark(f.grad_k, f.c.params.cu_seqlens_k.back());
    mark(f.grad_v, f.c.params.cu_seqlens_k.back());
  }
  for (int64_t head = 0; head < f.shape.heads; ++head) {
    for (int64_t i = queries; i < f.shape.queries; ++i)
      f.lse.spare.push_back(head * f.shape.queries + i);
  }
}

/// Allows for the partial sums of a matrix product being stored in the dtype so many times. The
/// product may be one that is yet to be multiplied by `scale`.
void allow_for_partial_sums(AttentionFrame& f, Reference* output, double times, double scale) {
  if (output == nullptr || times == 0) return;
  const double lost = times * f.floor * std::max(std::abs(scale), 1.0);
  for (double& bound : output->bound) bound += lost;
  for (SumRule& rule : output->sums) rule.bound += static_cast<double>(rule.count) * lost;
  const double limit = f.narrow.limit * std::min(std::abs(scale), 1.0);
  const auto overflows = [&](double size) { return size > limit; };
  extreme_if(f.expected, f.narrow.accumulator && std::ranges::any_of(output->size, overflows),
             kExtremeSum);
}

void allow_for_narrow_sums(AttentionFrame& f) {
  const int64_t group = f.shape.heads / f.shape.kv_heads;
  const double across = f.narrow.roundings(f.shape.keys);
  const double down = f.narrow.roundings(f.shape.queries * group) +
                      (f.narrow.products && group > 1 ? static_cast<double>(group) : 0);
  allow_for_partial_sums(f, &f.out, across, 1);
  allow_for_partial_sums(f, f.grad_q, across, f.scale);
  allow_for_partial_sums(f, f.grad_k, down, f.scale);
  allow_for_partial_sums(f, f.grad_v, down, 1);
}

}  // namespace

AttentionFrame::AttentionFrame(const Case& given, const Precision& precision,
                               const Tensor* given_out)
    : c(given),
      kernel_out(given_out),
      scaled_q(precision.narrow_scaled_q ? c.dtype : DType::fp32),
      matmul(c.dtype == DType::fp32 ? precision.matmul : MatrixProduct::fp32),
      narrow_row_sum(precision.narrow_row_sum && c.dtype != DType::fp32),
      narrow(c.dtype, precision) {
  std::ranges::fill(lse.value, -INFINITY);
  out.low.resize(out.value.size());
  out.high.resize(out.value.size());
}

void AttentionFrame::open(HeadGroup& group, const Sequence& sequence, int64_t kv_head) const {
  const int64_t weights = sequence.keys + (sinks != nullptr ? 1 : 0);
  const int64_t rows = sequence.queries * (shape.heads / shape.kv_heads);
  group.sequence = sequence;
  group.kv_head = kv_head;
  group.queries.clear();
  group.e_total = chain(weights) + e_rounded_sum(weights);
  group.e_across = e_matmul(weights);
  // Sequences may share a page, and so add to one gradient.
  group.e_down = e_matmul(rows * (is_paged(c) ? shape.sequences : 1));
  // Unfused, each head of the group has a gradient of its own, which is stored before it is added.
  if (narrow.products && shape.heads > shape.kv_heads) group.e_down += unit;
  group.columns.clear();
  if (grad_v == nullptr || is_paged(c)) return;
  const int64_t first = mask.key_row(sequence, kv_head, 0) * shape.value_dim;
  const int64_t step = (shape.packed ? shape.kv_heads : 1) * shape.value_dim;
  for (int64_t d = 0; d < shape.value_dim; ++d) {
    group.columns.push_back(
        {first + d, sequence.keys, step, 0, static_cast<double>(sequence.keys) * floor});
  }
}

void AttentionFrame::close(const HeadGroup& group) {
  if (grad_v != nullptr)
    grad_v->sums.insert(grad_v->sums.end(), group.columns.begin(), group.columns.end());
}

void AttentionFrame::mark_empty(const Query& query) {
  const int64_t first = mask.query_row(query) * shape.value_dim;
  for (int64_t d = 0; d < shape.value_dim; ++d) out.empty.push_back(first + d);
  if (sinks == nullptr) lse.empty.push_back(mask.lse_index(query));
}

void AttentionFrame::set_lse(const Query& query, double value, double error) {
  const int64_t i = mask.lse_index(query);
  lse.value[i] = 0;
  add_term(lse, i, value, error, std::abs(value) + 1);
}

void AttentionFrame::add_sink_gradient(const Query& query, const RowSummary& summary,
                                       const Delta& delta) {
  const double error =
      summary.e_sink * std::abs(delta.value) + (summary.sink + summary.e_sink) * delta.error;
  const double size = summary.sink * delta.size;
  add_term(*grad_sinks, query.head, -summary.sink * delta.value,
           error + chain(std::ssize(lse.value) / shape.heads) * (size + error), size);
}

Expected AttentionFrame::finish() {
  if (shape.packed) mark_spare_tokens(*this);
  if (narrow.any()) allow_for_narrow_sums(*this);
  check_squares(expected, c, {"q", "k", "v", "grad_out"});
  store(lse, 1);  // That of a row biased throughout may round to -inf, which is as good.
  const int64_t queries = shape.queries * shape.heads / shape.kv_heads;
  store_or_extreme(expected, &out, shape.keys);
  store_or_extreme(expected, grad_q, shape.keys);
  store_or_extreme(expected, grad_k, queries);
  store_or_extreme(expected, grad_v, queries);
  store_or_extreme(expected, grad_bias, bias_terms);
  store_or_extreme(expected, grad_sinks, std::ssize(lse.value));
  return std::move(expected);
}

}  // namespace kernfuzz
