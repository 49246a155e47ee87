// The readings of every op, and the test of which one a kernel follows.
#include "fuzz/explain/readings.hpp"

#include <fmt/format.h>

#include <numbers>
#include "core/cases/parameters.hpp"
#include "core/cases/schema.hpp"
#include "oracles/dropout.hpp"
#include "properties/generate/generators.hpp"
#include "properties/generate/mutate.hpp"

namespace kernfuzz {
namespace {

constexpr int kGeneratedExamples = 64;
constexpr int kMutantExamples = 48;
constexpr double kMostExampleBulk = 1.0 / 32;
constexpr int kLeastSupport = 4;

Reading inverted(const Names& masks, std::string text, std::string advice) {
  return as_other_case("polarity", std::move(text), std::move(advice), [masks](Case& e) {
    for (const std::string& name : masks) {
      if (!e.has(name)) continue;
      for (float& value : e.at(name).values) value = 1 - value;
    }
  });
}

void add_polarities(const Declaration& declaration, const Case& c, Readings& readings) {
  const MaskEncoding encoding = c.call.mask_encoding.value_or(declaration.conventions.mask.front());
  if (encoding == MaskEncoding::additive) return;
  const char* other = encoding == MaskEncoding::blocked ? "allowed" : "blocked";
  Names masks;
  for (const Input& input : c.op->inputs) {
    if (input.role == Role::mask && declaration.can(input.name)) masks.emplace_back(input.name);
  }
  readings.push_back(inverted(masks, fmt::format("it takes true in a mask to mean {}", other),
                              fmt::format(R"(If so, declare "conventions": {{"mask": "{0}"}} )"
                                          "(--declare conventions.mask={0}).",
                                          other)));
  for (const std::string& name : masks.size() > 1 ? masks : Names{}) {
    readings.push_back(inverted({name}, fmt::format("it takes true in {} to mean {}", name, other),
                                fmt::format("Invert {} in the adapter.", name)));
  }
}

Reading other_lse_base(const Output& output, bool declared_2) {
  return {"lse_base", fmt::format("it returns the LSE in base {}", declared_2 ? "e" : "2"),
          fmt::format(R"(If so, declare "conventions": {{"lse_base": "{0}"}} )"
                      "(--declare conventions.lse_base={0}).",
                      declared_2 ? "e" : "2"),
          [name = std::string(output.name),
           factor = declared_2 ? std::numbers::ln2 : std::numbers::log2e](
              const Case& c, const Precision& precision) {
            Expected expected = run_oracle(c, precision);
            Reference& lse = expected.outputs.at(name);
            for (std::vector<double>* numbers : {&lse.value, &lse.bound, &lse.size}) {
              for (double& number : *numbers) number *= factor;
            }
            return expected;
          }};
}

// Anything that can be taken out of a case without a change of shape, the kernel may overlook.
void add_omissions(const Domain& domain, const Case& c, Readings& readings) {
  for (const Condition& condition : domain.conditions()) {
    const bool is_tensor = c.has(condition.name);
    const Parameter* parameter = find_parameter(c.op, condition.name);
    const bool is_param = parameter != nullptr && !parameter->shapes_the_case;
    if (!(is_tensor || is_param) || !condition.holds(c)) continue;
    const std::string& name = condition.name;
    const bool by_default =
        is_param && (parameter->resolve != nullptr || real_value(*parameter, {}).value_or(0) != 0);
    readings.push_back(as_other_case(
        "ignores_" + name,
        by_default ? fmt::format("it uses the default {}, and not the one given", name)
                   : "it ignores " + name,
        condition.kind == Kind::feature && output_of_gradient(c.op, name) == nullptr
            ? fmt::format(R"(Pass it on in the adapter, or drop "{}" from "takes".)", name)
            : "Pass it on in the adapter.",
        [&condition, is_tensor](Case& e) {
          if (is_tensor) drop_tensor(e, condition.name);
          if (!is_tensor && condition.holds(e)) condition.remove(e);
        }));
  }
}

/// Those that might bear on this case.
Readings readings_for(const Domain& domain, const Case& c) {
  const Declaration& declaration = domain.declaration();
  Readings readings;
  if (const Output* lse = declaration.lse())
    readings.push_back(other_lse_base(*lse, declaration.conventions.lse_base_2));
  if (const auto own = hooks_or_none(c.op->causes).readings)
    std::ranges::move(own(declaration, c), std::back_inserter(readings));
  if (has_mask(c)) add_polarities(declaration, c, readings);
  add_omissions(domain, c, readings);
  return readings;
}

struct Example {
  Trial trial;
  bool fails;
  bool is_variant;  ///< It is the finding's own case, but for its values or sizes.
  Expected usual;   ///< If it fails: the right answer, with that output alone.
};

Case as_drawn(const Trial& trial) {
  return with_kernel_mask(trial.called, trial.reply.results.outputs);
}

/// With this output alone. Empty if the reading says nothing of it.
std::optional<Expected> answer_of(const Lab& lab, const Reading& reading, const Trial& trial,
                                  const std::string& output) {
  std::optional<Expected> expected = reading.answer(as_drawn(trial), lab.declared().precision);
  if (!expected || !expected->extreme.empty()) return std::nullopt;
  std::erase_if(expected->outputs, [&](const auto& entry) {
    return entry.first != output || entry.second.shape != trial.output(output)->shape;
  });
  if (expected->outputs.empty()) return std::nullopt;
  return expected;
}

Verdict judged_by(const Lab& lab, const Expected& answer, const Trial& trial) {
  return judge(trial.called, lab.declared(), {trial.reply.results.outputs}, answer);
}

// A shrunk case is all zeros and ones, on which many readings agree.
std::vector<Example> gather_examples(const Lab& lab, const Case* original,
                                     const std::string& output) {
  std::vector<Example> examples;
  const auto add_trial = [&](std::optional<Trial> trial, bool is_variant) {
    if (!trial || trial->output(output) == nullptr || !trial->verdict.extreme.empty()) return;
    const bool fails = std::ranges::any_of(
        trial->verdict.failures, [&](const Failure& f) { return f.symptom.output == output; });
    Expected usual = fails ? run_oracle(as_drawn(*trial), lab.declared().precision) : Expected{};
    std::erase_if(usual.outputs, [&](const auto& entry) { return entry.first != output; });
    examples.push_back({std::move(*trial), fails, is_variant, std::move(usual)});
  };
  const auto add = [&](const Case& c, bool is_variant) {
    if (is_variant || bulk_of(c) <= kMostExampleBulk) add_trial(lab.observe(c), is_variant);
  };
  const Case& smallest = lab.smallest();
  add_trial(*lab.trial(), true);
  for (uint64_t seed = 1; seed <= 3; ++seed) add(with_plain_values(smallest, seed), true);
  if (const auto larger = hooks_or_none(smallest.op->causes).larger_cases) {
    for (const Case& c : larger(smallest)) add(with_plain_values(c, 1), true);
  }
  if (original != nullptr) {
    add(*original, false);
    add(with_plain_values(*original, 1), false);
  }
  Draw draw{rc::Random(0)};
  for (int i = 0; i < kMutantExamples; ++i) {
    const Case mutant = mutate(lab.domain(), mutate(lab.domain(), smallest, draw), draw);
    add(i % 4 == 0 ? mutant : with_plain_values(mutant, i), false);
  }
  const rc::Gen<Case> generator = cases(lab.domain());
  for (int i = 0; i < kGeneratedExamples; ++i)
    add(with_plain_values(generator(rc::Random(i), i % 20).value(), i), false);
  return examples;
}

struct Support {
  const Reading* reading;
  int explained = 0;     ///< Failures that it gives exactly.
  int telling = 0;       ///< Those of them that are not all zeros, which many faults give.
  int unexplained = 0;   ///< Failures that it does not give.
  bool refuted = false;  ///< One of those is a variant, and so not the work of another fault.
  int contradicted = 0;  ///< Cases that are right, though it says that they would not be.

