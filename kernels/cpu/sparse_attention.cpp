// One query at a time: list the keys that it sees, and take the softmax over that list.
#include "kernels/cpu/sparse_attention.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <vector>

#include "kernels/cpu/attention_checks.hpp"
#include "kernels/cpu/simd.hpp"

namespace kernfuzz::cpu {
namespace {

void check_blocks(const SparseAttention& p, const Layout& layout) {
  require(p.chunk >= 0, "chunk is negative");
  const Tensor& mask = p.block_mask;
  if (!mask) return;
  require(!layout.packed && mask.rank == 4, "block_mask must have 4 dimensions, and a dense q");
  require(p.block_rows > 0 && p.block_columns > 0, "a block must not be empty");
  require_shape("block_mask", mask,
                {mask.shape[0] == 1 ? 1 : layout.sequences, mask.shape[1] == 1 ? 1 : layout.heads,
                 (layout.queries + p.block_rows - 1) / p.block_rows,
                 (layout.keys + p.block_columns - 1) / p.block_columns},
                Holds::booleans);
}

void add_multiple(float factor, const float* x, int64_t n, float* sums) {
  for (int64_t i = 0; i < n; ++i) sums[i] += factor * x[i];
}

/// The K and V of one head, and the weights of one query after another. A query is a tile of one.
class SparseRows {
 public:
  SparseRows(const SparseAttention& arguments, Scratch scratch)
      : p(arguments),
        layout(p.base),
        slopes(scratch.copy_or(p.base.alibi_slopes, layout.heads, 0)),
        q(scratch.floats(layout.head_dim)),
        k(scratch.floats(layout.keys * layout.head_dim)),
        v(scratch.floats(layout.keys * layout.value_dim)),
        weights(scratch.floats(layout.keys)) {}

  /// Tokens past the last segment come last, as a sequence that uses no key.
  template <typename Visit>
  void for_each_kv_head(Visit visit) {
    for (int64_t i = 0; i < layout.sequences + (layout.packed ? 1 : 0); ++i) {
      const Sequence s = i < layout.sequences ? layout.sequence(i) : layout.spare_tokens();
      for (int64_t kv_head = 0; kv_head < layout.kv_heads; ++kv_head) {
        for (int64_t key = 0; key < s.keys; ++key) {
          load(layout.key_row(p.base.k, s, kv_head, key), layout.head_dim, k_row(key));
          load(layout.key_row(p.base.v, s, kv_head, key), layout.value_dim, v_row(key));
        }
        visit(s, kv_head);
      }
    }
  }

  /// Visits each query with its LSE, once `q`, `keys` and `weights` are that query's.
  template <typename Visit>
  void for_each_query(const Sequence& s, int64_t kv_head, Visit visit) {
    layout.for_each_tile(s, kv_head, [&](const QueryTile& tile) {
      for (int64_t row = 0; row < tile.rows; ++row) {
        const QueryTile query{s, tile.head, tile.first + row, 1};
        visit(query, weigh(query));
      }
    });
  }

  float* k_row(int64_t key) const { return k + key * layout.head_dim; }
  float* v_row(int64_t key) const { return v + key * layout.value_dim; }

  const SparseAttention& p;
  Layout layout;
  const float* slopes;
  float* q;
  float* k;
  float* v;
  float* weights;  ///< Of each of `keys`.
  std::vector<int64_t> keys;

 private:
  int64_t diagonal(const QueryTile& query) const {
    const Causal causal = p.base.causal;
    const bool at_end = causal == Causal::none ? p.bottom_right : causal == Causal::bottom_right;
    return query.first + (at_end ? query.sequence.keys - query.sequence.queries : 0);
  }

  void list_keys(const QueryTile& query) {
    const Attention& a = p.base;
    const int64_t own = diagonal(query);
    const int64_t right = a.causal == Causal::none ? a.window_right : 0;
    int64_t first = a.window_left < 0 ? 0 : std::max<int64_t>(own - a.window_left, 0);
    int64_t last = right < 0 ? query.sequence.keys : std::min(own + right + 1, query.sequence.keys);
    if (p.chunk > 0) {
      // A query that lies before the first key has no chunk.
      const int64_t start = own < 0 ? -p.chunk : own / p.chunk * p.chunk;
      first = std::max(first, start);
      last = std::min(last, start + p.chunk);
    }
    keys.clear();
    if (p.block_mask) return list_live_blocks(query, first, last);
    for (int64_t key = first; key < last; ++key) keys.push_back(key);
  }

