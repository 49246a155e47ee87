// Learns what a target always refuses, so that its cases are not wasted on that.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "properties/declare/aim.hpp"

namespace kernfuzz {

/// Something about a case that a target may refuse.
struct RefusalCause {
  enum class Kind : uint8_t { condition, not_multiple, above };

  Kind kind;
  std::string name;  ///< Of a condition or an axis.
  int64_t size = 0;

  auto operator<=>(const RefusalCause&) const = default;
};

using RefusalCauses = std::vector<RefusalCause>;

/// All that are true of the case, in order.
RefusalCauses possible_refusal_causes(const Domain& domain, const Case& c);

class RefusalLearner {
 public:
  void add(const RefusalCauses& causes, bool refused);
  /// A few causes that no accepted case has had, each of which accounts for many refusals that the
  /// others do not.
  RefusalCauses always_refused() const;

 private:
  std::set<RefusalCause> accepted_;
  std::deque<RefusalCauses> refused_;  ///< The latest.
};

/// The domain without those causes; empty if no case would be left.
std::optional<Domain> avoiding(const Domain& domain, const RefusalCauses& causes);

/// "a softcap", "a width that is no multiple of 8"
std::string refusal_phrase(const Domain& domain, const RefusalCause& cause);

}  // namespace kernfuzz
