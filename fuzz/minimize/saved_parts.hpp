// The steps of `read_saved_call`. Each adds to the call, and says there how it read its input.
#pragma once

#include "fuzz/minimize/saved_settings.hpp"

namespace kernfuzz {

/// What the files hold, sorted by role.
struct SavedArrays {
  std::vector<NamedArray> masks;
  std::vector<NamedArray> cu_seqlens;
  std::vector<NamedArray> lengths;
  std::map<std::string, NamedArray> tensors;  ///< By their names in a case.
  std::vector<SavedSetting> settings;
};

SavedArrays gather_arrays(const Import& import, SavedCall& call);
/// "mask.pt: torch.save, bool 2x1x96x96"
std::string array_text(const NamedArray& saved);

/// Sets `cu_seqlens`, and the token counts in `scores`. It comes after `read_tensors`.
void read_boundaries(const SavedArrays& arrays, const Import& import, SavedCall& call);
void read_tensors(const SavedArrays& arrays, const Import& import, SavedCall& call);
void read_masks(const SavedArrays& arrays, const Import& import, MaskEncoding convention,
                SavedCall& call);

/// Settles what each dimension of each mask is, so that they agree with each other and with
/// `call.scores`, which it completes. It gives each layer and its array four dimensions.
void settle_mask_dims(const Import& import, SavedCall& call);

/// The value that a repeatable flag has for mask `index`; empty if it was not given.
std::string choice_for(const Names& values, size_t index);

}  // namespace kernfuzz