  int score() const { return explained - unexplained - contradicted; }
  bool is_constant() const { return 8 * contradicted <= explained; }
  bool is_credible() const {
    return telling >= kLeastSupport && !refuted &&
           (is_constant() ? 3 * unexplained <= explained : unexplained == 0);
  }
};

// A failure that the reading would not touch may be of some other fault, and says nothing.
bool bears_on(const Expected& answer, const Example& example, const std::string& output) {
  return answer.outputs.at(output).value != example.usual.outputs.at(output).value;
}

// Readings do not use the kernel's `out`, so their bounds on gradients are wider than the judge's.
bool fits_the_usual_reading(const Lab& lab, const Example& example) {
  return judged_by(lab, example.usual, example.trial).failures.empty();
}

Support support_of(const Lab& lab, const Reading& reading, const std::vector<Example>& examples,
                   const std::string& output) {
  Support support{&reading};
  for (const Example& example : examples) {
    const std::optional<Expected> answer = answer_of(lab, reading, example.trial, output);
    if (!answer) continue;
    const Verdict verdict = judged_by(lab, *answer, example.trial);
    if (verdict.failures.empty()) {
      if (!example.fails || verdict.vacuous() || fits_the_usual_reading(lab, example)) continue;
      ++support.explained;
      const auto is_zero = [](float value) { return value == 0; };
      support.telling += std::ranges::all_of(example.trial.output(output)->values, is_zero) ? 0 : 1;
    } else if (!example.fails) {
      ++support.contradicted;
    } else if (example.is_variant || bears_on(*answer, example, output)) {
      ++support.unexplained;
      support.refuted = support.refuted || example.is_variant;
    }
  }
  return support;
}

}  // namespace

Reading as_other_case(std::string id, std::string text, std::string advice, const Change& change) {
  return {std::move(id), std::move(text), std::move(advice),
          [change](const Case& c, const Precision& precision) {
            const Case other = changed(c, change);
            return is_valid(without_kernel_mask(other))
                       ? std::optional(run_oracle(other, precision))
                       : std::nullopt;
          }};
}

MaybeCause other_reading(const Lab& lab, const Case* original) {
  const Trial* trial = lab.trial();
  if (trial == nullptr || trial->verdict.find(lab.symptom()) == nullptr ||
      lab.symptom().check == Check::unwritten)
    return std::nullopt;
  const std::string& output = lab.symptom().output;
  if (trial->output(output) == nullptr) return std::nullopt;
  Readings readings = readings_for(lab.domain(), lab.smallest());
  std::erase_if(readings, [&](const Reading& reading) {
    const std::optional<Expected> answer = answer_of(lab, reading, *trial, output);
    return !answer || !judged_by(lab, *answer, *trial).failures.empty();
  });
  if (readings.empty()) return std::nullopt;
  const std::vector<Example> examples = gather_examples(lab, original, output);
  std::vector<Support> supports;
  for (const Reading& reading : readings) {
    const Support support = support_of(lab, reading, examples, output);
    if (support.is_credible()) supports.push_back(support);
  }
  std::ranges::stable_sort(supports, std::greater(), &Support::score);
  if (supports.empty()) return std::nullopt;
  const Support& best = supports.front();
  const auto is_rival = [&](const Support& other) {
    return other.score() == best.score() && other.reading->id != best.reading->id;
  };
  if (std::ranges::any_of(supports, is_rival)) return std::nullopt;
  const bool only_backward = trial->verdict.failures.front().symptom.output.starts_with("grad_");
  const bool advise = best.is_constant() && !only_backward && !best.reading->advice.empty();
  return Cause{best.reading->id,
               fmt::format("{}{}{}: that gives its {} on {} different failing cases.{}",
                           only_backward ? "in the backward pass " : "", best.reading->text,
                           best.is_constant() ? "" : ", though not on every input", output,
                           best.explained, advise ? " " + best.reading->advice : "")};
}

}  // namespace kernfuzz
