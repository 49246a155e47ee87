// The readings of every op, and the test of which one a kernel follows.
#include "fuzz/explain/readings.hpp"

#include <fmt/format.h>

#include "core/cases/schema.hpp"
#include "properties/generate/generators.hpp"
#include "properties/generate/mutate.hpp"

namespace kernfuzz {
namespace {

constexpr int kGeneratedWitnesses = 64;
constexpr int kMutantWitnesses = 48;
constexpr double kMostWitnessBulk = 1.0 / 32;
constexpr int kLeastSupport = 4;

void add_polarities(const Declaration& declaration, const Case& c, Readings& readings) {
  const MaskEncoding encoding = c.call.mask_encoding.value_or(declaration.conventions.mask.front());
  const char* other = encoding == MaskEncoding::blocked ? "allowed" : "blocked";
  for (const Names& names : {Names{"mask", "key_mask"}, Names{"key_mask"}, Names{"mask"}}) {
    if (encoding == MaskEncoding::additive) break;
    const bool all = names.size() > 1;
    if (!all && !(declaration.can("mask") && declaration.can("key_mask"))) continue;
    readings.push_back(as_other_case(
        "polarity", fmt::format("it takes true in {} to mean {}", all ? "a mask" : names[0], other),
        all ? fmt::format(R"(If so, declare "conventions": {{"mask": "{}"}}.)", other)
            : fmt::format("Invert {} in the adapter.", names[0]),
        [names](Case& e) {
          for (const std::string& name : names) {
            if (!e.has(name)) continue;
            for (float& value : e.at(name).values) value = 1 - value;
          }
        }));
  }
}

// Anything that can be taken out of a case without a change of shape, the kernel may overlook.
void add_omissions(const Domain& domain, const Case& c, Readings& readings) {
  for (const Condition& condition : domain.conditions()) {
    const bool is_tensor = find_input(c.op, condition.name) != nullptr;
    const bool is_param =
        contains(schema_of(c.op).params, condition.name) && condition.name != "axis";
    if (!(is_tensor || is_param) || !condition.holds(c)) continue;
    const std::string& name = condition.name;
    const bool by_default = name == "scale" || name == "eps";
    readings.push_back(as_other_case(
        "ignores_" + name,
        by_default ? fmt::format("it uses the default {}, and not the one given", name)
                   : "it ignores " + name,
        condition.kind == Kind::feature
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
  Readings readings;
  if (c.op == Op::attention) readings = attention_readings(domain.declaration(), c);
  if (c.op != Op::attention && c.op != Op::softmax) readings = norm_readings(c);
  if (c.has("mask") || c.has("key_mask")) add_polarities(domain.declaration(), c, readings);
  add_omissions(domain, c, readings);
  return readings;
}

struct Witness {
  Trial trial;
  bool fails;
  bool kin;        ///< It is the finding's own case, but for its values or sizes.
  Expected usual;  ///< If it fails: the right answer, with that output alone.
};

/// With this output alone. Empty if the reading says nothing of it.
std::optional<Expected> answer_of(const Lab& lab, const Reading& reading, const Trial& trial,
                                  const std::string& output) {
  std::optional<Expected> expected = reading.answer(trial.called, lab.declared().precision);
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
std::vector<Witness> gather_witnesses(const Lab& lab, const Case* original,
                                      const std::string& output) {
  std::vector<Witness> witnesses;
  const auto add_trial = [&](std::optional<Trial> trial, bool kin) {
    if (!trial || trial->output(output) == nullptr || !trial->verdict.extreme.empty()) return;
    const bool fails = std::ranges::any_of(
        trial->verdict.failures, [&](const Failure& f) { return f.symptom.output == output; });
    Expected usual = fails ? run_oracle(trial->called, lab.declared().precision) : Expected{};
    std::erase_if(usual.outputs, [&](const auto& entry) { return entry.first != output; });
    witnesses.push_back({std::move(*trial), fails, kin, std::move(usual)});
  };
  const auto add = [&](const Case& c, bool kin) {
    if (kin || bulk_of(c) <= kMostWitnessBulk) add_trial(lab.observe(c), kin);
  };
  const Case& smallest = lab.smallest();
  add_trial(*lab.trial(), true);
  for (uint64_t seed = 1; seed <= 3; ++seed) add(with_plain_values(smallest, seed), true);
  if (smallest.op == Op::attention && !smallest.packed() && !smallest.paged()) {
    const AttentionShape shape = attention_shape(smallest);
    const Case longer = resized(smallest, "keys", shape.keys + 2);
    add(with_plain_values(longer, 1), true);
    add(with_plain_values(resized(longer, "queries", shape.queries + 2), 1), true);
  }
  if (original != nullptr) {
    add(*original, false);
    add(with_plain_values(*original, 1), false);
  }
  Draw draw{rc::Random(0)};
  for (int i = 0; i < kMutantWitnesses; ++i) {
    const Case mutant = mutate(lab.domain(), mutate(lab.domain(), smallest, draw), draw);
    add(i % 4 == 0 ? mutant : with_plain_values(mutant, i), false);
  }
  const rc::Gen<Case> generator = cases(lab.domain());
  for (int i = 0; i < kGeneratedWitnesses; ++i)
    add(with_plain_values(generator(rc::Random(i), i % 20).value(), i), false);
  return witnesses;
}

struct Standing {
  const Reading* reading;
  int explained = 0;     ///< Failures that it gives exactly.
  int telling = 0;       ///< Those of them that are not all zeros, which many faults give.
  int unexplained = 0;   ///< Failures that it does not give.
  bool refuted = false;  ///< One of those is kin, and so not the work of another fault.
  int contradicted = 0;  ///< Cases that are right, though it says that they would not be.

  int score() const { return explained - unexplained - contradicted; }
  bool is_constant() const { return 8 * contradicted <= explained; }
  bool is_credible() const {
    return telling >= kLeastSupport && !refuted &&
           (is_constant() ? 3 * unexplained <= explained : unexplained == 0);
  }
};

// A failure that the reading would not touch may be of some other fault, and says nothing.
bool bears_on(const Expected& answer, const Witness& witness, const std::string& output) {
  return answer.outputs.at(output).value != witness.usual.outputs.at(output).value;
}

// Readings do not use the kernel's `out`, so their bounds on gradients are wider than the judge's.
bool fits_the_usual_reading(const Lab& lab, const Witness& witness) {
  return judged_by(lab, witness.usual, witness.trial).failures.empty();
}

Standing standing_of(const Lab& lab, const Reading& reading, const std::vector<Witness>& witnesses,
                     const std::string& output) {
  Standing standing{&reading};
  for (const Witness& witness : witnesses) {
    const std::optional<Expected> answer = answer_of(lab, reading, witness.trial, output);
    if (!answer) continue;
    const Verdict verdict = judged_by(lab, *answer, witness.trial);
    if (verdict.failures.empty()) {
      if (!witness.fails || verdict.vacuous() || fits_the_usual_reading(lab, witness)) continue;
      ++standing.explained;
      const auto is_zero = [](float value) { return value == 0; };
      standing.telling +=
          std::ranges::all_of(witness.trial.output(output)->values, is_zero) ? 0 : 1;
    } else if (!witness.fails) {
      ++standing.contradicted;
    } else if (witness.kin || bears_on(*answer, witness, output)) {
      ++standing.unexplained;
      standing.refuted = standing.refuted || witness.kin;
    }
  }
  return standing;
}

}  // namespace

Reading as_other_case(std::string id, std::string text, std::string advice, const Change& change) {
  return {std::move(id), std::move(text), std::move(advice),
          [change](const Case& c, const Precision& precision) {
            const Case other = changed(c, change);
            return is_valid(other) ? std::optional(run_oracle(other, precision)) : std::nullopt;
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
  const std::vector<Witness> witnesses = gather_witnesses(lab, original, output);
  std::vector<Standing> standings;
  for (const Reading& reading : readings) {
    const Standing standing = standing_of(lab, reading, witnesses, output);
    if (standing.is_credible()) standings.push_back(standing);
  }
  std::ranges::stable_sort(standings, std::greater(), &Standing::score);
  if (standings.empty()) return std::nullopt;
  const Standing& best = standings.front();
  const auto is_rival = [&](const Standing& other) {
    return other.score() == best.score() && other.reading->id != best.reading->id;
  };
  if (std::ranges::any_of(standings, is_rival)) return std::nullopt;
  const bool only_backward = trial->verdict.failures.front().symptom.output.starts_with("grad_");
  const bool advise = best.is_constant() && !only_backward && !best.reading->advice.empty();
  return Cause{best.reading->id,
               fmt::format("{}{}{}: that gives its {} on {} different failing cases.{}",
                           only_backward ? "in the backward pass " : "", best.reading->text,
                           best.is_constant() ? "" : ", though not on every input", output,
                           best.explained, advise ? " " + best.reading->advice : "")};
}

}  // namespace kernfuzz
