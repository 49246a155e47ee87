#include "cli/report/case_view.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "cli/report/text.hpp"
#include "core/cases/parameters.hpp"
#include "core/cases/schema.hpp"
#include "fuzz/explain/presenter.hpp"

namespace kernfuzz {
namespace {

constexpr size_t kShownValues = 8;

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

}  // namespace

std::string size_text(const Case& c) {
  const auto others = hooks_or_none(c.op->presenter).other_sizes;
  return shape_text(main_input(c).shape) + (others != nullptr && !c.expect_error ? others(c) : "");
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
  for (const std::string_view name : tensor_names(c.op)) {
    if (c.has(name)) text += tensor_line(c, std::string(name));
  }
  return text;
}

std::string mask_picture(const Case& c) {
  const auto own = hooks_or_none(c.op->presenter).mask_picture;
  return own != nullptr && !c.expect_error ? own(c) : "";
}

}  // namespace kernfuzz
