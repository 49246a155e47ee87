// The numbers in a pickle that are not PyTorch's: NumPy arrays, and Python's numbers and lists.
#pragma once

#include "core/readers/pickle.hpp"
#include "core/readers/text_values.hpp"

namespace kernfuzz {

/// The bytes of a value that lies within `pickle`. Those past `most` may be left out.
Held pickled_bytes(const PickleValue& value, const Held& pickle, size_t most = SIZE_MAX);

/// A bool, an int, a float or a NumPy scalar; nothing for any other value.
std::optional<TextValue> pickled_number(const PickleValue& value);

/// Nested lists or tuples of numbers, as a tensor; nothing if they hold anything else. `room` is
/// how many more items may be read from this file, whose lists may be shared any number of times.
std::optional<Listed> pickled_list(const PickleValue& value, int64_t& room);

/// `array.transpose(axes)`. Throws InputError unless `axes` names each dimension once.
Array permuted(const Array& array, const Shape& axes);

}  // namespace kernfuzz
