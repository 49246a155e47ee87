// Makes the further calls that a property asks for, and judges them.
#pragma once

#include "properties/check/examine.hpp"

namespace kernfuzz {

using MaybeFailure = std::optional<Failure>;

/// Of one call. `called` comes from `Domain::as_called`.
Verdict verdict_of(const Declaration& declaration, const Case& called, const Reply& reply);
/// Unless the verdict has its symptom already.
void add_failure(Verdict& verdict, const MaybeFailure& failure);
bool is_wrong_value(const Failure& failure);

/// Adds the first failure of each of these properties to the verdict on a case that gave these
/// `results`. Their reruns are all held at once.
void check_reruns(const Domain& domain, const Subject& subject, const Case& c,
                  const Results& results, std::span<const Check> properties, Verdict& verdict);

}  // namespace kernfuzz
