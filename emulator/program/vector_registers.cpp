// A register declared as .v2 or .v4 is that many registers. Where an instruction names the whole,
// it is rewritten to name the list of its parts, which is how compilers write vectors.
#include "emulator/program/translator.hpp"

namespace kernfuzz::emulator {
namespace {

constexpr std::string_view kParts = "xyzw";
constexpr std::string_view kColours = "rgba";

}  // namespace

Statement with_vectors_as_lists(Translator& translator, Statement statement) {
  for (Operand& operand : statement.operands) {
    if (operand.form != Operand::Form::name || !operand.component.empty()) continue;
    const std::optional<Symbol> whole = translator.find(operand.name);
    if (!whole || whole->form != Symbol::Form::vector) continue;
    Operand list{Operand::Form::list};
    for (size_t i = 0; i < whole->parts; ++i)
      list.items.push_back({.name = operand.name, .component = kParts.substr(i, 1)});
    operand = std::move(list);
  }
  return statement;
}

std::optional<Symbol> part_of(const Symbol& whole, std::string_view component) {
  if (whole.form != Symbol::Form::vector || component.size() != 1) return std::nullopt;
  const size_t index = std::min(kParts.find(component), kColours.find(component));
  if (index >= whole.parts) return std::nullopt;
  return Symbol{Symbol::Form::reg, whole.number + index};
}

}  // namespace kernfuzz::emulator
