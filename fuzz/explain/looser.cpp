#include "fuzz/explain/looser.hpp"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <numeric>

#include "properties/declare/precision_keys.hpp"
#include "properties/declare/redeclare.hpp"
#include "properties/generate/perturb.hpp"

namespace kernfuzz {
namespace {

/// One change, in the two ways that a user can make it.
struct Advice {
  std::string declared;
  std::string option;
  bool is_rounding = true;  ///< A coarse `exp` is not: it may err the same way on every input.
};

/// The error of one element of the symptom's output. Empty if the case was not run, or lacks it.
std::optional<double> error_at(const Lab& lab, const Case& c, const Shape& index) {
  const std::optional<Trial> trial = lab.observe(c);
  const std::string& name = lab.symptom().output;
  const Tensor* result = trial ? trial->output(name) : nullptr;
  if (result == nullptr || !std::ranges::equal(index, result->shape, std::less<>())) return {};
  const int64_t element = std::inner_product(index.begin(), index.end(),
                                             contiguous_strides(result->shape).begin(), int64_t{0});
  Expected expected = expected_of(trial->called, lab.declared(), trial->reply.results);
  const OutputRule rule(lab.declared().conventions, std::move(expected.outputs.at(name)), false);
  return result->values[element] - rule.reference().value[element];
}

/// Some of what a kernel rounds, such as the weight of one of n equal terms, follows from a size.
Case with_other_roundings(const Case& c, Draw& draw) {
  const Axis longest = std::ranges::max(axes_of(c), {}, &Axis::size);
  const int64_t cut = draw.chance(0.5) ? draw.between(0, longest.size / 4) : 0;
  return rerounded(resized(c, longest.name, longest.size - cut), draw);
}

/// Rounding goes up or down with the low bits of the input, and a slip in the logic does not.
bool errs_as_rounding_does(const Lab& lab, const Case& c) {
  constexpr int kCopies = 24;
  constexpr double kComparable = 1.0 / 8;
  const std::optional<Trial> trial = lab.observe(c);
  if (!trial || trial->verdict.find(lab.symptom()) == nullptr) return false;
  const Indices wrong =
      wrong_elements(trial->called, lab.declared(), trial->reply.results, lab.symptom().output);
  const Tensor* result = trial->output(lab.symptom().output);
  if (wrong.empty() || result == nullptr) return false;
  const Shape index = unravel(wrong.front(), result->shape);
  const std::optional<double> own = error_at(lab, c, index);
  Draw draw{rc::Random(1)};
  for (int copy = 0; own && copy < kCopies; ++copy) {
    const std::optional<double> error = error_at(lab, with_other_roundings(c, draw), index);
    if (error && *error / *own < -kComparable) return true;
  }
  return false;
}

/// A shrunk case may be too simple for any step to round both ways.
bool rounding_shows(const Lab& lab, std::span<const Case* const> cases) {
  constexpr size_t kOtherCases = 4;
  return errs_as_rounding_does(lab, lab.smallest()) ||
         std::ranges::any_of(cases.last(std::min(cases.size(), kOtherCases)),
                             [&](const Case* c) { return errs_as_rounding_does(lab, *c); });
}

/// Whether no wrong number and no bias would be left, if the target declared this.
bool clears_all(const Lab& lab, std::span<const Case* const> cases, const Json& precision) {
  const auto redeclare = [&](Declaration& d) { read_precision(Node(precision, ""), d.precision); };
  if (!lab.passes_if(redeclare)) return false;
  Declaration looser = lab.declared();
  redeclare(looser);
  const Domain domain(looser);
  const auto is_left = [](const Failure& failure) {
    return failure.symptom.check == Check::mismatch || failure.symptom.check == Check::unbiased;
  };
  const auto is_cleared = [&](const Case* c) {
    const std::optional<Verdict> verdict = lab.verdict_in(domain, *c, {Check::unbiased});
    return verdict && std::ranges::none_of(verdict->failures, is_left);
  };
  return is_cleared(&lab.smallest()) && std::ranges::all_of(cases, is_cleared);
}

// A shrunk case fails narrowly, so several keys may excuse it. Only the user knows which is true.
std::vector<Advice> looser_precisions(const Lab& lab, std::span<const Case* const> cases) {
  std::vector<Advice> found;
  for (const auto& [key, values] : looser_keys(lab.declared().op, lab.declared().precision)) {
    for (const std::string& value : values) {
      if (!clears_all(lab, cases, Json{{key, parse_json(value)}})) continue;
      std::string word = value;
      std::erase(word, '"');
      found.push_back({fmt::format(R"("precision": {{"{}": {}}})", key, value),
                       fmt::format("--declare precision.{}={}", key, word), key != "exp"});
      break;
    }
  }
  // A preset has several keys, which a case may need together.
  for (const auto& preset : presets().items()) {
    if (found.empty() && clears_all(lab, cases, preset.value().at("precision"))) {
      found.push_back(
          {fmt::format(R"("preset": "{}")", preset.key()), "--declare preset=" + preset.key()});
    }
  }
  return found;
}

std::string advice_text(const std::vector<Advice>& found) {
  if (found.empty()) return "";
  std::string text =
      fmt::format("it passes if the target declares {} ({})", found[0].declared, found[0].option);
  Names others;
  for (const Advice& advice : std::span(found).subspan(1)) others.push_back(advice.option);
  if (!others.empty()) text += fmt::format(", and also with {}", fmt::join(others, " or "));
  return text;
}

}  // namespace

std::string looser_precision(const Lab& lab, std::span<const Case* const> other_failures) {
  if (lab.symptom().check != Check::mismatch) return "";
  std::vector<Advice> found = looser_precisions(lab, other_failures);
  if (!found.empty() && !rounding_shows(lab, other_failures))
    std::erase_if(found, [](const Advice& advice) { return advice.is_rounding; });
  return advice_text(found);
}

std::string looser_convention(const Lab& lab) {
  if (lab.symptom().check != Check::non_finite || !lab.holds("empty_row") ||
      !lab.passes_if([](Declaration& d) { d.conventions.empty_row = EmptyRow::undefined; }))
    return "";
  return advice_text({{R"("conventions": {"empty_row": "undefined"})",
                       "--declare conventions.empty_row=undefined"}});
}

}  // namespace kernfuzz
