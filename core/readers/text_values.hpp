// Numbers and booleans as programs and spreadsheets write them.
#pragma once

#include "core/readers/contents.hpp"

namespace kernfuzz {

inline constexpr size_t kMaxTextValues = size_t{1} << 27U;

struct TextValue {
  /// How it was written, from the narrowest to the widest.
  enum class Form : uint8_t { boolean, integer, real };

  double number = 0;
  Form form = Form::real;
};

/// "1", "-3.4e+38", "0.", "-inf", "NaN", "True", "FALSE" and the like.
std::optional<TextValue> parse_text_value(std::string_view word);

/// As JSON writes it, if it is finite.
std::string text_of(TextValue value);

/// Collects the values of one tensor, in row-major order.
class TextValues {
 public:
  /// Throws InputError past `kMaxTextValues`.
  void add(TextValue value);
  /// Of the element type that the text `named`, or else of the narrowest that holds them all.
  Array to_array(const Shape& shape, std::optional<Element> named = std::nullopt) &&;

 private:
  std::vector<double> numbers_;
  TextValue::Form widest_ = TextValue::Form::boolean;
};

/// Without the spaces around it, no-break spaces too.
std::string_view without_spaces(std::string_view text);

}  // namespace kernfuzz
