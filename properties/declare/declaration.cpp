#include "properties/declare/declaration.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include <fmt/ranges.h>
#include <numeric>
#include "core/base/json_reader.hpp"
#include "core/cases/case_file.hpp"
#include "core/cases/quantize.hpp"
#include "core/cases/schema.hpp"
#include "oracles/dropout.hpp"
#include "properties/declare/conditions.hpp"
#include "properties/declare/out_dtype.hpp"
#include "properties/declare/precision_keys.hpp"
#include "properties/declare/redeclare.hpp"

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

Choices condition_names(const Conditions& conditions, bool features_only) {
  Choices names;
  for (const Condition& condition : conditions) {
    if (!features_only || condition.kind == Kind::feature) names.push_back(condition.name);
  }
  return names;
}

Choices differentiable_inputs(const Op* op) {
  Choices names;
  for (const Input& input : op->inputs) {
    if (input.is_differentiable()) names.push_back(input.name);
  }
  return names;
}

Names read_gradients(const Node& node, const Op* op) {
  if (!node.is_boolean()) return read_choices(node, differentiable_inputs(op));
  Names names;
  for (const Input& input : op->inputs) {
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

Conventions read_conventions(const Node& node) {
  node.allow_keys({"empty_row", "empty_lse", "lse_base", "default_eps", "spare_tokens",
                   "masked_nan", "mask", "scale_padding"});
  Conventions conventions{.empty_row = static_cast<EmptyRow>(
                              read_choice(node, "empty_row", {"zero", "undefined", "refused"})),
                          .lse_base_2 = read_choice(node, "lse_base", {"e", "2"}) == 1,
                          .spare_tokens = static_cast<SpareTokens>(
                              read_choice(node, "spare_tokens", {"zero", "untouched", "refused"}))};
  // The padding of a tile of scales is as spare as a token past the last segment.
  if (read_choice(node, "scale_padding", {"zero", "untouched"}) == 1)
    conventions.spare_tokens = SpareTokens::untouched;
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
  const Conditions conditions = conditions_of(d.op);
  const Choices features = condition_names(conditions, true);
  if (const auto takes = root.find("takes")) d.takes = read_choices(*takes, features);
  if (const auto required = root.find("requires")) d.required = read_choices(*required, features);
  for (const std::string& name : d.required) {
    if (!d.can(name)) d.takes.push_back(name);
  }
  if (!d.can("strides") && (d.can("inner_strides") || d.can("huge_strides")))
    d.takes.emplace_back("strides");
  if (const auto excludes = root.find("excludes")) {
    for (size_t i = 0; i < excludes->size(); ++i) {
      d.excludes.push_back(read_choices(excludes->item(i), condition_names(conditions, false)));
      if (d.excludes.back().empty()) reject(excludes->item(i).place(), "is empty");
    }
  }
  if (const auto sizes = root.find("sizes")) {
    sizes->allow_keys(axis_names(d.op));
    for (const auto& [axis, rule] : sizes->members()) d.sizes[axis] = read_size_rule(rule);
  }
  if (const auto options = root.find("options")) {
    for (const auto& [name, values] : options->members()) {
      if (values.size() == 0) reject(values.place(), "is empty");
      d.options[name] = values.texts();
    }
  }
}

/// What an input may have in place of the case's dtype.
constexpr std::array kInputDTypes{DType::fp32, DType::fp16,     DType::bf16,
                                  DType::int8, DType::fp8_e4m3, DType::fp8_e5m2};

/// The keys under which a target lists the dtypes of some inputs. Each is also a feature.
Choices dtype_keys(const Op* op) {
  Choices keys;
  for (const Input& input : op->inputs) {
    if (input.dtype.kind == DTypeRule::Kind::declared && !contains(keys, input.dtype.input))
      keys.push_back(input.dtype.input);
  }
  return keys;
}

void read_input_dtypes(const Node& root, Declaration& d) {
  Choices names;
  for (const DType dtype : kInputDTypes) names.push_back(name_of(dtype));
  for (const std::string_view key : dtype_keys(d.op)) {
    const std::optional<Node> list = root.find(key);
    if (!list && d.can(key)) reject("takes", R"(list the dtypes under the key "{}")", key);
    if (!list) continue;
    for (const size_t index : read_enums<size_t>(*list, names))
      d.input_dtypes[std::string(key)].push_back(kInputDTypes.at(index));
    if (!d.can(key)) d.takes.emplace_back(key);
  }
}

void read_outputs(const Node& root, Declaration& d) {
  const std::vector<Output>& all = d.op->outputs;
  Choices names;
  for (const Output& output : all) {
    names.push_back(output.name);
    if (output.presence == Presence::by_default) d.outputs.emplace_back(output.name);
  }
  if (const auto outputs = root.find("outputs")) d.outputs = read_choices(*outputs, names);
  if (const auto flag = root.find("lse")) {
    const auto lse = std::ranges::find_if(all, &Output::is_lse);
    if (lse != all.end()) std::erase(d.outputs, lse->name);
    if (flag->boolean() && lse == all.end()) reject(flag->place(), "{} has no LSE", d.op->name);
    if (flag->boolean()) d.outputs.emplace_back(lse->name);
  }
  for (const Output& output : std::span(all).subspan(1)) {
    if (output.name == kKeptOutput && d.can("dropout_p") && !d.writes(output))
      reject("outputs", R"(dropout is judged given the kernel's own mask; list "{}")", output.name);
    if (!d.writes(output)) continue;
    if (!output.needs.empty() && !d.can(output.needs)) {
      reject("outputs", R"(there is no {} without "{}"; list that under "takes")", output.name,
             output.needs);
    }
    if (!output.gradient.empty() && !d.gradients.empty() && !d.can(output.gradient))
      d.takes.emplace_back(output.gradient);
  }
}

/// One way or a list. Every call is quantised, unless "quantize" is under "takes".
void read_quantizations(const Node& root, Declaration& d) {
  const std::optional<Node> node = root.find("quantize");
  if (!node) {
    if (d.can("quantize"))
      reject("quantize", R"(say how it quantises, as in {{"format": "fp8_e4m3", "scale": "row"}})");
    return;
  }
  if (find_parameter(d.op, "quantize") == nullptr)
    reject(node->place(), "{} has no quantised output", d.op->name);
  for (size_t i = 0; i < (node->is_list() ? node->size() : 1); ++i)
    d.quantize.push_back(read_quantize(node->is_list() ? node->item(i) : *node));
  if (d.quantize.empty()) reject(node->place(), "is empty");
  if (!d.can("quantize")) {
    d.takes.emplace_back("quantize");
    d.required.emplace_back("quantize");
  }
  if (computes_scales(d.op)) {
    if (!contains(d.outputs, scales_of("out"))) d.outputs.push_back(scales_of("out"));
  } else if (std::ranges::any_of(d.quantize,
                                 [](const Quantize& q) { return q.block != Quantize::kGiven; })) {
    reject(node->place(), R"({} computes no scales, so "scale" must be "given")", d.op->name);
  }
}

void check_lse_base(const Declaration& d) {
  const Output* lse = d.lse();
  if (lse == nullptr || !d.conventions.lse_base_2 || !d.can(lse->gradient)) return;
  if (contains(d.excludes, Names{std::string(lse->gradient)})) return;
  reject(
      "conventions.lse_base",
      R"({0} is the gradient of a natural logarithm. Convert the LSE in the adapter, or declare )"
      R"("excludes": [["{0}"]])",
      lse->gradient);
}

/// A kernel that has a default is one that is given no eps, so every case has that one.
void read_default_eps(const Node& root, Declaration& d) {
  const std::optional<Node> conventions = root.find("conventions");
  const std::optional<Node> eps = conventions ? conventions->find("default_eps") : std::nullopt;
  if (!eps) return;
  if (find_parameter(d.op, "eps") == nullptr) reject(eps->place(), "{} has no eps", d.op->name);
  if (!(eps->number() >= 0 && eps->number() <= 1)) reject(eps->place(), "must be from 0 to 1");
  d.conventions.default_eps = static_cast<float>(eps->number());
  if (!contains(d.excludes, Names{"eps"})) d.excludes.push_back({"eps"});
}

void read_out_dtype(const Node& node, Declaration& d) {
  d.out_dtype = node.as<DType>(std::span(kDTypeNames).first(kFloatTypes.size()));
  // The bounds of gradients take the stored `out` to be at least as exact as the case's dtype.
  const auto loses_digits = [&](DType dtype) {
    return *d.out_dtype != DType::fp32 && *d.out_dtype != dtype;
  };
  if (!d.gradients.empty() && std::ranges::any_of(d.dtypes, loses_digits))
    reject(node.place(), "with a backward pass it must be fp32, or the only one of dtypes");
}

void read_in_place(const Node& node, Declaration& d) {
  Names written;
  for (const Output& output : d.op->outputs) {
    if (d.writes(output)) written.emplace_back(output.name);
  }
  for (const std::string& input : d.gradients) written.push_back("grad_" + input);
  node.allow_keys(Choices(written.begin(), written.end()));
  Choices tensors = tensor_names(d.op);
  std::erase_if(tensors, [&](std::string_view name) {
    return dtype_rule(d.op, name).dtype == DType::boolean;
  });
  for (const auto& [output, named] : node.members()) {
    const std::string tensor(tensors[named.choice(tensors)]);
    for (const auto& [other, its_tensor] : d.in_place) {
      if (its_tensor == tensor)
        reject(named.place(), "{} is written over {} already", other, tensor);
    }
    if (output_of_gradient(d.op, tensor) != nullptr && find_output(d.op, output) != nullptr)
      reject(named.place(), "the backward pass needs {} after {} is written", tensor, output);
    d.in_place[output] = tensor;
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

SizeRule intersection(const SizeRule& a, const SizeRule& b) {
  if (a.values.empty() && b.values.empty())
    return {std::max(a.min, b.min), std::min(a.max, b.max), std::lcm(a.multiple_of, b.multiple_of)};
  Indices values = a.values.empty() ? b.values : a.values;
  std::erase_if(values, [&](int64_t size) { return !a.allows(size) || !b.allows(size); });
  return {.max = values.empty() ? -1 : SizeRule{}.max, .values = values};
}

std::string size_rule_text(const std::string& axis, const SizeRule& rule) {
  if (!rule.values.empty()) return fmt::format("{} {}", axis, fmt::join(rule.values, " or "));
  std::string text = axis;
  if (rule.min > 0) text += fmt::format(" from {}", rule.min);
  if (rule.max != SizeRule{}.max) text += fmt::format(" up to {}", rule.max);
  return rule.multiple_of > 1 ? fmt::format("{} in steps of {}", text, rule.multiple_of) : text;
}

const Output* Declaration::lse() const {
  const auto found = std::ranges::find_if(op->outputs, &Output::is_lse);
  return found != op->outputs.end() && writes(*found) ? &*found : nullptr;
}

SizeRule Declaration::size_rule(std::string_view axis) const {
  const auto found = sizes.find(axis);
  return found == sizes.end() ? SizeRule{} : found->second;
}

Declaration parse_declaration(std::string_view json, bool gpu_code) {
  const Json document = with_preset(parse_json(json));
  const Node root(document, "");
  Choices keys{"op",          "dtypes",    "takes",    "requires", "excludes",
               "sizes",       "options",   "backward", "lse",      "outputs",
               "in_place",    "out_dtype", "quantize", "preset",   "precision",
               "conventions", "promises",  "versions", "devices",  "architectures"};
  if (const auto op = root.find("op"))
    std::ranges::copy(dtype_keys(read_op(*op)), std::back_inserter(keys));
  root.allow_keys(keys);
  Declaration d{
      read_op(root.at("op")),
      read_enums<DType>(root.at("dtypes"), std::span(kDTypeNames).first(kFloatTypes.size()))};
  read_inputs(root, d);
  read_input_dtypes(root, d);
  if (const auto backward = root.find("backward")) d.gradients = read_gradients(*backward, d.op);
  read_outputs(root, d);
  read_quantizations(root, d);
  if (const auto in_place = root.find("in_place")) read_in_place(*in_place, d);
  if (gpu_code) d.precision.lanes = kWarpLanes;
  if (const auto precision = root.find("precision")) read_precision(*precision, d.precision);
  if (const auto conventions = root.find("conventions"))
    d.conventions = read_conventions(*conventions);
  check_lse_base(d);
  read_default_eps(root, d);
  if (const auto dtype = root.find("out_dtype")) read_out_dtype(*dtype, d);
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

bool is_read_by_python(std::string_view key) {
  return contains(Choices{"outputs", "lse", "in_place", "options"}, key);
}

Declaration full_declaration(const Op* op) {
  Declaration d{op, {kFloatTypes.begin(), kFloatTypes.end()}};
  const Conditions conditions = conditions_of(op);
  for (const std::string_view name : condition_names(conditions, true)) d.takes.emplace_back(name);
  for (const std::string_view name : differentiable_inputs(op)) d.gradients.emplace_back(name);
  for (const Output& output : op->outputs) {
    if (output.presence != Presence::always) d.outputs.emplace_back(output.name);
  }
  if (d.can("quantize")) d.quantize = common_quantizations(op);
  for (const std::string_view key : dtype_keys(op))
    d.input_dtypes[std::string(key)] = {kInputDTypes.begin(), kInputDTypes.end()};
  d.conventions.mask = {MaskEncoding::allowed, MaskEncoding::blocked, MaskEncoding::additive};
  return d;
}

std::vector<OutputSpec> output_specs(const Case& called, const Declaration& declaration) {
  std::vector<OutputSpec> specs;
  for (const Output& output : called.op->outputs) {
    if (!declaration.writes(output) || !has_output(called, output)) continue;
    specs.push_back({std::string(output.name), written_dtype(declaration, called, output),
                     output_shape(called, output)});
  }
  Names gradients = called.call.gradients.value_or(Names{});
  std::ranges::stable_partition(gradients, [&](const std::string& name) {
    return find_input(called.op, name)->gradient_first;
  });
  for (const std::string& name : gradients)
    specs.push_back({"grad_" + name, called.at(name).dtype, called.at(name).shape});
  for (OutputSpec& spec : specs) {
    const auto over = declaration.in_place.find(spec.name);
    const Tensor* tensor = over != declaration.in_place.end() ? called.find(over->second) : nullptr;
    // They differ only in a call that is malformed on purpose.
    if (tensor != nullptr && tensor->shape == spec.shape && tensor->dtype == spec.dtype)
      spec.over = over->second;
  }
  return specs;
}

}  // namespace kernfuzz
