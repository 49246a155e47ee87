// The attention cases that `verify` times.
#include <algorithm>
#include <numeric>
#include "core/base/error.hpp"
#include "core/cases/schema.hpp"
#include "fuzz/verify/op_workloads.hpp"
#include "ops/attention/cache.hpp"
#include "ops/attention/hooks.hpp"
#include "ops/attention/rotation.hpp"
#include "ops/attention/sparse.hpp"
#include "ops/shared/dropout.hpp"
#include "ops/shared/quantize.hpp"

namespace kernfuzz {
namespace {

std::array<TimedShape, 2> training_and_decoding(const BothKernels& both) {
  const Shape main{both.snap("batch", 1), both.snap("kv_heads", 4), both.snap("queries", 256),
                   both.snap("head_dim", 64)};
  TimedShape other{{main[0], main[1], both.snap("queries", 512), both.snap("head_dim", 128)}};
  if (both.take("unequal_lengths")) {
    other.other_length = both.snap("keys", 1024);
    other.shape[2] = both.snap("queries", 1);
  }
  return {TimedShape{main}, other};
}

void lay_out_cache(const BothKernels& both, Case& c) {
  Params& p = c.params;
  if (both.require("leftpad_k")) p.leftpad_k.assign(p.seqused_k.size(), 0);
  p.shared_kv = both.require("shared_kv");
  int64_t& value_dim = c.at("v").shape.back();
  if (p.shared_kv) value_dim = both.snap("value_dim", value_dim);
  for (const std::string operand : {"q", "k", "v"}) {
    const char* key = operand == "q" ? "q_dtypes" : "kv_dtypes";
    const bool is_scaled = both.require(operand + "_scale");
    if (is_scaled) c.tensors[operand + "_scale"] = {DType::fp32, {1}};
    if (!both.take(key) || !(is_scaled || both.require(key))) continue;
    for (const DType dtype : both.before.input_dtypes.at(key)) {
      if (dtype != c.dtype && (!is_scaled || is_eight_bit(dtype)) &&
          contains(both.after.input_dtypes.at(key), dtype))
        c.at(operand).dtype = dtype;
    }
  }
}

void lay_out_attention(const BothKernels& both, const TimedShape& timed, Case& c) {
  if (timed.shape.size() != 4)
    reject("q", "it needs four sizes: batch, heads, length and head size");
  Shape q = timed.shape;
  const int64_t batch = q[0];
  const int64_t heads = q[1];
  const int64_t queries = q[2];
  const int64_t keys = timed.other_length > 0 ? timed.other_length : queries;
  if (std::ranges::max(q) > kMaxElements || batch * keys > kMaxElements)
    reject("q", "it is too large");
  Shape kv{batch, both.require("gqa") ? heads / std::gcd<int64_t>(heads, 4) : heads, keys, q[3]};
  Params& p = c.params;
  const bool prefill = both.require("paged_prefill");
  if (prefill || both.require("packed")) {
    q = {batch * queries, heads, q[3]};
    for (int64_t i = 0; i <= batch; ++i) p.cu_seqlens_q.push_back(i * queries);
  }
  if (!prefill && both.require("packed")) {
    kv = {batch * keys, kv[1], kv[3]};
    for (int64_t i = 0; i <= batch; ++i) p.cu_seqlens_k.push_back(i * keys);
  } else if (prefill || both.require("paged")) {
    kv[2] = both.snap("page_size", 16);
    const int64_t pages = (keys + kv[2] - 1) / kv[2];
    kv[0] *= pages;
    for (int64_t i = 0; i < batch; ++i)
      p.page_table.push_back(index_range(i * pages, (i + 1) * pages));
  }
  if (is_paged(c) || both.require("seqused_k")) p.seqused_k.assign(batch, keys);
  c.tensors = {{"q", {c.dtype, q}}, {"k", {c.dtype, kv}}, {"v", {c.dtype, kv}}};
  lay_out_cache(both, c);
  if (both.require("key_mask")) c.tensors["key_mask"] = {DType::boolean, {batch, keys}};
  if (both.require("mask")) c.tensors["mask"] = {DType::boolean, {queries, keys}};
  if (both.require("bias")) c.tensors["bias"] = {c.dtype, {queries, keys}};
  for (const char* name : {"alibi_slopes", "sinks"}) {
    if (both.require(name)) c.tensors[name] = {DType::fp32, {heads}};
  }
  for (const Causal causal : {Causal::bottom_right, Causal::top_left}) {
    const std::string feature = fmt::format("causal_{}", name_of(causal));
    if (both.require(feature) || (both.take(feature) && keys == queries)) p.causal = causal;
  }
  if (both.require("window")) p.window = {128, 0};
  if (both.require("chunk")) p.chunk = 256;
  if (both.require("diagonal") && p.causal != Causal::top_left) p.diagonal = kBottomRight;
  if (both.require("block_mask")) {
    p.block_rows = both.snap("block_rows", 128);
    p.block_columns = both.snap("block_columns", 128);
    c.tensors["block_mask"] = {
        DType::boolean, {1, 1, blocks_in(queries, p.block_rows), blocks_in(keys, p.block_columns)}};
  }
  lay_out_rotation(both, c);
  add_required_quantize(both.after, c);
  if (both.require("dropout_p")) p.dropout_p = kUsualDropout;
  if (both.require("softcap")) p.softcap = 30;
  if (both.require("scale")) p.scale = 0.125F;
}

}  // namespace

const Workloads* attention_workloads() {
  static const Workloads hooks{training_and_decoding, lay_out_attention};
  return &hooks;
}

}  // namespace kernfuzz
