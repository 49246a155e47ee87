#pragma once

#include <optional>
#include <string>
#include <vector>

#include "properties/declare/conditions.hpp"
#include "properties/declare/declaration.hpp"

namespace kernfuzz {

/// The cases that one target takes. Generators and the shrinker stay inside it.
class Domain {
 public:
  explicit Domain(Declaration declaration);

  const Declaration& declaration() const { return declaration_; }
  /// Those of the op, and one for each unusual value of the target's own options.
  const Conditions& conditions() const { return conditions_; }
  /// Null if there is none of this name.
  const Condition* condition(std::string_view name) const;
  /// The names of the conditions that hold.
  Names held(const Case& c) const;

  /// Why the target does not take this valid case; empty if it does.
  std::string objection(const Case& c) const;
  /// Whether the case is valid, and the target takes it.
  bool admits(const Case& c) const;
  /// The case with a condition removed, if that can be done within the domain.
  std::optional<Case> without(const Case& c, const Condition& condition) const;

  /// The case as the kernel gets it: with every default of `call` filled in, and an upstream
  /// gradient for each differentiable output. That is zero if the case has none, and where the
  /// output is undefined or -inf, since no loss depends on such an element.
  Case as_called(Case c) const;

 private:
  std::string call_objection(const Case& c) const;

  Declaration declaration_;
  Conditions conditions_;
  std::vector<size_t> untaken_;  ///< The features that it does not declare, in `conditions_`.
};

}  // namespace kernfuzz
