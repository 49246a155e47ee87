#include "properties/check/symptom.hpp"

#include <tuple>

#include "core/base/kernel_name.hpp"

namespace kernfuzz {
namespace {

using SymptomKey = std::tuple<std::optional<Check>, std::string_view, std::string_view, std::string,
                              std::string_view>;

SymptomKey key_of(const Symptom& s) {
  if (!s.place.empty() && s.kind != "race") return {std::nullopt, "", s.kind, "", s.place};
  return {family_of(s.check), s.output, s.kind, kernel_family(s.kernel), ""};
}

}  // namespace

bool Symptom::operator==(const Symptom& other) const {
  return effect == other.effect && (during == other.during || !kind.empty()) &&
         key_of(*this) == key_of(other);
}

bool leads_to(const Symptom& forward, const Symptom& other) {
  const bool is_later =
      forward.output == "out" ? other.output != "out" : !is_gradient(forward) && is_gradient(other);
  // What was never written holds NaN.
  const bool spreads = family_of(forward.check) == family_of(other.check) ||
                       (forward.check == Check::unwritten && other.check == Check::non_finite);
  return is_of_values(forward.check) && is_later && spreads && forward.effect == other.effect &&
         forward.during == other.during;
}

Check family_of(Check check) {
  return check == Check::weights_sum_to_one ? Check::mismatch : check;
}

}  // namespace kernfuzz
