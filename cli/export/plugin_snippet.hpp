// The code that a plugin writes for one of its calls: see "Export snippets" in docs/targets.md.
#pragma once

#include "cli/export/driver.hpp"

namespace kernfuzz {

/// In statements and extras, `$NAME` is a variable of the test.
struct PluginSnippet {
  std::string framework;  ///< Only a Python target has this and `setup`, which makes the inputs.
  Names setup;
  Names statements;
  Names imports;
  Names definitions;
  Names notes;
  std::string refusal;                        ///< Empty for the framework's usual exceptions.
  std::map<std::string, std::string> extras;  ///< An expression for each, by its name.

  bool mentions(const std::string& variable) const;
};

/// Empty if the target has none for this call, and `refusal` then gets its reason. Throws
/// TargetError if it is faulty.
std::optional<PluginSnippet> snippet_of(const ExportRequest& request, const Case& called,
                                        bool python, std::string* refusal = nullptr);

/// With `NAME` and the suffix in place of each `$NAME`.
std::string with_variables(const std::string& code, const std::string& suffix);

}  // namespace kernfuzz
