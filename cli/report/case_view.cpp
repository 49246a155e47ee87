#include "cli/report/case_view.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "cli/report/text.hpp"
#include "core/cases/attention_mask.hpp"
#include "core/cases/case_file.hpp"
#include "core/cases/schema.hpp"
#include "oracles/oracle.hpp"

namespace kernfuzz {
namespace {

constexpr size_t kShownValues = 8;
constexpr int64_t kShownQueries = 24;
constexpr int64_t kShownKeys = 32;

std::string tensor_line(const Case& c, const std::string& name) {
  const Tensor& tensor = c.at(name);
  std::string layout = shape_text(tensor.shape);
  if (tensor.dtype != c.dtype && tensor.dtype != DType::boolean)
    layout += fmt::format(" {}", name_of(tensor.dtype));
  if (!tensor.strides.empty()) layout += fmt::format(", strides {}", tensor.strides);
  if (tensor.offset != 0) layout += fmt::format(", offset {}", tensor.offset);
  return fmt::format("  {:<9} {}: {}\n", name, layout, values_text(tensor.values));
}

std::string settings_line(const Case& c) {
  Names settings;
  for (const auto& [name, value] : stated_params(c))
    settings.push_back(fmt::format("{} {}", name, value));
  if (c.call.inference) settings.emplace_back("inference mode");
  if (c.call.gradients && !c.forward_only()) {
    settings.push_back(fmt::format("gradients of {} only", fmt::join(*c.call.gradients, " and ")));
  }
  if (c.call.mask_encoding)
    settings.push_back(fmt::format("mask as {}", name_of(*c.call.mask_encoding)));
  for (const auto& [option, value] : c.call.options)
    settings.push_back(fmt::format("{}={}", option, value));
  return settings.empty() ? "" : fmt::format("  {}\n", fmt::join(settings, ", "));
}

char cell(const AttentionMask& mask, const Query& query, int64_t key) {
  const KeyRange band = mask.band(query);
  if (key < band.first || key >= band.last || !mask.unmasked(query, key)) return '.';
  return mask.bias(query, key) <= -kMaskLike ? '-' : '#';
}

// The first head with an empty row; or else the first with anything masked.
std::optional<Query> telling_query(const AttentionMask& mask) {
  if (const std::vector<Query> empty = empty_rows(mask); !empty.empty()) return empty.front();
  std::optional<Query> found;
  mask.for_each_query([&](const Query& query) {
    for (int64_t key = 0; !found && key < std::min(query.sequence.keys, kShownKeys); ++key) {
      if (cell(mask, query, key) != '#') found = query;
    }
  });
  return found;
}

}  // namespace

std::string size_text(const Case& c) {
  const std::string shape = shape_text(main_input(c).shape);
  return c.op == Op::attention && !c.expect_error
             ? fmt::format("{} with {}", shape, counted(attention_shape(c).keys, "key"))
             : shape;
}

std::string values_text(const std::vector<float>& values) {
  if (values.empty()) return "empty";
  Names items;
  size_t i = 0;
  while (i < values.size() && items.size() < kShownValues) {
    const size_t first = i;
    while (i < values.size() && values[i] == values[first]) ++i;
    if (i - first < 4) i = first + 1;
    const std::string value = number_text(values[first]);
    items.push_back(i - first == 1 ? value : fmt::format("{} ({} times)", value, i - first));
  }
  if (i < values.size())
    items.push_back(
        fmt::format("and {} more", grouped(std::ssize(values) - static_cast<int64_t>(i))));
  return fmt::format("{}", fmt::join(items, ", "));
}

std::string inputs_text(const Case& c) {
  std::string text = settings_line(c);
  for (const Input& input : schema_of(c.op).inputs) {
    if (c.has(input.name)) text += tensor_line(c, std::string(input.name));
  }
  return c.has("grad_out") ? text + tensor_line(c, "grad_out") : text;
}

std::string mask_picture(const Case& c) {
  if (c.op != Op::attention || c.expect_error) return "";
  const AttentionMask mask(c);
  const std::optional<Query> shown = telling_query(mask);
  if (!shown || shown->sequence.queries > kShownQueries || shown->sequence.keys > kShownKeys)
    return "";
  Query query = *shown;
  std::string text = "  keys ";
  for (int64_t key = 0; key < query.sequence.keys; ++key) text += fmt::format(" {}", key % 10);
  if (mask.shape().sequences * mask.shape().heads > 1) {
    text += fmt::format("   ({} {}, head {})", c.packed() ? "segment" : "batch",
                        query.sequence.index, query.head);
  }
  for (query.index = 0; query.index < query.sequence.queries; ++query.index) {
    std::string cells;
    for (int64_t key = 0; key < query.sequence.keys; ++key) cells += {' ', cell(mask, query, key)};
    const char* remark =
        contains(cells, '-') ? "   <- only keys with a mask-like bias" : "   <- no key";
    text += fmt::format("\n  q{:<4}{}{}", query.index, cells, contains(cells, '#') ? "" : remark);
  }
  return text + "\n";
}

}  // namespace kernfuzz
