// Inputs that a kernel is handed as views, and not as the case stores them.
#pragma once

#include <string>
#include <vector>

#include "core/base/json_reader.hpp"
#include "core/cases/case.hpp"

namespace kernfuzz {

/// The input `name` starts where the tensor `of` does, and has its strides, but for the first. It
/// is a part of another tensor, or it is its own entries and the unused memory between them.
struct InputView {
  std::string name;
  std::string of;
  Shape shape;
  int64_t first_stride = 0;
};

/// Makes the rest of a case follow from its parameters: an input that is a part of another gets
/// those values, and a call that can have no backward pass loses it. The case may be malformed.
void settle(Case& c);
/// Gives a settled case the strides that its views need.
void make_room_for_views(Case& c);

std::vector<InputView> input_views(const Case& c);
/// As a worker gets them: an object, by name.
Json views_json(const std::vector<InputView>& views);

}  // namespace kernfuzz
