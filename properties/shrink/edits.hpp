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

/// The axis that must keep the same size as this one unless the target says otherwise; or empty.
std::string_view twin_axis(std::string_view axis);

/// 0 for zero, 1 for one, and more the longer a literal is to read.
int64_t reading_cost(float value);

}  // namespace kernfuzz
