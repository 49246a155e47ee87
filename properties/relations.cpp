#include "properties/relations.hpp"
#include <algorithm>

namespace kernfuzz {

Checks unchecked_properties(const Declaration& declaration) {
  const Relations& hooks = hooks_or_none(declaration.op->relations);
  const auto hides_values = [](const Input& input) {
    return input.role == Role::mask || input.may_mask();
  };
  Checks checks;
  if (hooks.values_in_use == nullptr && std::ranges::any_of(declaration.op->inputs, hides_values))
    checks.push_back(Check::no_influence);
  if (hooks.dependence == nullptr) checks.push_back(Check::nan_propagates);
  if (hooks.mistakes == nullptr && contains(declaration.promises, "validates"))
    checks.push_back(Check::validates);
  return checks;
}

}  // namespace kernfuzz
