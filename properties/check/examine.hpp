// Runs a case on a kernel and judges it; then checks the properties that need more runs.
#pragma once

#include <functional>
#include <span>

#include "properties/check/checks.hpp"
#include "properties/check/reruns.hpp"
#include "properties/declare/domain.hpp"

namespace kernfuzz {

/// Whether the kernel is already known to fail in this way on such a case, whatever ran before it.
using Familiar = std::function<bool(const Case&, const Symptom&)>;

struct PlannedCall {
  Case called;  ///< From `Domain::as_called`.
  MemorySetup setup;
};

/// A kernel, wherever it runs.
struct Subject {
  /// Is given a case from `Domain::as_called`.
  std::function<Reply(const Case&, MemorySetup)> call;
  /// Makes the kernel forget its earlier calls.
  std::function<void()> restart;
  /// Optional. It spares the restarts that tell such a failure from one due to an earlier call.
  Familiar is_familiar;
  /// Optional. As `call` on each in turn, but quicker for small cases.
  std::function<std::vector<Reply>(std::span<const PlannedCall>)> call_all;
  /// Optional. Once it is true, no more properties are checked.
  std::function<bool()> stop;
};

/// Whether the round trip is much of a call's cost, and many such cases fit in memory.
bool suits_a_batch(const Case& c);

/// The properties are checked only if the call gave results, the case is ordinary, and the target's
/// declaration calls for them. A case outside the domain is refused.
Verdict examine(const Domain& domain, const Subject& subject, const Case& c,
                const Checks& properties);

/// The rest of `examine`, for a valid case of the domain whose own call has been made.
Verdict examine_reply(const Domain& domain, const Subject& subject, const Case& c,
                      const Case& called, const Reply& reply, const Checks& properties);

/// Makes one rerun of a case that has just passed with these `results`. The failure's check is that
/// of what went wrong in the rerun, if it has one, and not the property's name.
std::optional<Failure> judge_rerun(const Domain& domain, const Subject& subject, const Case& c,
                                   const Results& results, const Rerun& rerun);

}  // namespace kernfuzz
