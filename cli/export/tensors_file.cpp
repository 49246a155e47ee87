#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cases/kernel_inputs.hpp"
#include "cases/safetensors.hpp"
#include "cli/export/export.hpp"

namespace kernfuzz {

std::string tensors_file(const Target& target, const ExportPlan& plan) {
  const Case& called = plan.tests[plan.failure ? plan.tests.size() - 1 : 0].call;
  const Declaration& declaration = target.domain.declaration();
  SafetensorsWriter writer;
  std::map<std::string, std::string> metadata{{"op", std::string(name_of(called.op))},
                                              {"target", target.label}};
  Json params = kernel_params(called);
  params["mask_encoding"] = name_of(MaskEncoding::allowed);
  metadata["params"] = json_text(params);
  if (plan.failure) metadata["failure"] = plan.failure->detail;

  for (const auto& [name, tensor] : called.tensors) {
    writer.add(name, tensor);
    if (!tensor.strides.empty()) metadata["strides." + name] = json_text(tensor.strides);
    if (tensor.offset != 0) metadata["offset." + name] = std::to_string(tensor.offset);
  }
  for (const IntegerInput& input : integer_inputs(called))
    writer.add(input.name, input.shape, input.values);
  if (called.expect_error) return writer.bytes(metadata);

  Expected expected = run_oracle(called, declaration.precision);
  for (const OutputSpec& spec : output_specs(called, declaration.lse)) {
    const OutputRule rule(spec.name, declaration.conventions,
                          std::move(expected.outputs.at(spec.name)), !expected.extreme.empty());
    const Assertion right = elementwise(spec.name, rule);
    writer.add("expected." + spec.name, spec.shape, right.expected);
    writer.add("tolerance." + spec.name, spec.shape, right.tolerance);
  }
  return writer.bytes(metadata);
}

}  // namespace kernfuzz
