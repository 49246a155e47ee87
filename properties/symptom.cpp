#include "properties/symptom.hpp"

#include <tuple>

namespace kernfuzz {
namespace {

using SymptomKey = std::tuple<std::optional<Check>, std::string_view, std::string_view,
                              std::string_view, std::string_view>;

SymptomKey key_of(const Symptom& s) {
  if (!s.place.empty() && s.kind != "race") return {std::nullopt, "", s.kind, "", s.place};
  return {family_of(s.check), s.output, s.kind, s.kernel, ""};
}

}  // namespace

bool Symptom::operator==(const Symptom& other) const { return key_of(*this) == key_of(other); }

Check family_of(Check check) {
  return check == Check::weights_sum_to_one ? Check::mismatch : check;
}

}  // namespace kernfuzz
