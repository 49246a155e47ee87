// A case in the form that a kernel is handed it.
#pragma once

#include <vector>

#include "core/base/json_reader.hpp"
#include "core/cases/case.hpp"

namespace kernfuzz {

/// `dtype` is that of an additive mask.
Tensor encoded_mask(Tensor mask, MaskEncoding encoding, DType dtype);

struct IntegerInput {
  std::string name;
  Shape shape;
  std::vector<int32_t> values;
};

/// The parameters of the case that are lists or tables.
std::vector<IntegerInput> stored_integer_inputs(const Case& c);
/// The same, as a kernel gets them: an index into an `InputView` counts along that view.
std::vector<IntegerInput> integer_inputs(const Case& c);

/// The other parameters and the options, with every default worked out, so that no kernel needs to
/// know one.
Json kernel_params(const Case& c);
/// The same as text, which is far quicker to make.
std::string kernel_params_text(const Case& c);

}  // namespace kernfuzz
