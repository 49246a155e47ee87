#include "properties/declare/declaration.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/base/json_reader.hpp"
#include "core/cases/schema.hpp"
#include "properties/declare/conditions.hpp"

namespace kernfuzz {
namespace {

using Choices = std::vector<std::string_view>;

constexpr int64_t kWarpLanes = 32;

Names read_choices(const Node& list, const Choices& choices) {
  Names names;
  for (size_t i = 0; i < list.size(); ++i)
    names.emplace_back(choices[list.item(i).choice(choices)]);
  return names;
}

size_t read_choice(const Node& parent, std::string_view key, const Choices& choices) {
  const std::optional<Node> node = parent.find(key);
  return node ? node->choice(choices) : 0;
}

template <typename Enum>
std::vector<Enum> read_enums(const Node& list, std::span<const std::string_view> names) {
  if (list.size() == 0) reject(list.place(), "is empty");
  std::vector<Enum> values;
  values.reserve(list.size());
  for (size_t i = 0; i < list.size(); ++i) values.push_back(list.item(i).as<Enum>(names));
  return values;
}

Choices condition_names(Op op, bool features_only) {
  Choices names;
  for (const Condition& condition : conditions_of(op)) {
    if (!features_only || condition.kind == Kind::feature) names.push_back(condition.name);
  }
  return names;
}

Choices differentiable_inputs(Op op) {
  Choices names;
  for (const Input& input : schema_of(op).inputs) {
    if (differentiable(input)) names.push_back(input.name);
  }
  return names;
}

Names read_gradients(const Node& node, Op op) {
  if (!node.is_boolean()) return read_choices(node, differentiable_inputs(op));
  Names names;
  for (const Input& input : schema_of(op).inputs) {
    const bool usual = input.role == Role::data || input.role == Role::parameter;
    if (usual && node.boolean()) names.emplace_back(input.name);
  }
  return names;
}

SizeRule read_size_rule(const Node& node) {
  SizeRule rule;
  if (node.is_list()) {
    rule.values = node.integers();
    std::ranges::sort(rule.values);
  } else if (node.json().is_number()) {
    rule.values = {node.integer()};
  } else {
    node.allow_keys({"min", "max", "multiple_of"});
    if (const auto min = node.find("min")) rule.min = min->integer();
    if (const auto max = node.find("max")) rule.max = max->integer();
    if (const auto step = node.find("multiple_of")) rule.multiple_of = step->integer();
  }
  const bool bad_list = node.is_list() && rule.values.empty();
  if (bad_list || rule.multiple_of < 1 || rule.snap(1) < 1 || !rule.allows(rule.snap(1))) {
    reject(node.place(), "must allow a size of 1 or more, and none below");
  }
  return rule;
}

void read_precision(const Node& node, Precision& precision) {
  node.allow_keys({"products", "scaled_q", "row_sum", "lanes", "matmul"});
  precision.narrow_products = read_choice(node, "products", {"fp32", "input"}) == 1;
  precision.narrow_scaled_q = read_choice(node, "scaled_q", {"fp32", "input"}) == 1;
  precision.narrow_row_sum = read_choice(node, "row_sum", {"fp32", "input"}) == 1;
  if (const auto matmul = node.find("matmul"))
    precision.matmul = matmul->as<MatrixProduct>(kMatrixProductNames);
  if (const auto lanes = node.find("lanes")) {
    precision.lanes = lanes->integer();
    if (precision.lanes < 1) reject(lanes->place(), "must be at least 1");
  }
}

Conventions read_conventions(const Node& node) {
  node.allow_keys({"empty_row", "empty_lse", "lse_base", "spare_tokens", "masked_nan", "mask"});
  Conventions conventions{.empty_row = static_cast<EmptyRow>(
                              read_choice(node, "empty_row", {"zero", "undefined", "refused"})),
                          .lse_base_2 = read_choice(node, "lse_base", {"e", "2"}) == 1,
                          .spare_tokens = static_cast<SpareTokens>(
                              read_choice(node, "spare_tokens", {"zero", "untouched", "refused"}))};
  conventions.masked_nan_may_spread =
      read_choice(node, "masked_nan", {"ignored", "may_spread"}) == 1;
  if (const auto lse = node.find("empty_lse")) conventions.empty_lse = lse->number();
  if (const auto mask = node.find("mask")) {
    conventions.mask = mask->is_list() ? read_enums<MaskEncoding>(*mask, kMaskEncodingNames)
                                       : std::vector{mask->as<MaskEncoding>(kMaskEncodingNames)};
  }
  return conventions;
}

void read_inputs(const Node& root, Declaration& d) {
  const Choices features = condition_names(d.op, true);
  if (const auto takes = root.find("takes")) d.takes = read_choices(*takes, features);
  if (const auto required = root.find("requires")) d.required = read_choices(*required, features);
  for (const std::string& name : d.required) {
    if (!d.can(name)) d.takes.push_back(name);
  }
  if (!d.can("strides") && (d.can("inner_strides") || d.can("huge_strides")))
    d.takes.emplace_back("strides");
  if (const auto excludes = root.find("excludes")) {
    for (size_t i = 0; i < excludes->size(); ++i) {
      d.excludes.push_back(read_choices(excludes->item(i), condition_names(d.op, false)));
      if (d.excludes.back().empty()) reject(excludes->item(i).place(), "is empty");
    }
  }
  if (const auto sizes = root.find("sizes")) {
    sizes->allow_keys(schema_of(d.op).axis_names);
    for (const auto& [axis, rule] : sizes->members()) d.sizes[axis] = read_size_rule(rule);
  }
  if (const auto options = root.find("options")) {
    for (const auto& [name, values] : options->members()) {
      if (values.size() == 0) reject(values.place(), "is empty");
      d.options[name] = values.texts();
    }
  }
}

}  // namespace

bool SizeRule::allows(int64_t size) const {
  if (!values.empty()) return contains(values, size);
  return size >= min && size <= max && size % multiple_of == 0;
}

int64_t SizeRule::snap(int64_t size) const {
  if (!values.empty()) {
    const auto above = std::ranges::upper_bound(values, std::max<int64_t>(size, 0));
    return above == values.begin() ? *above : *std::prev(above);
  }
  const int64_t least = (std::max<int64_t>(min, 1) + multiple_of - 1) / multiple_of * multiple_of;
  return std::max(least, std::min(size, max) / multiple_of * multiple_of);
}

SizeRule Declaration::size_rule(std::string_view axis) const {
  const auto found = sizes.find(axis);
  return found == sizes.end() ? SizeRule{} : found->second;
}

Declaration parse_declaration(std::string_view json, bool gpu_code) {
  const Json document = parse_json(json);
  const Node root(document, "");
  root.allow_keys({"op", "dtypes", "takes", "requires", "excludes", "sizes", "options", "backward",
                   "lse", "precision", "conventions", "promises", "versions", "devices"});
  Declaration d{
      root.at("op").as<Op>(kOpNames),
      read_enums<DType>(root.at("dtypes"), std::span(kDTypeNames).first(kFloatTypes.size()))};
  read_inputs(root, d);
  if (const auto backward = root.find("backward")) d.gradients = read_gradients(*backward, d.op);
  if (const auto lse = root.find("lse")) {
    d.lse = lse->boolean();
    if (d.lse && d.op != Op::attention) reject(lse->place(), "only attention has an LSE");
  }
  if (gpu_code) d.precision.lanes = kWarpLanes;
  if (const auto precision = root.find("precision")) read_precision(*precision, d.precision);
  if (const auto conventions = root.find("conventions"))
    d.conventions = read_conventions(*conventions);
  if (const auto promises = root.find("promises")) {
    d.promises = read_choices(*promises, {"repeatable", "batch_invariant", "validates"});
  }
  if (const auto devices = root.find("devices")) {
    d.devices = read_choices(*devices, {"cpu", "gpu", "emulated"});
    if (d.devices.empty()) reject(devices->place(), "is empty");
  }
  if (const auto versions = root.find("versions")) {
    for (const auto& [name, version] : versions->members()) d.versions[name] = version.text();
  }
  if (d.conventions.empty_row == EmptyRow::refused) d.excludes.push_back({"empty_row"});
  if (d.conventions.spare_tokens == SpareTokens::refused) d.excludes.push_back({"spare_tokens"});
  return d;
}

Declaration full_declaration(Op op) {
  Declaration d{op, {kFloatTypes.begin(), kFloatTypes.end()}};
  for (const std::string_view name : condition_names(op, true)) d.takes.emplace_back(name);
  for (const std::string_view name : differentiable_inputs(op)) d.gradients.emplace_back(name);
  d.lse = op == Op::attention;
  d.conventions.mask = {MaskEncoding::allowed, MaskEncoding::blocked, MaskEncoding::additive};
  return d;
}

}  // namespace kernfuzz
