#include "properties/testing.hpp"

namespace kernfuzz {

std::string check_kernel(const Domain& domain, const Case& c, const InProcessKernel& kernel) {
  if (const std::string objection = domain.objection(c); !objection.empty()) {
    return "the case does not fit the declaration: " + objection;
  }
  const Case called = domain.as_called(c);
  const std::vector<OutputSpec> specs = output_specs(called, domain.declaration());
  Results results;
  for (const OutputSpec& spec : specs) {
    results.outputs[spec.name] =
        filled(spec.dtype, spec.shape, std::bit_cast<float>(kUnwrittenBits));
  }
  kernel(called, results.outputs);
  for (const OutputSpec& spec : specs) {
    if (std::ssize(results.outputs[spec.name].values) != element_count(spec.shape)) {
      return spec.name + " has the wrong number of values";
    }
  }
  const Verdict verdict = judge(called, domain.declaration(), results);
  std::string text;
  for (const Failure& failure : verdict.failures) text += failure.detail + "\n";
  return verdict.extreme.empty() ? text : "";
}

}  // namespace kernfuzz
