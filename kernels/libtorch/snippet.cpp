#include "kernels/libtorch/snippet.hpp"

#include <c10/util/StringUtil.h>

#include <algorithm>
#include <array>
#include <charconv>

namespace kernfuzz::libtorch {

std::string TorchSnippet::boolean(bool value) const {
  return value ? pick("True", "true") : pick("False", "false");
}

std::string TorchSnippet::minus_infinity() const {
  add("import", pick("math", "cmath"));
  return pick("-math.inf", "-INFINITY");
}

std::string TorchSnippet::integers(const std::vector<int64_t>& values) const {
  return pick("[", "{") + c10::Join(", ", values) + pick("]", "}");
}

std::string TorchSnippet::list(const std::vector<std::string>& items) const {
  return enclosed(pick("[", "{"), items, python() ? ']' : '}');
}

std::string TorchSnippet::keyword(const std::string& name, const std::string& value) const {
  return pick(name + "=", "/*" + name + "=*/") + value;
}

std::string TorchSnippet::first_of(const std::string& pair) const {
  return pick(pair + "[0]", "std::get<0>(" + pair + ")");
}

std::string TorchSnippet::torch(const std::string& function,
                                const std::vector<std::string>& arguments) const {
  return invoke(pick("torch.", "torch::") + function, arguments);
}

std::string TorchSnippet::functional(const std::string& function,
                                     const std::vector<std::string>& arguments) const {
  if (python()) add("definition", "F = torch.nn.functional");
  return invoke(pick("F.", "torch::") + function, arguments);
}

std::string TorchSnippet::invoke(const std::string& function,
                                 const std::vector<std::string>& arguments) const {
  return enclosed(function + "(", arguments, ')');
}

std::string TorchSnippet::define(const std::string& name, const std::string& value) const {
  add("statement", pick("$", "auto $") + name + " = " + value + pick("", ";"));
  return "$" + name;
}

// On one line if the items fit, or else an item to a line.
std::string TorchSnippet::enclosed(const std::string& open, const std::vector<std::string>& items,
                                   char close) const {
  // What is left of 100 columns after indentation and a variable's name.
  constexpr int64_t kWidth = 76;
  std::string line = open + c10::Join(", ", items) + close;
  if (std::ssize(line) - std::ranges::count(line, '$') <= kWidth &&
      line.find('\n') == std::string::npos)
    return line;
  std::string lines = open;
  for (const char c : "\n" + c10::Join(",\n", items))
    lines += c == '\n' ? "\n    " : std::string(1, c);
  return lines + (python() || close == '}' ? ",\n" : "\n") + close;
}

std::string number_code(float value) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
}

MaskCode allowed_keys_code(TorchCall& call, const TorchSnippet& code, int64_t queries, int64_t keys,
                           bool with_band, bool with_key_mask) {
  MaskCode allowed;
  const auto require = [&](const std::string& rule, int64_t rank) {
    allowed.text += (allowed.text.empty() ? "" : " & ") + rule;
    allowed.rank = std::max(allowed.rank, rank);
  };
  const std::string invert = call->text("mask_encoding") == "blocked" ? "~" : "";
  if (call["mask"].defined()) require(invert + "$mask", call["mask"].dim());
  if (with_key_mask && call["key_mask"].defined())
    require(invert + "$key_mask.unsqueeze(1).unsqueeze(1)", 4);
  const Band band = band_of(call, queries, keys);
  if (!with_band || (!band.lowest && !band.highest)) return allowed;
  std::string ones = code.torch(
      "ones", {code.integers({queries, keys}), code.pick("dtype=torch.bool", "torch::kBool")});
  if (band.highest) ones += c10::str(".tril(", *band.highest, ")");
  if (band.lowest) ones += c10::str(".triu(", *band.lowest, ")");
  require(ones, 2);
  return allowed;
}

MaskCode additive_code(TorchCall& call, const TorchSnippet& code, const MaskCode& allowed) {
  MaskCode bias = call["bias"].defined() ? MaskCode{"$bias", call["bias"].dim()} : MaskCode{};
  if (allowed.text.empty()) return bias;
  if (bias.text.empty()) bias.text = "$q.new_zeros(" + code.integers({}) + ")";
  return {code.torch("where", {allowed.text, bias.text, code.minus_infinity()}),
          std::max(allowed.rank, bias.rank)};
}

}  // namespace kernfuzz::libtorch
