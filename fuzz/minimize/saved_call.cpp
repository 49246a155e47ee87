#include "fuzz/minimize/saved_call.hpp"

#include <fmt/ranges.h>

#include "core/base/error.hpp"
#include "core/base/words.hpp"
#include "core/cases/schema.hpp"
#include "fuzz/minimize/mask_forms.hpp"
#include "fuzz/minimize/saved_parts.hpp"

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

void describe_masks(const MaskStack& stack, SavedCall& call) {
  call.structure = find_structure(stack);
  call.empty_runs = find_empty_runs(stack, call.structure);
  call.reading.push_back({"pattern", structure_text(call.structure)});
  int64_t rows = 0;
  for (const EmptyRun& run : call.empty_runs) rows += run.count;
  call.reading.push_back({"empty", rows == 0
                                       ? "no row: every query has a key"
                                       : counted(rows, "row") + " with no key:\n" +
                                             empty_runs_text(call.empty_runs, call.structure)});
}

// `causal` and `window` empty rows together with the masks, though they are not among them.
void describe_masks_in_band(SavedCall& call) {
  const Params& p = call.params;
  MaskStack& stack = call.stack;
  if (p.causal == Causal::none && p.window == Window{}) return describe_masks(stack, call);
  if (static_cast<double>(stack.queries) * static_cast<double>(stack.keys) > 0x1p31)
    reject("--mask", "with causal masking it would need over 2^31 entries");
  stack.add_band(p.window == Window{} ? "causal masking" : "the window",
                 {p.window.left, p.causal != Causal::none ? 0 : p.window.right},
                 {p.causal == Causal::bottom_right ? stack.keys - stack.queries : 0});
  describe_masks(stack, call);
  stack.layers.pop_back();
}

}  // namespace

SavedCall masks_of(const Case& c) {
  SavedCall call{c.op};
  if (c.op != Op::attention || c.expect_error || c.packed() || c.paged() ||
      !is_small_enough_to_stack(c))
    return call;
  describe_masks(stack_of(c), call);
  return call;
}

SavedCall read_saved_call(const Import& import, const Declaration& declaration) {
  SavedCall call{declaration.op};
  if (!import.masks.empty() && find_input(call.op, "mask") == nullptr)
    reject("--mask", "{} has no mask; give its activations with --tensors", name_of(call.op));
  if (call.op != Op::attention && !(import.cu_seqlens.empty() && import.lengths.empty()))
    reject("--cu-seqlens", "only attention is packed, and this target is {}", name_of(call.op));
  const SavedArrays arrays = gather_arrays(import, call);
  read_settings(import.settings, arrays.settings, declaration, call);
  read_tensors(arrays, import, call);
  auto& [batch, heads, queries, keys] = call.scores;
  if (import.heads > 0 && heads > 0 && heads != import.heads)
    reject("--heads", "it is {}, and the tensors have {}", import.heads, heads);
  heads = std::max(heads, import.heads);
  read_boundaries(arrays, import, call);
  read_masks(arrays, import, declaration.conventions.mask.front(), call);
  if (call.masks.empty() && !call.packed() && queries + keys == 0 && !call.tensors.contains("x"))
    reject("--tensors", "none of them is one of the main inputs of {}", name_of(call.op));
  if (call.params.axis != -1 && !call.masks.empty())
    reject("--set", "with a mask, the softmax is along the last axis");
  batch = std::max<int64_t>(batch, 1);
  if (call.op == Op::attention) settle_heads(call);
  heads = std::max<int64_t>(heads, 1);
  if (call.op != Op::attention && call.op != Op::softmax) {
    const std::string groups =
        call.op == Op::group_norm ? fmt::format(", groups {}", call.params.groups) : "";
    call.reading.push_back(
        {"params", fmt::format("eps {}{} (see --set)", call.params.eps, groups)});
  }
  if (!call.packed() && queries == 0) queries = call.op == Op::attention ? keys : 1;
  if (!call.packed() && keys == 0) keys = queries;
  call.stack.queries = queries;
  call.stack.keys = keys;
  if (call.packed() && !call.masks.empty()) reconcile_packing(declaration, call);
  if (!call.masks.empty()) describe_masks_in_band(call);
  if (const std::string empty = packed_empty_rows(call.params); !empty.empty())
    call.reading.push_back({"empty", empty});
  return call;
}

}  // namespace kernfuzz
