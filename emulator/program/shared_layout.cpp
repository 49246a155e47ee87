// ptxas 13.0 leaves out the variables that no instruction names, and packs the rest with only the
// alignment that each declares. The groups come in the order of `Owner`, each in the text's order.
#include "emulator/program/shared_layout.hpp"

#include <algorithm>

namespace kernfuzz::emulator {
namespace {

constexpr uint64_t kLeastDynamicAlignment = 16;

enum class Owner : uint8_t { all_modules, kernel, module, function };

struct SharedUses {
  std::set<std::string_view> names;  ///< All but registers'.
  std::vector<std::pair<Owner, const Declaration*>> declared;
};

void collect_uses(Module& module, const std::vector<Statement>& statements, Owner owner,
                  SharedUses& uses) {
  for (const Statement& statement : statements) {
    collect_uses(module, statement.body, owner, uses);
    for (const Declaration& declared : statement.declarations) {
      if (declared.space == Space::shared) uses.declared.emplace_back(owner, &declared);
    }
    for (const Operand& operand : statement.operands) {
      const std::string_view name = operand.name;
      if (name.empty() || name.starts_with('%') || !uses.names.insert(name).second) continue;
      const auto callee = module.syntax().functions.find(name);
      if (callee != module.syntax().functions.end() && !callee->second.is_kernel &&
          !callee->second.body.empty())
        collect_uses(module, module.body(callee->second), Owner::function, uses);
    }
  }
}

}  // namespace

SharedLayout shared_layout(Module& module, const Function& entry) {
  SharedUses uses;
  collect_uses(module, module.body(entry), Owner::kernel, uses);
  for (const Declaration& declared : module.syntax().variables) {
    if (declared.space == Space::shared)
      uses.declared.emplace_back(declared.is_visible ? Owner::all_modules : Owner::module,
                                 &declared);
  }
  // A name points into the module's text.
  std::ranges::sort(uses.declared, {},
                    [](const auto& one) { return std::pair(one.first, one.second->name.data()); });
  SharedLayout layout;
  uint64_t end = 0;
  uint64_t dynamic_alignment = kLeastDynamicAlignment;
  for (const auto& [owner, declared] : uses.declared) {
    if (!uses.names.contains(declared->name)) continue;
    if (declared->is_extern) {
      dynamic_alignment = std::max<uint64_t>(dynamic_alignment, declared->alignment);
    } else {
      layout.offsets[declared] = aligned(end, declared->alignment);
      end = layout.offsets[declared] + declared->bytes;
    }
  }
  layout.dynamic_offset = aligned(end, dynamic_alignment);
  return layout;
}

}  // namespace kernfuzz::emulator
