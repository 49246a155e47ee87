#include "cli/export/planned_tests.hpp"

#include <utility>

namespace kernfuzz {
namespace {

std::vector<Assertion> right_answer(const Domain& domain, const Case& called, const Reply& reply,
                                    const Symptoms& saved) {
  return assertions_for(called, domain.declaration(),
                        reply.has_results() ? &reply.results : nullptr, saved);
}

std::vector<Assertion> right_entry(const Domain& domain, const Rerun& rerun, const Reply& reply) {
  if (rerun.elements.empty()) return {};
  Declaration only_out = domain.declaration();
  only_out.outputs.clear();
  const Results entry =
      reply.has_results() ? Results{{{"out", entry_in(reply.results, rerun)}}} : Results{};
  std::vector<Assertion> assertions = assertions_for(domain.as_called(*rerun.alone), only_out,
                                                     reply.has_results() ? &entry : nullptr, {});
  for (Assertion& assertion : assertions) {
    for (int64_t& element : assertion.elements) element = rerun.elements[element];
    if (assertion.elements.empty()) assertion.elements = rerun.elements;
  }
  return assertions;
}

}  // namespace

PlannedTest test_of_call(const Domain& domain, const Case& c, const Reply& reply,
                         const Symptoms& saved) {
  PlannedTest test{.call = domain.as_called(c)};
  if (!c.expect_error) test.assertions = right_answer(domain, test.call, reply, saved);
  return test;
}

PlannedTest test_of_rerun(const Domain& domain, const Case& c, const Rerun& rerun,
                          const Reply& reply, const Symptoms& saved) {
  using Kind = Assertion::Kind;
  PlannedTest test{rerun.circumstance, std::nullopt, domain.as_called(rerun.call), rerun.setup};
  switch (rerun.demand) {
    case Demand::right_answer_next:
      test.first = domain.as_called(c);
      [[fallthrough]];
    case Demand::same_answer:
      test.assertions = right_answer(domain, test.call, reply, saved);
      break;
    case Demand::same_bits:
      test.first = test.call;
      for (const OutputSpec& spec : output_specs(test.call, domain.declaration()))
        test.assertions.push_back({Kind::same_as_first, spec.name});
      break;
    case Demand::entry_undisturbed:
      test.assertions = right_entry(domain, rerun, reply);
      break;
    case Demand::entry_same_bits:
      test.first = std::exchange(test.call, domain.as_called(*rerun.alone));
      test.assertions = {{Kind::same_as_first, "out", rerun.elements}};
      break;
    case Demand::nan_reaches:
      test.assertions = {{.kind = Kind::not_finite,
                          .output = "out",
                          .elements = rerun.elements,
                          .remark = "The NaN in the input must reach this element."}};
      break;
    case Demand::stays_in_bounds:
      break;
  }
  return test;
}

}  // namespace kernfuzz
