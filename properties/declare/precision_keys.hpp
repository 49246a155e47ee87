// The keys of a declaration's "precision": how each is read, shown and loosened.
#pragma once

#include <string>
#include <vector>

#include "core/base/json_reader.hpp"
#include "core/cases/op.hpp"
#include "oracles/oracle.hpp"

namespace kernfuzz {

/// Sets the keys that `node` has, and leaves the others. Throws InputError.
void read_precision(const Node& node, Precision& precision);

/// Each key with its value, as "lanes 8".
Names precision_items(const Precision& precision);

/// A sentence for each way in which `after` allows more than `before`.
Names precision_loosened(const Precision& before, const Precision& after);

/// One key, with the values that would allow more than a target declares, the strictest first.
struct LooserKey {
  std::string key;
  Names values;  ///< As JSON.
};

/// Of the keys that bear on the op.
std::vector<LooserKey> looser_keys(const Op* op, const Precision& precision);

}  // namespace kernfuzz
