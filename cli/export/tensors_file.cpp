#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/export/export.hpp"
#include "core/cases/input_views.hpp"
#include "core/cases/kernel_inputs.hpp"
#include "core/cases/safetensors.hpp"
#include "properties/declare/out_dtype.hpp"

namespace kernfuzz {
namespace {

using Metadata = std::map<std::string, std::string>;

bool has_same_forward_pass(Case a, Case b) {
  for (Case* c : {&a, &b}) {
    drop_backward(*c);
    c->call.inference = false;
  }
  return a == b;
}

/// A call with more gradients stands for the same call with fewer.
std::vector<Case> distinct_calls(const ExportPlan& plan) {
  std::vector<Case> calls;
  for (const PlannedTest& test : plan.tests) {
    const auto same = std::ranges::find_if(calls, [&](const Case& c) {
      return c == test.call || (has_same_forward_pass(c, test.call) &&
                                (!c.has("grad_out") || c.tensors == test.call.tensors));
    });
    if (same == calls.end()) {
      calls.push_back(test.call);
    } else if (test.call.call.gradients->size() > same->call.gradients->size()) {
      *same = test.call;
    }
  }
  return calls;
}

void add_call(const Declaration& declaration, const Case& called, const std::string& suffix,
              SafetensorsWriter& writer, Metadata& metadata) {
  Json params = kernel_params(called);
  params["mask_encoding"] = name_of(MaskEncoding::allowed);
  metadata["params" + suffix] = json_text(params);
  for (const auto& [own_name, tensor] : called.tensors) {
    const std::string name = own_name + suffix;
    writer.add(name, tensor);
    if (!tensor.strides.empty()) metadata["strides." + name] = json_text(tensor.strides);
    if (tensor.offset != 0) metadata["offset." + name] = std::to_string(tensor.offset);
  }
  if (const std::vector<InputView> views = input_views(called); !views.empty())
    metadata["views" + suffix] = json_text(views_json(views));
  // Lists count along the tensors as the file has them, not along their views.
  for (const IntegerInput& input : stored_integer_inputs(called))
    writer.add(input.name + suffix, input.shape, input.values);
  if (called.expect_error) return;

  Expected expected = in_written_dtypes(declaration, run_oracle(called, declaration.precision));
  for (const OutputSpec& spec : output_specs(called, declaration)) {
    const OutputRule rule(declaration.conventions, std::move(expected.outputs.at(spec.name)),
                          !expected.extreme.empty());
    const Assertion right = elementwise(spec.name, rule);
    if (!spec.over.empty()) metadata["in_place." + spec.name + suffix] = spec.over + suffix;
    writer.add("expected." + spec.name + suffix, spec.shape, right.expected);
    writer.add("tolerance." + spec.name + suffix, spec.shape, right.tolerance);
  }
}

}  // namespace

std::string tensors_file(const Target& target, const ExportPlan& plan) {
  SafetensorsWriter writer;
  Metadata metadata{{"op", std::string(name_of(plan.original.op))}, {"target", target.label}};
  for (const Failure& failure : plan.failures) {
    std::string& text = metadata["failure"];
    text += (text.empty() ? "" : "\n") + failure.detail;
  }
  const std::vector<Case> calls = distinct_calls(plan);
  for (size_t i = 0; i < calls.size(); ++i) {
    add_call(target.domain.declaration(), calls[i], i == 0 ? "" : fmt::format(".{}", i + 1), writer,
             metadata);
  }
  return writer.bytes(metadata);
}

}  // namespace kernfuzz
