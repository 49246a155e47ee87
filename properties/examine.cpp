#include "properties/examine.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "cases/schema.hpp"
#include "properties/variants.hpp"

namespace kernfuzz {
namespace {

using MaybeFailure = std::optional<Failure>;

constexpr size_t kMostBatchedElements = 1U << 15U;

Verdict verdict_of(const Declaration& declaration, const Case& called, const Reply& reply) {
  Verdict verdict{.refusal = reply.refusal, .over_limit = reply.over_limit};
  if (reply.mishap) verdict = {.failures = {failure_of(*reply.mishap)}};
  if (reply.has_results()) verdict = judge(called, declaration, reply.results);
  // They come first, since they are often the cause of the rest.
  std::vector<Failure> failures;
  for (const Mishap& fault : reply.faults) {
    if (std::ranges::count(failures, failure_of(fault).symptom, &Failure::symptom) == 0)
      failures.push_back(failure_of(fault));
  }
  verdict.failures.insert(verdict.failures.begin(), failures.begin(), failures.end());
  if (!verdict.failures.empty()) verdict.refusal.clear();
  return verdict;
}

/// The first element whose bits differ; -1 if there is none.
int64_t first_difference(const std::vector<float>& a, const std::vector<float>& b) {
  const auto bits = [](float value) { return std::bit_cast<uint32_t>(value); };
  const auto differs = std::ranges::mismatch(a, b, {}, bits, bits).in1;
  return differs == a.end() ? -1 : differs - a.begin();
}

MaybeFailure rejection_failure(const Domain& domain, const Subject& subject,
                               const Case& malformed) {
  const Reply reply = subject.call(domain.as_called(malformed), {});
  if (!reply.refusal.empty()) return std::nullopt;
  // The mistake reads "tensors.v: cause" or "params.page_table[0]: cause".
  const std::string mistake = malformation(malformed);
  std::string place = mistake.substr(0, mistake.find_first_of("[:"));
  place.erase(0, place.find('.') + 1);
  return Failure{{Check::validates, place},
                 fmt::format("it should have raised an error, but {}\n{}",
                             reply.mishap ? reply.mishap->detail : "it returned a result", mistake),
                 INFINITY,
                 std::make_shared<Case>(malformed),
                 reply.mishap ? reply.mishap->site : std::nullopt};
}

/// Makes the reruns of one case that has passed.
class RerunJudge {
 public:
  RerunJudge(const Domain& domain, const Subject& subject, const Case& c, const Results& results)
      : domain_(domain), subject_(subject), case_(c), results_(results) {}

  MaybeFailure run(const Rerun& rerun) const { return run(rerun, call(rerun.call, rerun.setup)); }

  /// `reply` is to the rerun's own call.
  MaybeFailure run(const Rerun& rerun, const Reply& reply) const {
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
        return stays_in_bounds(reply);
    }
    return std::nullopt;
  }

 private:
  static MaybeFailure stays_in_bounds(const Reply& reply) {
    // Ending at a guard page can misalign a tensor, so only a touched guard counts here.
    const auto stray = std::ranges::find(reply.faults, Check::out_of_bounds, &Mishap::check);
    if (stray != reply.faults.end()) return failure_of(*stray);
    if (!reply.mishap || reply.mishap->check != Check::out_of_bounds) return std::nullopt;
    return failure_of(*reply.mishap);
  }

  static MaybeFailure nan_reaches(const Rerun& rerun, const Reply& reply) {
    if (const auto fault = reply.any_fault()) return given(rerun, failure_of(*fault));
    if (!reply.has_results()) return std::nullopt;
    const Tensor& out = reply.results.outputs.at("out");
    const int64_t element = rerun.elements.front();
    if (!std::isfinite(out.values[element])) return std::nullopt;
    return Failure{
        {Check::nan_propagates, "out"},
        fmt::format("with a NaN in its own row of the input, out[{}] is {}; it should be NaN",
                    fmt::join(unravel(element, out.shape), ","), out.values[element])};
  }

  MaybeFailure same_bits(const Rerun& rerun, const Reply& reply) const {
    if (const auto fault = reply.any_fault()) return given(rerun, failure_of(*fault));
    for (const auto& [name, tensor] : reply.results.outputs) {
      if (MaybeFailure failure =
              difference(name, results_.outputs.at(name), tensor, rerun.circumstance))
        return failure;
    }
    return std::nullopt;
  }

  MaybeFailure same_bits_alone(const Rerun& rerun, const Reply& together) const {
    const Reply alone = call(*rerun.alone);
    if (!together.has_results() || !alone.has_results()) return std::nullopt;
    return difference("out", entry_in(together.results, rerun), alone.results.outputs.at("out"),
                      rerun.circumstance);
  }

  MaybeFailure right_answer_next(const Case& next, const Reply& reply) const {
    const auto run_next = [&] { return first_failure(next, call(next)); };
    const MaybeFailure first = first_failure(next, reply);
    if (!first || (subject_.is_familiar && subject_.is_familiar(next, first->symptom)))
      return std::nullopt;
    subject_.restart();
    if (run_next()) return std::nullopt;  // it is simply a failing case
    subject_.restart();
    call(case_);
    MaybeFailure failure = run_next();
    subject_.restart();
    return failure;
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
    return verdict.failures.empty() || !verdict.extreme.empty()
               ? std::nullopt
               : MaybeFailure(verdict.failures.front());
  }

  /// For a variant with the same right answer. The same bits need no oracle.
  MaybeFailure same_answer(const Rerun& rerun, const Reply& reply) const {
    const bool same =
        reply.has_results() && std::ranges::all_of(results_.outputs, [&](const auto& output) {
          return first_difference(output.second.values,
                                  reply.results.outputs.at(output.first).values) < 0;
        });
    return same && reply.faults.empty() ? std::nullopt : first_failure(rerun.call, reply);
  }

