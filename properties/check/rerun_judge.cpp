#include "properties/check/rerun_judge.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/cases/quantize.hpp"
#include "core/cases/schema.hpp"
#include "oracles/dropout.hpp"

namespace kernfuzz {
namespace {

/// What went wrong in a call that is plain without an oracle.
Verdict faults_in(const Reply& reply) {
  Verdict verdict;
  for (const CallFault& fault : reply.faults) add_failure(verdict, failure_of(fault));
  if (reply.fatal) add_failure(verdict, failure_of(*reply.fatal));
  return verdict;
}

/// The first element whose bits differ; -1 if there is none.
int64_t first_difference(const std::vector<float>& a, const std::vector<float>& b) {
  const auto bits = [](float value) { return std::bit_cast<uint32_t>(value); };
  const auto differs = std::ranges::mismatch(a, b, {}, bits, bits).in1;
  return differs == a.end() ? -1 : differs - a.begin();
}

/// Makes the reruns of one case. What the case itself shows, in `own`, is not reported again.
class RerunJudge {
 public:
  RerunJudge(const Domain& domain, const Subject& subject, const Case& c, const Results& results,
             Verdict& own)
      : domain_(domain), subject_(subject), case_(c), results_(results), own_(own) {}

  MaybeFailure run(const Rerun& rerun) const { return run(rerun, call(rerun.call, rerun.setup)); }

  /// `reply` is to the rerun's own call.
  MaybeFailure run(const Rerun& rerun, const Reply& reply) const {
    // The next call is another case, and a guard page is an experiment of its own.
    if (rerun.demand != Demand::right_answer_next && rerun.demand != Demand::stays_in_bounds) {
      if (MaybeFailure fault = fault_in(reply)) return given(rerun, fault);
    }
    // A kernel that draws a new mask in each call may be wrong in this one for that reason alone.
    const bool compares = rerun.demand == Demand::same_answer || rerun.demand == Demand::same_bits;
    if (compares && !same_kernel_mask(results_.outputs, reply.results.outputs)) return std::nullopt;
    switch (rerun.demand) {
      case Demand::same_answer:
        return given(rerun, same_answer(rerun, reply));
      case Demand::same_bits:
        return same_bits(rerun, reply);
      case Demand::right_answer_next:
        return given(rerun, right_answer_next(rerun.call, reply));
      case Demand::entry_undisturbed:
        return given(rerun, undisturbed(rerun, reply));
      case Demand::entry_same_bits:
        return same_bits_alone(rerun, reply);
      case Demand::nan_reaches:
        return nan_reaches(rerun, reply);
      case Demand::stays_in_bounds:
        return stays_in_bounds(rerun, reply);
    }
    return std::nullopt;
  }

  /// Spoiling some values of a broadcast tensor takes storing it whole, and a kernel may have
  /// another path for that. If so, that is simply another failing case.
  bool fails_when_stored_whole() const {
    Case stored = case_;
    store_broadcast_tensors(stored);
    if (stored == case_ || !first_failure(stored, call(stored))) return false;
    own_.other_failing_case = std::make_shared<Case>(std::move(stored));
    return true;
  }

 private:
  bool is_wrong_already() const {
    return std::ranges::any_of(own_.failures, [](const Failure& failure) {
      return is_wrong_value(failure) || failure.symptom.kind == kUninitialised;
    });
  }

  MaybeFailure first_new(const Verdict& verdict) const {
    for (const Failure& failure : verdict.failures) {
      if (own_.find(failure.symptom) == nullptr) return failure;
    }
    return std::nullopt;
  }

  MaybeFailure fault_in(const Reply& reply) const { return first_new(faults_in(reply)); }

  MaybeFailure stays_in_bounds(const Rerun& rerun, const Reply& reply) const {
    const MaybeFailure fault = fault_in(reply);
    // Ending at a guard page can misalign a tensor, which a kernel need not survive.
    if (!fault || fault->symptom.check == Check::crash) return std::nullopt;
    return fault->symptom.check == Check::out_of_bounds ? fault : given(rerun, fault);
  }

