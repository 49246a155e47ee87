// Changes that may make a case simpler.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "properties/declare/domain.hpp"

namespace kernfuzz {

/// Is given the case that it was listed for. The result may be invalid, or no simpler.
using Edit = std::function<std::optional<Case>(const Case&)>;
using Edits = std::vector<Edit>;

/// Each list has its boldest edits first. They refer to `domain`, which must outlive them.
Edits size_edits(const Domain& domain, const Case& c);
Edits condition_edits(const Domain& domain, const Case& c);
Edits param_edits(const Domain& domain, const Case& c);
Edits value_edits(const Domain& domain, const Case& c);

/// The twin of the first of two twin axes, so that a pair is cut only once; or empty.
std::string_view leading_twin(const Op* op, std::string_view axis);
/// Empty unless the parameter is a real number that shrinking rounds.
std::optional<float> shrinkable_value(const Parameter& parameter, const Params& params);

/// 0 for zero, 1 for one, and more the longer a literal is to read.
int64_t reading_cost(float value);

}  // namespace kernfuzz
