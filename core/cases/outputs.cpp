#include "core/cases/outputs.hpp"

#include <algorithm>

#include "core/cases/attention_shape.hpp"
#include "core/cases/schema.hpp"

namespace kernfuzz {

std::vector<OutputSpec> output_specs(const Case& c, bool with_lse) {
  std::vector<OutputSpec> specs{{"out", c.dtype, schema_of(c.op).out_shape(c)}};
  if (with_lse) specs.push_back({"lse", DType::fp32, lse_shape(c)});
  Names gradients = c.call.gradients.value_or(Names{});
  // That of V needs only the weights; the others need dS.
  std::ranges::stable_partition(gradients, [](const std::string& name) { return name == "v"; });
  for (const std::string& name : gradients) {
    specs.push_back({"grad_" + name, c.at(name).dtype, c.at(name).shape});
  }
  return specs;
}

}  // namespace kernfuzz