  MaybeFailure undisturbed(const Rerun& rerun, const Reply& reply) const {
    if (const auto fault = reply.any_fault()) return failure_of(*fault);
    if (!reply.has_results()) return std::nullopt;
    const Tensor part = entry_in(reply.results, rerun);
    if (first_difference(part.values, entry_in(results_, rerun).values) < 0) return std::nullopt;
    Declaration only_out = declared();
    only_out.lse = false;
    const Verdict verdict = judge(domain_.as_called(*rerun.alone), only_out, {{{"out", part}}});
    return verdict.failures.empty() ? std::nullopt : MaybeFailure(verdict.failures.front());
  }

  const Domain& domain_;
  const Subject& subject_;
  const Case& case_;
  const Results& results_;
};

/// The failure that the other poison brings about or changes, if there is one.
MaybeFailure poison_failure(const Domain& domain, const Subject& subject, const Case& c,
                            const Results& results, const Verdict& verdict) {
  const Rerun rerun = reruns_of(domain, c, Check::buffer_independence).front();
  if (verdict.failures.empty()) return judge_rerun(domain, subject, c, results, rerun);
  const Failure& first = verdict.failures.front();
  const std::string& name = first.symptom.output;
  if (first.symptom.check == Check::unwritten || !results.outputs.contains(name))
    return std::nullopt;
  const Case called = domain.as_called(c);
  const Reply other = subject.call(called, rerun.setup);
  if (!other.has_results()) return std::nullopt;
  const auto bits = [&](const Results& run, int64_t i) {
    return std::bit_cast<uint32_t>(run.outputs.at(name).values[i]);
  };
  const bool changes =
      std::ranges::any_of(wrong_elements(called, domain.declaration(), results, name),
                          [&](int64_t i) { return bits(results, i) != bits(other.results, i); });
  return changes ? MaybeFailure(first) : std::nullopt;
}

/// Kernels load junk that they never use, so the emulator's word alone is not a failure.
void confirm_suspicion(const Domain& domain, const Subject& subject, const Case& c,
                       const Reply& reply, Verdict& verdict) {
  if (!reply.suspicion || !reply.has_results() || !verdict.extreme.empty()) return;
  // A read that wins a race finds nothing there yet, and the race is the better name for that.
  if (!reply.faults.empty()) return;
  const MaybeFailure seen = poison_failure(domain, subject, c, reply.results, verdict);
  if (!seen) return;
  // Another poison can also send a kernel astray, which is then a fault with a place of its own.
  Failure failure = seen->site ? *seen : failure_of(*reply.suspicion);
  failure.symptom.check = Check::buffer_independence;
  failure.symptom.output = seen->symptom.output;
  if (!seen->site) failure.detail += "\n" + seen->detail;
  verdict.failures = {std::move(failure)};
}

void add_failure(Verdict& verdict, const MaybeFailure& failure) {
  if (failure && verdict.find(failure->symptom) == nullptr) verdict.failures.push_back(*failure);
}

/// Adds the first failure of each of these properties. Their reruns are all held at once.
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
  const RerunJudge judge(domain, subject, c, results);
  for (size_t i = 0; i < reruns.size(); ++i) {
    const auto& [name, rerun] = reruns[i];
    if (!verdict.failures.empty() && verdict.failures.back().symptom.check == name) continue;
    MaybeFailure failure = replies.empty() ? judge.run(rerun) : judge.run(rerun, replies[i]);
    if (failure) failure->symptom.check = name;
    add_failure(verdict, failure);
  }
}

}  // namespace

bool suits_a_batch(const Case& c) {
  size_t elements = 0;
  for (const auto& [name, tensor] : c.tensors) elements += tensor.values.size();
  return elements <= kMostBatchedElements;
}

std::optional<Failure> judge_rerun(const Domain& domain, const Subject& subject, const Case& c,
                                   const Results& results, const Rerun& rerun) {
  return RerunJudge(domain, subject, c, results).run(rerun);
}

Verdict examine(const Domain& domain, const Subject& subject, const Case& c,
                const Checks& properties) {
  if (std::string objection = domain.objection(c); !objection.empty())
    return {.refusal = std::move(objection)};
  if (c.expect_error) {
    Verdict verdict;
    add_failure(verdict, rejection_failure(domain, subject, c));
    return verdict;
  }
  const Case called = domain.as_called(c);
  return examine_reply(domain, subject, c, called, subject.call(called, {}), properties);
}

Verdict examine_reply(const Domain& domain, const Subject& subject, const Case& c,
                      const Case& called, const Reply& reply, const Checks& properties) {
  Verdict verdict = verdict_of(domain.declaration(), called, reply);
  confirm_suspicion(domain, subject, c, reply, verdict);
  if (!verdict.failures.empty() || !verdict.refusal.empty() || !verdict.extreme.empty())
    return verdict;
  Checks wanted;
  std::ranges::copy_if(rerun_properties(), std::back_inserter(wanted),
                       [&](Check name) { return contains(properties, name); });
  const size_t together = subject.call_all && suits_a_batch(c) ? wanted.size() : 1;
  for (size_t i = 0; i < wanted.size(); i += together)
    check_reruns(domain, subject, c, reply.results, std::span(wanted).subspan(i, together),
                 verdict);
  if (contains(properties, Check::validates) &&
      contains(domain.declaration().promises, "validates")) {
    for (const Case& malformed : malformed_calls(c))
      add_failure(verdict, rejection_failure(domain, subject, malformed));
  }
  return verdict;
}

}  // namespace kernfuzz
