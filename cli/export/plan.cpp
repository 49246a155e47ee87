#include "cli/export/plan.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "cli/export/controls.hpp"
#include "core/cases/fill.hpp"
#include "core/cases/schema.hpp"
#include "fuzz/findings/investigate.hpp"
#include "oracles/dropout.hpp"
#include "properties/shrink/shrink.hpp"

namespace kernfuzz {
namespace {

// In the units of `cost_of`: some seconds.
constexpr int64_t kOriginalShrinkBudget = 200'000'000;
constexpr size_t kMostAddedElements = size_t{1} << 16U;
// A control repeats the case's size, and would make a long test twice as long.
constexpr size_t kMostControlElements = 1024;

Symptoms saved_symptoms(const FindingRecord& record) {
  Symptoms symptoms;
  if (const auto check = check_named(record.check)) symptoms.push_back({*check, record.output});
  for (const auto& [name, output] : record.also) {
    if (const auto check = check_named(name)) symptoms.push_back({*check, output});
  }
  return symptoms;
}

bool names_a_gradient(const Symptom& symptom) { return symptom.output.starts_with("grad_"); }

/// The same inputs, asking for every gradient.
Case with_backward(Case c, const Declaration& declaration) {
  c.call.inference = false;
  c.call.gradients.reset();
  for (const Output& output : c.op->outputs) {
    const std::string name(output.gradient);
    if (name.empty() || !declaration.writes(output) || !has_output(c, output)) continue;
    c.tensors.try_emplace(name,
                          fixed_fill(name, usual_dtype(output.dtype, c), output_shape(c, output)));
  }
  return c;
}

/// Whether a kernel that returns zeros would pass.
bool expects_only_zeros(const PlannedTest& test) {
  return std::ranges::all_of(test.assertions, [](const Assertion& assertion) {
    return std::ranges::none_of(assertion.expected, [](double x) { return std::abs(x) > 0; });
  });
}

class Planner {
 public:
  Planner(Subject subject, const Domain& domain, const CaseFile& file)
      : worker_(std::move(subject)), domain_(domain), case_(file.content) {
    if (!file.finding) return;
    saved_ = saved_symptoms(*file.finding);
    original_ = file.finding->original;
  }

  ExportPlan plan(const std::string& label) {
    const Seen own = observe(case_);
    if (!own.verdict.refusal.empty()) {
      throw TargetError(fmt::format("{} refuses this case, so there is nothing to test: {}", label,
                                    own.verdict.refusal));
    }
    expect_seeded_mask(label, own.reply);
    const bool can_rerun = !case_.expect_error && own.verdict.extreme.empty();
    if (own.verdict.failures.empty() && can_rerun) add_first_failing_property();
    if (plan_.tests.empty()) add_call(case_, own, "");
    add_backward(own.verdict);
    for (const Symptom& symptom : saved_) cover(symptom);
    add_controls();

    if (const Failure* main = saved_.empty() ? nullptr : shown(saved_.front())) {
      const auto place = plan_.failures.begin() + (main - plan_.failures.data());
      std::rotate(plan_.failures.begin(), place, place + 1);
    }
    for (const Symptom& symptom : saved_) plan_.checks.push_back(symptom.check);
    if (!saved_.empty()) plan_.check = saved_.front().check;
    if (!plan_.failures.empty()) plan_.check = plan_.failures.front().symptom.check;
    return std::move(plan_);
  }

 private:
  struct Seen {
    Verdict verdict;
    Reply reply;  ///< To the case's own call.
  };

  Seen observe(const Case& c, const Checks& properties = {}) {
    std::optional<Reply> first;
    const auto call = [&](const Case& called, MemorySetup setup) {
      Reply reply = worker_.call(called, setup);
      if (!first) first = reply;
      return reply;
    };
    Verdict verdict = examine(domain_, {call, worker_.restart}, c, properties);
    return {std::move(verdict), std::move(first).value_or(Reply{})};
  }

  /// A small mask may come out the same by chance, so it is drawn many times.
  void expect_seeded_mask(const std::string& label, const Reply& first) {
    if (case_.expect_error || !first.results.outputs.contains(kKeptOutput)) return;
    const size_t elements = first.results.outputs.find(kKeptOutput)->second.values.size();
    const size_t calls = std::max<size_t>(1024 / std::max<size_t>(elements, 1), 1);
    for (size_t i = 0; i < calls; ++i) {
      const Reply again = worker_.call(domain_.as_called(case_), {});
      if (same_kernel_mask(first.results.outputs, again.results.outputs)) continue;
      throw TargetError(fmt::format(
          "{} draws another dropout mask in each call, so no fixed values can test it. Seed its "
          "generator with dropout_seed",
          label));
    }
  }

