// The steps of `read_saved_call`. Each adds to the call, and says there how it read its input.
#pragma once

#include "fuzz/minimize/importer.hpp"
#include "fuzz/minimize/saved_settings.hpp"

namespace kernfuzz {

SavedArrays gather_arrays(const Import& import, SavedCall& call);

void read_tensors(const SavedArrays& arrays, const Import& import, SavedCall& call);
void read_masks(const SavedArrays& arrays, const Import& import, MaskEncoding convention,
                SavedCall& call);

/// Settles what each dimension of each mask is, so that they agree with each other and with
/// `call.scores`, which it completes. It gives each layer and its array four dimensions.
void settle_mask_dims(const Import& import, SavedCall& call);

/// The value that a repeatable flag has for mask `index`; empty if it was not given.
std::string choice_for(const Names& values, size_t index);

inline bool takes_saved_masks(const Op* op) {
  return op->importer != nullptr && std::ranges::count(op->inputs, Role::mask, &Input::role) > 0;
}

}  // namespace kernfuzz
