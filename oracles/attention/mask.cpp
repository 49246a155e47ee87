#include "oracles/attention/mask.hpp"

namespace kernfuzz {

AttentionMask::AttentionMask(const Case& c)
    : shape_(attention_shape(c)),
      causal_(c.params.causal),
      window_(c.params.window),
      page_table_(&c.params.page_table) {
  const Params& p = c.params;
  for (int64_t i = 0; i < shape_.sequences; ++i) {
    Sequence sequence{i, 0, shape_.queries, 0, shape_.keys};
    if (shape_.packed) {
      sequence = {i, p.cu_seqlens_q[i], p.cu_seqlens_q[i + 1] - p.cu_seqlens_q[i],
                  has_packed_keys(c) ? p.cu_seqlens_k[i] : 0, stored_keys(c, shape_, i)};
    }
    if (!p.seqused_k.empty()) sequence.keys = p.seqused_k[i];
    if (!p.leftpad_k.empty()) {
      sequence.first_key = p.leftpad_k[i];
      sequence.keys -= p.leftpad_k[i];
    }
    sequences_.push_back(sequence);
  }
  if (const Tensor* tensor = c.find("key_mask")) key_mask_ = {tensor, {shape_.keys, 0, 0, 1}};
  if (const Tensor* tensor = c.find("mask")) mask_ = {tensor, broadcast_strides(tensor->shape, 4)};
  if (const Tensor* tensor = c.find("bias")) bias_ = {tensor, broadcast_strides(tensor->shape, 4)};
  if (const Tensor* tensor = c.find("block_mask"))
    blocks_ = {tensor, broadcast_strides(tensor->shape, 4)};
  block_rows_ = p.block_rows;
  block_columns_ = p.block_columns;
  bottom_right_ = is_bottom_right(p);
  chunk_ = p.chunk;
}

int64_t AttentionMask::diagonal(const Query& query) const {
  const Sequence& sequence = query.sequence;
  return query.index + (bottom_right_ ? sequence.keys - sequence.queries : 0);
}

KeyRange AttentionMask::band(const Query& query) const {
  const int64_t own = diagonal(query);
  KeyRange range{0, query.sequence.keys};
  if (window_.left >= 0) range.first = std::max<int64_t>(own - window_.left, 0);
  if (window_.right >= 0) range.last = std::min(range.last, own + window_.right + 1);
  if (causal_ != Causal::none) range.last = std::min(range.last, own + 1);
  const KeyRange chunk = chunk_around(own, chunk_);
  range = {std::max(range.first, chunk.first), std::min(range.last, chunk.last)};
  return range.first < range.last ? range : KeyRange{0, 0};
}

int64_t AttentionMask::first_key(const Query& query) const {
  const KeyRange range = band(query);
  for (int64_t key = range.first; key < range.last; ++key) {
    if (unmasked(query, key)) return key;
  }
  return -1;
}

int64_t AttentionMask::entry(std::string_view tensor, const Query& query, int64_t key) const {
  if (tensor == "block_mask") return block_entry(query, key);
  return (tensor == "key_mask" ? key_mask_ : (tensor == "mask" ? mask_ : bias_)).entry(query, key);
}

int64_t AttentionMask::query_row(const Query& query) const {
  if (shape_.packed) return (query.sequence.first_query + query.index) * shape_.heads + query.head;
  return (query.sequence.index * shape_.heads + query.head) * shape_.queries + query.index;
}

int64_t AttentionMask::key_row(const Sequence& sequence, int64_t kv_head, int64_t key) const {
  const int64_t size = shape_.page_size;
  key += sequence.first_key;
  if (size == 0 && shape_.packed) return key * shape_.kv_heads + kv_head;
  if (size == 0) return (sequence.index * shape_.kv_heads + kv_head) * shape_.keys + key;
  return ((*page_table_)[sequence.index][key / size] * shape_.kv_heads + kv_head) * size +
         key % size;
}

int64_t AttentionMask::lse_index(const Query& query) const {
  if (!shape_.packed) return query_row(query);
  return query.head * shape_.queries + query.sequence.first_query + query.index;
}

std::vector<Query> empty_rows(const AttentionMask& mask) {
  std::vector<Query> rows;
  mask.for_each_query([&](const Query& query) {
    if (mask.first_key(query) < 0) rows.push_back(query);
  });
  return rows;
}

}  // namespace kernfuzz