  MaybeFailure nan_reaches(const Rerun& rerun, const Reply& reply) const {
    if (!reply.has_results()) return std::nullopt;
    const Tensor& out = reply.results.outputs.at("out");
    const int64_t element = rerun.elements.front();
    if (!std::isfinite(out.values[element])) return std::nullopt;
    if (const auto scales = reply.results.outputs.find(scales_of("out"));
        scales != reply.results.outputs.end()) {
      const ScaleGrid grid(case_.params.quantize, out.shape[0], out.shape[1]);
      const int64_t place = grid.at(element / out.shape[1], element % out.shape[1] / grid.block);
      if (!std::isfinite(scales->second.values[place])) return std::nullopt;
    }
    // An element that is wrong with no NaN may ignore its input for that reason.
    if (contains(wrong_in_out(), element)) return std::nullopt;
    return Failure{
        {Check::nan_propagates, "out"},
        fmt::format("with a NaN in its own row of the input, out[{}] is {}; it should be NaN",
                    fmt::join(unravel(element, out.shape), ","), out.values[element])};
  }

  MaybeFailure same_bits(const Rerun& rerun, const Reply& reply) const {
    // A wrong number need not be the same each time, and is reported already.
    if (is_wrong_already()) return std::nullopt;
    for (const auto& [name, tensor] : reply.results.outputs) {
      if (MaybeFailure failure =
              difference(name, results_.outputs.at(name), tensor, rerun.circumstance))
        return failure;
    }
    return std::nullopt;
  }

  MaybeFailure same_bits_alone(const Rerun& rerun, const Reply& together) const {
    if (!wrong_in_out().empty()) return std::nullopt;
    const Reply alone = call(*rerun.alone);
    if (MaybeFailure fault = fault_in(alone)) return given(rerun, fault);
    if (!together.has_results() || !alone.has_results()) return std::nullopt;
    return difference("out", entry_in(together.results, rerun), alone.results.outputs.at("out"),
                      rerun.circumstance);
  }

  MaybeFailure right_answer_next(const Case& next, const Reply& reply) const {
    // The next call would most likely fail as this one did, and be of no use.
    if (is_wrong_already() && reply.has_results()) return std::nullopt;
    const auto run_next = [&] { return first_failure(next, call(next)); };
    const MaybeFailure first = first_failure(next, reply);
    if (!first || (subject_.is_familiar && subject_.is_familiar(next, first->symptom)))
      return std::nullopt;
    subject_.restart();
    if (run_next()) {
      own_.other_failing_case = std::make_shared<Case>(next);
      return std::nullopt;
    }
    subject_.restart();
    call(case_);
    const MaybeFailure failure = run_next();
    subject_.restart();
    return failure ? failure : first;  // if it does not repeat, it was still seen
  }

  const Declaration& declared() const { return domain_.declaration(); }
  Reply call(const Case& c, MemorySetup setup = {}) const {
    return subject_.call(domain_.as_called(c), setup);
  }

  static MaybeFailure given(const Rerun& rerun, MaybeFailure failure) {
    if (failure) failure->detail = fmt::format("{}:\n{}", rerun.circumstance, failure->detail);
    return failure;
  }

  static MaybeFailure difference(const std::string& name, const Tensor& first, const Tensor& second,
                                 std::string_view when) {
    const int64_t i = first_difference(first.values, second.values);
    if (i < 0) return std::nullopt;
    return Failure{
        {Check::mismatch, name},
        fmt::format("{}[{}] is {}, but {} {}", name, fmt::join(unravel(i, first.shape), ","),
                    first.values[i], second.values[i], when)};
  }

  MaybeFailure first_failure(const Case& c, const Reply& reply) const {
    const Verdict verdict = verdict_of(declared(), domain_.as_called(c), reply);
    return verdict.extreme.empty() ? first_new(verdict) : std::nullopt;
  }

