// The parameters of a saved call, from `--set` and from scalars saved beside its tensors.
#pragma once

#include "fuzz/minimize/saved_call.hpp"

namespace kernfuzz {

/// A scalar that is named as a parameter of the op.
struct SavedSetting {
  std::string param;  ///< As in a case file.
  std::string label;  ///< "call.pt:softmax_scale"
  std::string value;
  int64_t depth = 0;  ///< How deeply its name is nested.
};

/// Nothing unless `name`, which may be dotted, is a usual one for a parameter of the op.
std::optional<SavedSetting> setting_named(const Op* op, const std::string& name, std::string label,
                                          std::string value);

/// Sets `call.params`. `--set` comes before a saved scalar, and one that is less deeply nested
/// before others. Throws InputError if that leaves two values for a parameter.
void read_settings(const Names& typed, std::vector<SavedSetting> saved,
                   const Declaration& declaration, SavedCall& call);

}  // namespace kernfuzz
