// The text around a printed tensor: its name, the prefixes of a log, and a notebook's prompts.
#pragma once

#include "core/readers/contents.hpp"

namespace kernfuzz {

inline constexpr size_t kMaxNameLength = 400;

/// `tensor(`, `np.array(`, JAX's `Array(` and the like.
bool starts_printed_tensor(std::string_view text);

/// The length of what comes before a value, such as "12:00 [INFO] mask = ". Nothing if no value
/// follows, or a row of bare numbers comes first.
std::optional<size_t> label_length(std::string_view text);

/// The "mask" of "INFO mask = " or of "In [3]: mask\nOut[3]:". It may be empty.
std::string name_in_label(std::string_view label);

/// The "eps" of "eps=1e-6".
std::vector<Scalar> scalars_in_label(std::string_view label);

/// Whether text that follows the last value holds no row of numbers, and no end of a value.
bool is_mere_text(std::string_view text);

/// Overwrites with spaces a terminal's colour codes, and the prefix that a log repeats on each
/// further line of a value. Lines and columns stay where they were.
void blank_log_prefixes(std::string& text);

}  // namespace kernfuzz
