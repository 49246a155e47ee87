// Shrinks a case itself, not the choices that made it, so that any case can be shrunk.
#pragma once

#include <array>
#include <functional>

#include "properties/shrink/edits.hpp"

namespace kernfuzz {

/// Tells which edits of one case are steps forward. `domain` must outlive it.
class Simplifier {
 public:
  Simplifier(const Domain& domain, Case c);

  const Case& current() const { return case_; }
  /// The edited case, if the target takes it, it is simpler, and it gains no condition. One that
  /// gained, say, an empty row could fail in the same way for another reason.
  std::optional<Case> apply(const Edit& edit) const;

 private:
  /// Elements, conditions, and the cost of reading it. Every step lowers this, so shrinking ends.
  using Complexity = std::array<int64_t, 3>;
  static Complexity complexity(const Domain& domain, const Case& c, const Names& held);

  const Domain* domain_;
  Case case_;
  Names held_;
  Complexity complexity_;
};

/// Every edit that `shrink` would try on this case.
Edits edits_of(const Domain& domain, const Case& c);

/// A local minimum among the cases for which `still_fails` is true; or the best so far, once `stop`
/// is true.
Case shrink(const Domain& domain, Case c, const std::function<bool(const Case&)>& still_fails,
            const std::function<bool()>& stop);

}  // namespace kernfuzz
