// An op's schema, for people and for the Python package.
#pragma once

#include <string>

#include "core/base/json_reader.hpp"
#include "properties/declare/domain.hpp"

namespace kernfuzz {

std::string schema_text(const Op* op);
Json schema_json(const Op* op);

/// What a worker would be sent for this case, but for the values and places of the tensors.
Json call_json(const Domain& domain, const Case& c);

}  // namespace kernfuzz