  /// The failure that the tests so far have for a saved symptom; null if they have none.
  const Failure* shown(const Symptom& saved) const {
    const auto found = std::ranges::find_if(plan_.failures, [&](const Failure& failure) {
      return family_of(failure.symptom.check) == family_of(saved.check) &&
             failure.symptom.output == saved.output;
    });
    return found == plan_.failures.end() ? nullptr : &*found;
  }

  void record(const Verdict& verdict) {
    for (const Failure& failure : verdict.failures) {
      plan_.checks.push_back(failure.symptom.check);
      if (shown(failure.symptom) == nullptr) plan_.failures.push_back(failure);
    }
  }

  void add_test(const Case& c, PlannedTest test, const Reply& reply) {
    const auto is_same = [&](const PlannedTest& old) {
      return old.call == test.call && old.first == test.first &&
             old.setup.guard_after == test.setup.guard_after &&
             old.setup.finite_poison == test.setup.finite_poison;
    };
    if (std::ranges::any_of(plan_.tests, is_same)) return;
    plan_.tests.push_back(std::move(test));
    if (!contains(plan_.cases, c)) plan_.cases.push_back(c);
    if (reply.fatal) plan_.checks.push_back(reply.fatal->check);
    for (const CallFault& fault : reply.faults) plan_.checks.push_back(fault.check);
  }

  void add_call(const Case& c, const Seen& seen, const std::string& circumstance) {
    PlannedTest test = test_of_call(domain_, c, seen.reply, saved_);
    test.circumstance = circumstance;
    add_test(c, std::move(test), seen.reply);
    record(seen.verdict);
  }

  void add_reruns(const Case& c, Check property) {
    if (property == Check::unbiased) {
      throw TargetError(
          "a bias shows only over many calls with random values, so no fixed values can test it. "
          "Keep the case in a corpus, and run kernfuzz replay on that");
    }
    if (contains(rerun_already_, std::pair(c, property))) return;
    rerun_already_.emplace_back(c, property);
    for (const Rerun& rerun : reruns_of(domain_, c, property)) {
      if (rerun.demand == Demand::right_answer_next) worker_.call(domain_.as_called(c), {});
      const Reply reply = worker_.call(domain_.as_called(rerun.call), rerun.setup);
      // Ending at a guard page can misalign a tensor, which a kernel need not survive.
      const bool misaligned =
          rerun.setup.guard_after && reply.fatal && reply.fatal->check == Check::crash;
      if (reply.refusal.empty() && !misaligned)
        add_test(c, test_of_rerun(domain_, c, rerun, reply, saved_), reply);
    }
  }

  void add_first_failing_property() {
    Checks properties = rerun_properties();
    std::ranges::stable_partition(properties, [&](Check name) {
      return std::ranges::count(saved_, name, &Symptom::check) > 0;
    });
    for (const Check property : properties) {
      const Verdict verdict = observe(case_, {property}).verdict;
      if (verdict.failures.empty()) continue;
      add_reruns(case_, property);
      record(verdict);
      return;
    }
  }

  /// Shrinking drops the backward pass if the fault shows without it, but a fix of the forward pass
  /// alone may leave the gradients wrong.
  void add_backward(const Verdict& own) {
    const bool saved = std::ranges::any_of(saved_, names_a_gradient);
    const bool follows = std::ranges::any_of(
        own.failures, [](const Failure& failure) { return is_of_values(failure.symptom.check); });
    if (case_.expect_error || !(saved || follows)) return;
    const Case backward = with_backward(case_, domain_.declaration());
    if (domain_.as_called(backward).call.gradients == domain_.as_called(case_).call.gradients)
      return;
    const Seen seen = observe(backward);
    if (!seen.verdict.refusal.empty()) return;
    if (saved) backward_ = backward;
    if (saved || std::ranges::any_of(seen.verdict.failures, names_a_gradient, &Failure::symptom))
      add_call(backward, seen, "with the backward pass");
  }

  static std::optional<Failure> failure_like(const Verdict& verdict, const Symptom& saved) {
    const Failure* failure = verdict.find_saved(name_of(saved.check), saved.output);
    return failure != nullptr ? std::optional(*failure) : std::nullopt;
  }

