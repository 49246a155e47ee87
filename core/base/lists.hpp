// Small helpers for lists, in C++ and in JSON.
#pragma once

#include <algorithm>
#include <type_traits>
#include <vector>

#include "core/base/json_reader.hpp"

namespace kernfuzz {

/// Appends `item`, unless the list has it already.
template <typename T>
void add_once(std::vector<T>& list, const std::type_identity_t<T>& item) {
  if (std::ranges::find(list, item) == list.end()) list.push_back(item);
}

/// Visits each item of the list under `key`. An absent list counts as empty.
template <typename Visit>
void for_each_item(const Node& parent, std::string_view key, Visit visit) {
  const std::optional<Node> list = parent.find(key);
  for (size_t i = 0; list && i < list->size(); ++i) visit(list->item(i));
}

}  // namespace kernfuzz
