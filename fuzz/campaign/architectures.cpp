#include "fuzz/campaign/architectures.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/base/error.hpp"
#include "core/base/lists.hpp"

namespace kernfuzz {
namespace {

// A real GPU may be one that is not emulated, such as sm_86.
bool is_architecture(std::string_view word) {
  constexpr std::string_view kPrefix = "sm_";
  return word.starts_with(kPrefix) && word.size() > kPrefix.size() &&
         word.find_first_not_of("0123456789", kPrefix.size()) == std::string_view::npos;
}

}  // namespace

Names declared_architectures(const TargetEntry& entry) {
  const Json document = parse_json(entry.declaration);
  const Node root(document, "");
  const std::optional<Node> list = root.find("architectures");
  if (!list) return {};
  if (list->size() == 0) reject(list->place(), "is empty");
  Names names;
  for (size_t i = 0; i < list->size(); ++i) {
    names.push_back(list->item(i).text());
    if (!is_architecture(names.back()))
      reject(list->item(i).place(), "{:?} is not an architecture, such as \"sm_90\"", names.back());
  }
  return entry.device && entry.device->kind != DeviceKind::cpu ? names : Names{};
}

std::optional<std::string> better_architecture(const TargetEntry& entry) {
  const Names declared = declared_architectures(entry);
  const auto best = std::ranges::find_first_of(declared, emulated_architectures());
  if (best == declared.end()) return std::nullopt;
  const bool stays = entry.device->kind == DeviceKind::gpu ? contains(declared, entry.device->arch)
                                                           : *best == entry.device->arch;
  return stays ? std::nullopt : std::optional(*best);
}

std::string architecture_obstacle(const TargetEntry& entry) {
  const Names declared = declared_architectures(entry);
  if (declared.empty() || entry.device->arch.empty() || contains(declared, entry.device->arch))
    return "";
  return fmt::format("it needs {}, and the {} is {}", fmt::join(declared, " or "),
                     entry.device->kind == DeviceKind::gpu ? "GPU" : "emulated GPU",
                     entry.device->arch);
}

}  // namespace kernfuzz
