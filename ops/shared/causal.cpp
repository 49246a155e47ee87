#include "ops/shared/causal.hpp"
#include <fmt/format.h>

namespace kernfuzz {
namespace {

Causal opposite(Causal alignment) {
  return alignment == Causal::top_left ? Causal::bottom_right : Causal::top_left;
}

}  // namespace

Condition alignment_condition(Causal alignment) {
  return {"causal_" + std::string(name_of(alignment)),
          alignment == Causal::top_left ? "top-left causal masking" : "bottom-right causal masking",
          Kind::feature, [alignment](const Case& c) { return c.params.causal == alignment; },
          [alignment](Case& c) {
            c.params.causal = opposite(alignment);
            c.params.diagonal = 0;
          }};
}

Condition causal_condition() {
  return {"causal", "causal masking", Kind::structure,
          [](const Case& c) { return c.params.causal != Causal::none; },
          [](Case& c) { c.params.causal = Causal::none; }};
}

Reading as_other_alignment(const Case& c) {
  const Causal other = opposite(c.params.causal);
  return as_other_case(
      "causal_alignment",
      fmt::format("it aligns causal masking to the {}",
                  other == Causal::top_left ? "top left" : "bottom right"),
      fmt::format(R"(If so, list "causal_{0}" under "takes", in place of "causal_{1}" )"
                  "(--declare takes+=causal_{0} --declare takes-=causal_{1}).",
                  name_of(other), name_of(c.params.causal)),
      [other](Case& e) {
        e.params.causal = e.params.causal == Causal::none ? Causal::none : other;
      });
}

}  // namespace kernfuzz
