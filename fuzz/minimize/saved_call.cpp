#include "fuzz/minimize/saved_call.hpp"

#include <fmt/ranges.h>

#include "core/base/error.hpp"
#include "core/base/words.hpp"
#include "core/cases/schema.hpp"
#include "fuzz/minimize/saved_parts.hpp"

namespace kernfuzz {
namespace {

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
  stack.add_band(
      p.window == Window{} ? "causal masking" : "the window",
      {p.window.left, p.causal != Causal::none ? 0 : p.window.right},
      {p.causal == Causal::bottom_right || p.diagonal != 0 ? stack.keys - stack.queries : 0});
  describe_masks(stack, call);
  stack.layers.pop_back();
}

}  // namespace

SavedCall masks_of(const Case& c) {
  SavedCall call{c.op};
  const auto own = hooks_or_none(c.op->importer).masks_of;
  if (const std::optional<MaskStack> stack =
          own != nullptr && !c.expect_error ? own(c) : std::nullopt)
    describe_masks(*stack, call);
  return call;
}

SavedCall read_saved_call(const Import& import, const Declaration& declaration) {
  SavedCall call{declaration.op};
  const Importer& hooks = hooks_or_none(call.op->importer);
  if (!import.masks.empty() && !takes_saved_masks(call.op))
    reject("--mask", "{} has no mask; give its activations with --tensors", name_of(call.op));
  if (hooks.read_boundaries == nullptr && !(import.cu_seqlens.empty() && import.lengths.empty()))
    reject("--cu-seqlens", "this target is {}, which has no packed sequences", name_of(call.op));
  const SavedArrays arrays = gather_arrays(import, call);
  read_settings(import.settings, arrays.settings, declaration, call);
  read_tensors(arrays, import, call);
  auto& [batch, heads, queries, keys] = call.scores;
  if (import.heads > 0 && heads > 0 && heads != import.heads)
    reject("--heads", "it is {}, and the tensors have {}", import.heads, heads);
  heads = std::max(heads, import.heads);
  if (import.tokens > 0 && arrays.cu_seqlens.empty() && arrays.lengths.empty())
    reject("--tokens", "it goes with --cu-seqlens or --lengths");
  if (hooks.read_boundaries != nullptr) hooks.read_boundaries(arrays, import, call);
  read_masks(arrays, import, declaration.conventions.mask.front(), call);
  if (call.masks.empty() && !call.packed() && queries + keys == 0 && !call.has_own_data()) {
    Names missing;
    for (const Input& input : call.op->inputs) {
      if (input.role == Role::data && !call.tensors.contains(input.name))
        missing.emplace_back(input.name);
    }
    reject("--tensors", "{} needs {}; name each, as in --tensors {}=FILE", name_of(call.op),
           listed(missing), missing.front());
  }
  batch = std::max<int64_t>(batch, 1);
  if (hooks.settle != nullptr) hooks.settle(declaration, call);
  if (!call.masks.empty()) describe_masks_in_band(call);
  return call;
}

}  // namespace kernfuzz
