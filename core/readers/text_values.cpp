#include "core/readers/text_values.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <cstring>

namespace kernfuzz {
namespace {

using Form = TextValue::Form;

// A spreadsheet writes them in its user's language.
constexpr std::array<std::string_view, 8> kTrueWords{"true",       "wahr", "vrai", "verdadero",
                                                     "verdadeiro", "vero", "waar", "np.true_"};
constexpr std::array<std::string_view, 6> kFalseWords{"false", "falsch", "faux",
                                                      "falso", "onwaar", "np.false_"};

bool is_one_of(std::string_view word, std::span<const std::string_view> words) {
  const auto lower = [](char letter) {
    return letter >= 'A' && letter <= 'Z' ? letter + ('a' - 'A') : letter;
  };
  return std::ranges::any_of(
      words, [&](std::string_view known) { return std::ranges::equal(word, known, {}, lower); });
}

bool remove_start(std::string_view& text, std::string_view start) {
  if (!text.starts_with(start)) return false;
  text.remove_prefix(start.size());
  return true;
}

uint64_t bits_of(Element element, double number) {
  if (const std::optional<DType> dtype = dtype_of(element)) {
    // A print rounds the largest finite value to a few digits, perhaps upwards.
    const bool clamps = std::isfinite(number) && dtype != DType::boolean;
    return encode(*dtype, clamps ? saturate(*dtype, number) : round_to(*dtype, number));
  }
  if (element == Element::f64) return std::bit_cast<uint64_t>(number);
  const bool is_signed = element <= Element::i64;
  const double end = std::ldexp(1.0, 8 * bytes_of(element) - (is_signed ? 1 : 0));
  // The largest 64-bit integers round up to `end` as doubles.
  if (number == end && bytes_of(element) == 8) return is_signed ? INT64_MAX : UINT64_MAX;
  if (number != std::floor(number) || number >= end || number < (is_signed ? -end : 0)) {
    throw InputError(fmt::format("{} is not a value of its dtype, {}", number, name_of(element)));
  }
  return is_signed ? static_cast<uint64_t>(static_cast<int64_t>(number))
                   : static_cast<uint64_t>(number);
}

}  // namespace

std::optional<TextValue> parse_text_value(std::string_view word) {
  if (word.size() == 1 && word[0] >= '0' && word[0] <= '9') {
    return TextValue{static_cast<double>(word[0] - '0'), Form::integer};
  }
  if (is_one_of(word, kFalseWords)) return TextValue{0, Form::boolean};
  if (is_one_of(word, kTrueWords)) return TextValue{1, Form::boolean};

  const double sign = remove_start(word, "-") || remove_start(word, "\u2212") ? -1 : 1;
  if (sign > 0) remove_start(word, "+");
  if (word == "\u221e") return TextValue{sign * INFINITY};
  for (const std::string_view module : {"np.", "torch.", "math."}) remove_start(word, module);
  if (word.empty() || word[0] == '-') return std::nullopt;
  double number = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), number);
  if (end != word.end()) return std::nullopt;
  if (error == std::errc::result_out_of_range)
    number = std::strtod(std::string(word).c_str(), nullptr);
  const bool integer =
      number < 0x1p63 && word.find_first_not_of("0123456789") == std::string_view::npos;
  return TextValue{sign * number, integer ? Form::integer : Form::real};
}

std::string text_of(TextValue value) {
  return value.form == Form::boolean ? fmt::format("{}", value.number != 0)
                                     : fmt::format("{}", value.number);
}

void TextValues::add(TextValue value) {
  if (numbers_.size() == kMaxTextValues) {
    throw InputError(
        "it has over 2^27 values, the limit for text; save it with torch.save or np.save");
  }
  numbers_.push_back(value.number);
  widest_ = std::max(widest_, value.form);
}

Array TextValues::to_array(const Shape& shape, std::optional<Element> named) && {
  constexpr std::array kInferred{Element::boolean, Element::i64, Element::f64};
  const Element element =
      named.value_or(numbers_.empty() ? Element::f64 : kInferred[static_cast<size_t>(widest_)]);
  const size_t size = bytes_of(element);
  // No element is wider than a double, so they are encoded in place.
  const auto numbers = std::make_shared<std::vector<double>>(std::move(numbers_));
  char* const bytes = reinterpret_cast<char*>(numbers->data());
  for (size_t i = 0; i < numbers->size(); ++i) {
    const uint64_t bits = bits_of(element, (*numbers)[i]);
    std::memcpy(bytes + i * size, &bits, size);
  }
  Array array = view_of({numbers, {bytes, numbers->size() * size}}, element, shape,
                        contiguous_strides(shape));
  array.typed = named.has_value();
  return array;
}

std::string_view without_spaces(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\u00a0";
  const auto is_space = [](char byte) { return byte == ' ' || (byte >= '\t' && byte <= '\r'); };
  while (!text.empty() && (is_space(text.front()) || text.starts_with(kNoBreakSpace))) {
    text.remove_prefix(is_space(text.front()) ? 1 : kNoBreakSpace.size());
  }
  while (!text.empty() && (is_space(text.back()) || text.ends_with(kNoBreakSpace))) {
    text.remove_suffix(is_space(text.back()) ? 1 : kNoBreakSpace.size());
  }
  return text;
}

}  // namespace kernfuzz
