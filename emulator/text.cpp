#include "emulator/text.hpp"

#include <cxxabi.h>

#include <charconv>
#include <cstdlib>
#include <memory>

namespace kernfuzz::emulator {
namespace {

constexpr size_t kLongestName = 80;

std::string demangled(std::string_view mangled) {
  std::string name(mangled);
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, void (*)(void*)> plain(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  if (plain) name = plain.get();
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  for (size_t at = 0; (at = name.find(kAnonymous, at)) != std::string::npos;)
    name.erase(at, kAnonymous.size());
  return name;
}

/// CuTe DSL follows a kernel's name with its arguments' types. Empty for any other symbol.
std::string_view cute_dsl_name(std::string_view symbol) {
  constexpr std::string_view kPrefix = "kernel_cutlass_";
  if (!symbol.starts_with(kPrefix)) return {};
  symbol.remove_prefix(kPrefix.size());
  for (const std::string_view type : {"_object_at", "_tensorptr", "_ptr"})
    symbol = symbol.substr(0, symbol.find(type));
  return symbol;
}

}  // namespace

std::string hexadecimal(uint64_t value) {
  std::array<char, 16> digits{};
  char* last = std::to_chars(digits.data(), digits.data() + digits.size(), value, 16).ptr;
  return "0x" + std::string(digits.data(), last);
}

std::string kernel_name(std::string_view mangled) {
  if (const auto name = cute_dsl_name(mangled); !name.empty()) return std::string(name);
  std::string name = demangled(mangled);
  if (name.starts_with("void ")) name.erase(0, 5);
  int depth = 0;
  for (size_t i = 0; i < name.size(); ++i) {
    depth += name[i] == '<' ? 1 : (name[i] == '>' ? -1 : 0);
    if (name[i] == '(' && depth == 0) name.resize(i);
  }
  const size_t arguments = name.find('<');
  if (name.size() > kLongestName && arguments != std::string::npos)
    name = name.substr(0, arguments) + "<...>";
  return name;
}

std::string variable_name(std::string_view mangled) {
  const std::string name = demangled(mangled);
  const size_t colons = name.rfind("::");
  return colons == std::string::npos ? name : name.substr(colons + 2);
}

}  // namespace kernfuzz::emulator
