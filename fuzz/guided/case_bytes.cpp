#include "fuzz/guided/case_bytes.hpp"

#include <algorithm>

#include "core/base/error.hpp"
#include "core/cases/case_file.hpp"
#include "core/cases/schema.hpp"

namespace kernfuzz {

size_t value_bytes(const Case& c) {
  size_t bytes = 0;
  for (const auto& [name, tensor] : c.tensors) bytes += std::span(tensor.values).size_bytes();
  return bytes;
}

std::string bytes_of_case(Case c) {
  std::string values(1, '\0');
  for (auto& [name, tensor] : c.tensors) {
    values.append(reinterpret_cast<const char*>(tensor.values.data()),
                  std::span(tensor.values).size_bytes());
    // The text must still be a valid case, in which a scale is positive.
    const Input* input = find_input(c.op, name);
    const bool is_positive = input != nullptr && input->content == Content::slopes &&
                             input->dtype.kind == DTypeRule::Kind::always;
    std::ranges::fill(tensor.values, is_positive ? 1.0F : 0.0F);
  }
  return case_text(c) + values;
}

std::optional<Case> case_of_bytes(const Domain& domain, std::string_view bytes) {
  const size_t text_end = bytes.find('\0');
  if (text_end == std::string_view::npos) return std::nullopt;
  Case c;
  try {
    c = parse_case_file(bytes.substr(0, text_end)).content;
  } catch (const InputError&) {
    return std::nullopt;
  }
  bytes.remove_prefix(text_end + 1);
  if (bytes.size() != value_bytes(c) || c.expect_error) return std::nullopt;
  for (auto& [name, tensor] : c.tensors) {
    bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(tensor.values.data()),
                                   std::span(tensor.values).size_bytes()));
  }
  return domain.admits(c) ? std::optional(std::move(c)) : std::nullopt;
}

}  // namespace kernfuzz