  void list_live_blocks(const QueryTile& query, int64_t first, int64_t last) {
    const Tensor& mask = p.block_mask;
    const int64_t head = mask.shape[1] == 1 ? 0 : query.head;
    const Line live =
        mask.line(mask.shape[0] == 1 ? 0 : query.sequence.index, head, query.first / p.block_rows);
    const int64_t blocks = mask.width();
    for (int64_t block = first / p.block_columns; block < blocks; ++block) {
      const int64_t start = block * p.block_columns;
      if (start >= last) break;
      if (*live.from(block).data == std::byte{0}) continue;
      const int64_t end = std::min(start + p.block_columns, last);
      for (int64_t key = std::max(start, first); key < end; ++key) keys.push_back(key);
    }
  }

  float weigh(const QueryTile& query) {
    list_keys(query);
    const int64_t n = std::ssize(keys);
    if (n == 0) return kMasked;
    load(layout.query_row(p.base.q, query, 0), layout.head_dim, q);
    const int64_t own = diagonal(query);
    for (int64_t j = 0; j < n; ++j) {
      weights[j] = p.base.scale * simd.dot(q, k_row(keys[j]), layout.head_dim) -
                   slopes[query.head] * static_cast<float>(std::abs(own - keys[j]));
    }
    const float top = simd.max(weights, n);
    const float sum = simd.exp_sum(weights, top, n, weights);
    simd.scale(weights, 1 / sum, n, weights);
    return top + std::log(sum);
  }
};

}  // namespace

void sparse_attention_forward(const SparseAttention& p, Scratch scratch) {
  check_attention(p.base);
  check_blocks(p, Layout(p.base));
  SparseRows rows(p, scratch);
  const Layout& layout = rows.layout;
  float* out = scratch.floats(layout.value_dim);
  const auto attend = [&](const QueryTile& query, float lse) {
    std::fill_n(out, layout.value_dim, 0.0F);
    for (size_t j = 0; j < rows.keys.size(); ++j)
      add_multiple(rows.weights[j], rows.v_row(rows.keys[j]), layout.value_dim, out);
    store(out, layout.value_dim, layout.query_row(p.base.out, query, 0));
    if (p.base.lse) store(&lse, 1, layout.lse_of(query));
  };
  rows.for_each_kv_head(
      [&](const Sequence& s, int64_t kv_head) { rows.for_each_query(s, kv_head, attend); });
}

// dS = w (dw - sum(w dw)), where dw = grad_out . v
void sparse_attention_backward(const SparseAttention& p, const AttentionGradients& grad,
                               Scratch scratch) {
  check_gradients(p.base, grad);
  SparseRows rows(p, scratch);
  const Layout& layout = rows.layout;
  const int64_t dim = layout.head_dim;
  const int64_t value_dim = layout.value_dim;
  float* g = scratch.floats(value_dim);
  float* dw = scratch.floats(layout.keys);
  float* grad_q = scratch.floats(dim);
  float* grad_k = scratch.floats(layout.keys * dim);
  float* grad_v = scratch.floats(layout.keys * value_dim);
  const auto differentiate = [&](const QueryTile& query, float /*lse*/) {
    const int64_t n = std::ssize(rows.keys);
    load(layout.query_row(grad.out, query, 0), value_dim, g);
    for (int64_t j = 0; j < n; ++j) dw[j] = simd.dot(g, rows.v_row(rows.keys[j]), value_dim);
    const float delta = simd.dot(rows.weights, dw, n);
    std::fill_n(grad_q, dim, 0.0F);
    for (int64_t j = 0; j < n; ++j) {
      const int64_t key = rows.keys[j];
      const float ds = rows.weights[j] * (dw[j] - delta) * p.base.scale;
      add_multiple(ds, rows.k_row(key), dim, grad_q);
      add_multiple(ds, rows.q, dim, grad_k + key * dim);
      add_multiple(rows.weights[j], g, value_dim, grad_v + key * value_dim);
    }
    if (grad.q) store(grad_q, dim, layout.query_row(grad.q, query, 0));
  };
  rows.for_each_kv_head([&](const Sequence& s, int64_t kv_head) {
    std::fill_n(grad_k, s.stored_keys * dim, 0.0F);
    std::fill_n(grad_v, s.stored_keys * value_dim, 0.0F);
    rows.for_each_query(s, kv_head, differentiate);
    for (int64_t key = 0; key < s.stored_keys; ++key) {
      if (grad.k) store(grad_k + key * dim, dim, layout.key_row(grad.k, s, kv_head, key));
      if (grad.v)
        store(grad_v + key * value_dim, value_dim, layout.key_row(grad.v, s, kv_head, key));
    }
  });
}

}  // namespace kernfuzz::cpu
