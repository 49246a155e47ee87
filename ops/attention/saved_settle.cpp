// Makes the tensors, boundaries and masks of a saved call agree.
#include <fmt/format.h>
#include "core/base/error.hpp"
#include "core/base/words.hpp"
#include "core/cases/schema.hpp"
#include "ops/attention/mask_forms.hpp"
#include "ops/attention/saved.hpp"
#include "ops/attention/sparse.hpp"

namespace kernfuzz {
namespace {

// A packed kernel takes no mask. One that is only a band becomes a parameter; otherwise the
// boundaries become one more mask.
void reconcile_packing(const Declaration& declaration, SavedCall& call) {
  const MaskStructure structure = find_structure(call.stack);
  const MaskMatrix& matrix = structure.matrices.front();
  const bool only_band = structure.holes == 0 && structure.matrices.size() == 1 &&
                         matrix.documents.empty() && matrix.empty_rows.empty() &&
                         !contains(matrix.real_keys, 0);
  const bool has_bias = std::ranges::any_of(
      call.masks, [](const SavedMask& mask) { return mask.values == MaskValues::bias; });
  Params& p = call.params;
  if (only_band && !has_bias && p.cu_seqlens_q == p.cu_seqlens_k && declaration.can("packed") &&
      state_band(declaration, structure, p)) {
    call.reading.push_back({"pattern", structure_text(structure) + ", within each segment"});
    call.masks.clear();
    call.stack = {};
    return;
  }
  if (call.stack.queries * call.stack.keys > int64_t{1} << 31)
    reject("--mask", "with cu_seqlens it would need over 2^31 entries");
  Flags allowed(call.stack.queries * call.stack.keys);
  for (size_t s = 1; s < p.cu_seqlens_q.size(); ++s) {
    for (int64_t i = p.cu_seqlens_q[s - 1]; i < p.cu_seqlens_q[s]; ++i) {
      const auto row = allowed.begin() + i * call.stack.keys;
      std::fill(row + p.cu_seqlens_k[s - 1], row + p.cu_seqlens_k[s], 1);
    }
  }
  call.stack.layers.push_back(
      {"cu_seqlens", {1, 1, call.stack.queries, call.stack.keys}, std::move(allowed)});
  call.masks.emplace_back();
  p.cu_seqlens_q = p.cu_seqlens_k = {};
}

void settle_heads(SavedCall& call) {
  int64_t& heads = call.scores[1];
  int64_t kv_heads = 0;
  for (const char* name : {"k", "v"}) {
    if (!call.tensors.contains(name)) continue;
    const int64_t own = call.tensors.at(name).shape[1];
    if (kv_heads != 0 && own != kv_heads)
      reject("--tensors", "k has {} heads, and v has {}", kv_heads, own);
    kv_heads = own;
  }
  if (heads == 0) heads = std::max<int64_t>(kv_heads, 1);
  if (kv_heads != 0 && heads % kv_heads != 0)
    reject("--tensors", "the {} heads of k and v do not divide the {} of q; see --layout", kv_heads,
           heads);
  for (const char* name : {"alibi_slopes", "sinks"}) {
    if (call.tensors.contains(name) && call.tensors.at(name).shape != Shape{heads})
      reject("--tensors", "{} must have one value for each of the {} heads", name, heads);
  }
  for (const char* name : {"q_scale", "k_scale", "v_scale"}) {
    if (!call.tensors.contains(name)) continue;
    const Shape& shape = call.tensors.at(name).shape;
    const int64_t own = name == std::string_view("q_scale") ? heads : kv_heads;
    if (shape != Shape{1} && shape != Shape{own})
      reject("--tensors", "{} must be one number, or one for each of the {} heads", name, own);
  }
}

void settle_blocks(SavedCall& call) {
  const auto found = call.tensors.find("block_mask");
  if (found == call.tensors.end()) return;
  const Params& p = call.params;
  if (call.packed()) reject("--tensors", "packed attention takes no block_mask");
  if (std::min(p.block_rows, p.block_columns) < 1 ||
      std::max(p.block_rows, p.block_columns) > kMaxElements)
    reject("--set",
           "block_mask needs its sizes, as in --set block_rows=128 --set block_columns=128");
  const auto [batch, heads, queries, keys] = call.scores;
  const Shape whole{batch, heads, blocks_in(queries, p.block_rows),
                    blocks_in(keys, p.block_columns)};
  Array& array = found->second;
  if (array.shape.size() < 4) array = unsqueezed(array, 0, 4);
  const Shape& n = array.shape;
  if (n.size() != 4 || (n[0] != 1 && n[0] != batch) || (n[1] != 1 && n[1] != heads) ||
      n[2] != whole[2] || n[3] != whole[3]) {
    reject("--tensors", "block_mask is {}, but must be {}; its first two sizes may be 1",
           shape_text(n), shape_text(whole));
  }
}

std::string packed_empty_rows(const Params& p) {
  Indices segments;
  for (size_t s = 1; s < p.cu_seqlens_q.size(); ++s) {
    const int64_t queries = p.cu_seqlens_q[s] - p.cu_seqlens_q[s - 1];
    const int64_t keys = p.cu_seqlens_k[s] - p.cu_seqlens_k[s - 1];
    if (queries > keys && (keys == 0 || p.causal == Causal::bottom_right))
      segments.push_back(static_cast<int64_t>(s) - 1);
  }
  if (segments.empty()) return "";
  return fmt::format(
      "some queries of {} have no key: there are too few keys. Such tokens are not "
      "padding, so the boundaries are probably wrong",
      numbered_text("segment", segments));
}

}  // namespace

void settle_attention(const Declaration& declaration, SavedCall& call) {
  settle_heads(call);
  if (!call.params.page_table.empty()) return settle_pages(call);
  auto& [batch, heads, queries, keys] = call.scores;
  if (!call.packed() && queries == 0) queries = keys;
  if (!call.packed() && keys == 0) keys = queries;
  call.stack.queries = queries;
  call.stack.keys = keys;
  settle_blocks(call);
  if (call.packed() && !call.masks.empty()) reconcile_packing(declaration, call);
  if (const std::string empty = packed_empty_rows(call.params); !empty.empty())
    call.reading.push_back({"empty", empty});
}

}  // namespace kernfuzz
