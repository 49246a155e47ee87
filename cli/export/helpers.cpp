#include "cli/export/helpers.hpp"

#include <regex>
#include <sstream>

namespace kernfuzz {
namespace {

constexpr std::array kPythonSupport{
#include "python_support.inc"
};
constexpr std::array kCppSupport{
#include "cpp_support.inc"
};

bool needs_import(const std::string& definition, const std::string& line) {
  if (line.starts_with("#include <")) return true;
  const std::string name = line.substr(line.rfind(' ') + 1);  // after any "as"
  if (line.starts_with("import "))
    return std::regex_search(definition, std::regex(R"(\b)" + name + R"(\.\w)"));
  return line.starts_with("from ") &&
         std::regex_search(definition, std::regex(R"(\b)" + name + R"(\b)"));
}

void add_helpers_of(const char* file, std::string_view marker, std::vector<Helper>& helpers) {
  Names head;
  const size_t first = helpers.size();
  std::istringstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    if (line.starts_with(marker)) {
      helpers.push_back({line.substr(marker.size())});
    } else if (helpers.size() == first) {
      head.push_back(line);
    } else {
      helpers.back().definition += line + "\n";
    }
  }
  for (Helper& helper : std::span(helpers).subspan(first)) {
    helper.definition.erase(helper.definition.find_last_not_of('\n') + 2);
    for (const std::string& line : head) {
      if (needs_import(helper.definition, line)) helper.imports.push_back(line);
    }
  }
}

}  // namespace

std::vector<Helper> helpers_in(Language language) {
  const bool python = language == Language::python;
  std::vector<Helper> helpers;
  using Files = std::span<const char* const>;
  for (const char* file : python ? Files(kPythonSupport) : Files(kCppSupport))
    add_helpers_of(file, python ? "# == " : "// == ", helpers);
  return helpers;
}

}  // namespace kernfuzz