  /// For a variant with the same right answer. The same bits need no oracle.
  MaybeFailure same_answer(const Rerun& rerun, const Reply& reply) const {
    const bool same =
        reply.has_results() && std::ranges::all_of(results_.outputs, [&](const auto& output) {
          return first_difference(output.second.values,
                                  reply.results.outputs.at(output.first).values) < 0;
        });
    if (same) return std::nullopt;
    if (!is_wrong_already()) return first_failure(rerun.call, reply);
    const Case called = domain_.as_called(rerun.call);
    const Verdict verdict = verdict_of(declared(), called, reply);
    if (rerun.setup.finite_poison) own_.with_other_poison = verdict.symptoms();
    if (!reply.has_results() || !verdict.extreme.empty()) return std::nullopt;
    // In a case that is wrong already, it counts only if an element of `out` that was right is not.
    const std::vector<int64_t> wrong = wrong_elements(called, declared(), reply.results, "out");
    return std::ranges::includes(wrong_in_out(), wrong) ? std::nullopt : first_new(verdict);
  }

  std::vector<int64_t> wrong_in_out() const {
    if (!is_wrong_already()) return {};
    return wrong_elements(domain_.as_called(case_), declared(), results_, "out");
  }

  MaybeFailure undisturbed(const Rerun& rerun, const Reply& reply) const {
    if (!reply.has_results()) return std::nullopt;
    const Tensor part = entry_in(reply.results, rerun);
    if (first_difference(part.values, entry_in(results_, rerun).values) < 0) return std::nullopt;
    const std::vector<int64_t> wrong = wrong_in_out();
    const auto was_wrong = [&](int64_t i) { return std::ranges::binary_search(wrong, i); };
    if (std::ranges::any_of(rerun.elements, was_wrong)) return std::nullopt;
    Declaration only_out = declared();
    only_out.outputs.clear();
    return first_new(judge(domain_.as_called(*rerun.alone), only_out, {{{"out", part}}}));
  }

  const Domain& domain_;
  const Subject& subject_;
  const Case& case_;
  const Results& results_;
  Verdict& own_;
};

}  // namespace

void add_failure(Verdict& verdict, const MaybeFailure& failure) {
  if (failure && verdict.find(failure->symptom) == nullptr) verdict.failures.push_back(*failure);
}

bool is_wrong_value(const Failure& failure) { return is_of_values(failure.symptom.check); }

Verdict verdict_of(const Declaration& declaration, const Case& called, const Reply& reply) {
  Verdict verdict{.refusal = reply.refusal, .over_limit = reply.over_limit};
  if (reply.has_results()) verdict = judge(called, declaration, reply.results);
  // They come first, since they are often the cause of the rest.
  const std::vector<Failure> faults = faults_in(reply).failures;
  verdict.failures.insert(verdict.failures.begin(), faults.begin(), faults.end());
  if (!faults.empty()) verdict.refusal.clear();
  return verdict;
}

std::optional<Failure> judge_rerun(const Domain& domain, const Subject& subject, const Case& c,
                                   const Results& results, const Rerun& rerun) {
  Verdict passed;
  return RerunJudge(domain, subject, c, results, passed).run(rerun);
}

void check_reruns(const Domain& domain, const Subject& subject, const Case& c,
                  const Results& results, std::span<const Check> properties, Verdict& verdict) {
  std::vector<std::pair<Check, Rerun>> reruns;
  for (const Check name : properties) {
    for (Rerun& rerun : reruns_of(domain, c, name)) reruns.emplace_back(name, std::move(rerun));
  }
  std::vector<Reply> replies;
  if (properties.size() > 1) {
    std::vector<PlannedCall> calls;
    calls.reserve(reruns.size());
    for (const auto& [name, rerun] : reruns)
      calls.push_back({domain.as_called(rerun.call), rerun.setup});
    replies = subject.call_all(calls);
  }
  const RerunJudge judge(domain, subject, c, results, verdict);
  std::optional<Check> broken;
  for (size_t i = 0; i < reruns.size(); ++i) {
    const auto& [name, rerun] = reruns[i];
    if (broken == name) continue;
    MaybeFailure failure = replies.empty() ? judge.run(rerun) : judge.run(rerun, replies[i]);
    if (!failure) continue;
    const bool needs_control = name == Check::no_influence && is_wrong_value(*failure);
    if (needs_control && judge.fails_when_stored_whole()) continue;
    broken = name;
    Symptom& symptom = failure->symptom;
    if (is_of_values(symptom.check)) symptom.check = name;
    if (symptom.check != name) symptom.during = name;
    add_failure(verdict, failure);
  }
}

}  // namespace kernfuzz
