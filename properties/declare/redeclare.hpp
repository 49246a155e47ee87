// Changes to a declaration's JSON: those of `--declare`, and the defaults that a preset brings.
#pragma once

#include <string>
#include <string_view>

#include "core/base/json_reader.hpp"
#include "core/cases/case.hpp"

namespace kernfuzz {

/// The top-level key that a change such as "sizes.width=64" bears on. Throws InputError.
std::string changed_key(std::string_view change);

/// Whether a Python worker needs this top-level key to call its function, and read the results.
bool is_read_by_python(std::string_view key);

/// The JSON of a declaration after each KEY=VALUE, KEY+=VALUE and KEY-=VALUE in turn. It is not
/// checked as a declaration. Throws InputError.
std::string redeclared(std::string_view json, const Names& changes);

/// The presets by name. Each has "precision" and "conventions".
const Json& presets();

/// If the declaration names a preset, gives it each key of that which it lacks. Throws InputError.
Json with_preset(Json declaration);

}  // namespace kernfuzz