  /// Adds the tests of `c` that would show the symptom: if it does show, or else if `anyway`.
  /// Returns whether it shows.
  bool add_tests_for(const Case& c, const Symptom& saved, bool anyway,
                     const std::string& circumstance) {
    if (!domain_.admits(c)) return false;
    const Seen own = observe(c);
    if (!own.verdict.refusal.empty()) return false;
    const bool in_own_call = failure_like(own.verdict, saved).has_value();
    const bool is_property =
        !in_own_call && !c.expect_error && own.verdict.extreme.empty() &&
        (contains(rerun_properties(), saved.check) || saved.check == Check::validates);
    const std::optional<Failure> failure =
        failure_like(is_property ? observe(c, {saved.check}).verdict : own.verdict, saved);
    if (!failure && !anyway) return false;
    if (!is_property) {
      add_call(c, own, circumstance);
    } else if (failure && failure->malformed) {
      add_call(*failure->malformed, {}, "another malformed call");
    } else {
      add_reruns(c, saved.check);
    }
    if (failure) record({.failures = {*failure}});
    return failure.has_value();
  }

  /// The finding's case before it was shrunk, shrunk for this symptom instead.
  std::optional<Case> shrunk_original(const Symptom& saved) {
    if (!original_ || !domain_.admits(*original_)) return std::nullopt;
    int64_t cost = 0;
    const auto shows = [&](const Case& c) {
      const Verdict verdict = observe(c, {saved.check}).verdict;
      cost += cost_of(c, verdict);
      return failure_like(verdict, saved).has_value();
    };
    if (!shows(*original_)) return std::nullopt;
    const int64_t budget =
        saved.check == Check::timeout ? 0 : std::max(kOriginalShrinkBudget, 16 * cost);
    Case small = shrink(domain_, *original_, shows, [&] { return cost > budget; });
    return main_input(small).values.size() <= kMostAddedElements ? std::optional(std::move(small))
                                                                 : std::nullopt;
  }

  void cover(const Symptom& saved) {
    if (shown(saved) != nullptr) return;
    const Case& own = backward_ && names_a_gradient(saved) ? *backward_ : case_;
    if (!case_.expect_error) {
      if (add_tests_for(own, saved, true, "")) return;
      // The case was shrunk for its main symptom, so nothing would show that one better.
      if (&saved == &saved_.front()) return;
      const std::string how = "with ordinary values in place of zeros and ones";
      if (add_tests_for(with_ordinary_values(own), saved, plan_.failures.empty(), how)) return;
    }
    if (&saved == &saved_.front()) return;
    const std::optional<Case> other = shrunk_original(saved);
    if (!other || !add_tests_for(*other, saved, false, "another case of the same fault"))
      plan_.not_shown.push_back(saved);
  }

  /// Adds the case unless it fails in some other way, which the right fix need not cure.
  bool add_control(const Case& c, bool may_fail, const std::string& circumstance) {
    if (!domain_.admits(c)) return false;
    const Seen seen = observe(c);
    const Verdict& verdict = seen.verdict;
    const auto is_expected = [&](const Failure& failure) {
      return may_fail && shown(failure.symptom) != nullptr;
    };
    if (!verdict.refusal.empty() || !verdict.extreme.empty() ||
        (verdict.failures.empty() && verdict.vacuous()) ||
        !std::ranges::all_of(verdict.failures, is_expected))
      return false;
    add_call(c, seen, circumstance);
    return true;
  }

  /// Tests against fixes that only get round the fault, by ignoring the mask or returning zeros.
  void add_controls() {
    const auto is_wrong_value = [](const Symptom& symptom) { return is_of_values(symptom.check); };
    const bool is_about_values =
        std::ranges::any_of(saved_, is_wrong_value) ||
        std::ranges::any_of(plan_.failures, is_wrong_value, &Failure::symptom);
    if (case_.expect_error || !is_about_values) return;
    if (main_input(case_).values.size() > kMostControlElements) return;
    if (!hides_entries(case_) && !expects_only_zeros(plan_.tests.front())) return;
    const Case& own = backward_ ? *backward_ : case_;
    add_control(with_ordinary_values(own), true, "with ordinary values in place of zeros and ones");
    for (const Case& c : ordinary_neighbours(domain_, own)) {
      if (add_control(c, false, "an ordinary call, which a fix must keep right")) return;
    }
  }

  Subject worker_;
  const Domain& domain_;
  const Case& case_;
  Symptoms saved_;  ///< Of the file's finding, the main one first.
  std::optional<Case> original_;
  std::optional<Case> backward_;
  std::vector<std::pair<Case, Check>> rerun_already_;
  ExportPlan plan_{case_};
};

}  // namespace

std::string file_of(const Target& target) {
  // The label is FILE:name.
  return target.label == target.name
             ? ""
             : target.label.substr(0, target.label.size() - target.name.size() - 1);
}

ExportPlan plan_export(Job& job, const Target& target, const CaseFile& file, Seconds timeout) {
  return Planner(job.subject(target, timeout), target.domain, file).plan(target.label);
}

}  // namespace kernfuzz
