#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "cli/report/escape.hpp"
#include "cli/report/html_grid.hpp"
#include "cli/report/html_parts.hpp"
#include "core/cases/axes.hpp"
#include "properties/declare/out_dtype.hpp"

namespace kernfuzz {
namespace {

constexpr int64_t kShownElements = 8;
// The case ran to its end once, so this only guards against a kernel that hangs now and then.
constexpr Seconds kRerunTimeout{60};

constexpr std::array<Shade, 7> kErrorShades{{{"undefined", "undefined"},
                                             {"fine", "below 0.5"},
                                             {"near", "0.5 to 2"},
                                             {"over", "2 to 16: fails"},
                                             {"far", "16 to 1,000"},
                                             {"huge", "above 1,000"},
                                             {"broken", "not finite, or not written"}}};

/// One output of one run, beside the right answer.
struct OutputErrors {
  std::string name;
  std::vector<float> actual;
  OutputRule rule;

  /// The error over the bound: -1 where any value is right, and infinite for a wrong NaN.
  double share(int64_t i) const {
    if (rule.undefined(i)) return -1;
    const double own = rule.share(i, actual[i]);
    if (own > 0) return own;
    return rule.wrong(i, actual[i]) ? INFINITY : 0;
  }

  size_t shade(int64_t i) const {
    constexpr std::array kLimits{-1.0, 0.5, kMargin, 16.0, 1000.0};
    const double own = share(i);
    if (std::isinf(own) && !std::isfinite(actual[i])) return kErrorShades.size() - 1;
    return std::ranges::lower_bound(kLimits, own) - kLimits.begin();
  }
};

/// Empty if the case does not fail in this output by itself, as with a crash or a property.
std::optional<OutputErrors> rerun_for_errors(Job& job, const Target& target, const Case& c,
                                             const Symptom& symptom) {
  const Declaration& declaration = target.domain.declaration();
  if (!is_of_values(symptom.check) || !target.domain.admits(c)) return {};
  const Case called = target.domain.as_called(c);
  Reply reply;
  try {
    reply = job.subject(target, kRerunTimeout).call(called, {});
  } catch (const TargetError&) {
    return {};  // the rest of the page is still worth having
  }
  if (!reply.results.outputs.contains(symptom.output) ||
      judge(called, declaration, reply.results).find(symptom) == nullptr) {
    return {};
  }
  Expected expected = in_written_dtypes(
      declaration, run_oracle(called, declaration.precision,
                              {&reply.results.outputs.at("out"), &reply.results.outputs}));
  return OutputErrors{
      symptom.output, reply.results.outputs.at(symptom.output).values,
      OutputRule(declaration.conventions, std::move(expected.outputs.at(symptom.output)),
                 !expected.extreme.empty())};
}

std::string heat_map_html(const OutputErrors& errors) {
  const int64_t columns = errors.rule.reference().shape.back();
  const auto worst_in = [&](const Block& block) {
    size_t worst = 0;
    for (int64_t row = block.first_row; row < block.last_row; ++row) {
      for (int64_t column = block.first_column; column < block.last_column; ++column)
        worst = std::max(worst, errors.shade(row * columns + column));
    }
    return worst;
  };
  return grid_html({fmt::format("Error over bound in {}", errors.name),
                    std::ssize(errors.actual) / columns, columns, "row", "column", kErrorShades,
                    worst_in});
}

std::string actual_text(float value) {
  if (is_unwritten(value)) return "not written";
  return std::isnan(value) ? "NaN" : fmt::format("{:.8g}", value);
}

std::string values_html(const OutputErrors& errors) {
  Indices shown = index_range(0, std::ssize(errors.actual));
  const bool all = std::ssize(shown) <= kShownElements;
  std::ranges::stable_sort(shown, std::greater(), [&](int64_t i) { return errors.share(i); });
  if (!all) shown.resize(kShownElements);
  std::ranges::sort(shown);
  std::string rows;
  for (const int64_t i : shown) {
    const double share = errors.share(i);
    rows += fmt::format(
        "<tr><td><code>[{}]</code></td><td class=\"r\">{}</td><td class=\"r{}\">{}</td>"
        "<td class=\"r\">{}</td></tr>\n",
        fmt::join(unravel(i, errors.rule.reference().shape), ","),
        share < 0 ? "any" : fmt::format("{:.8g}", errors.rule.reference().value[i] + 0.0),
        share > kMargin ? " wrong" : "", actual_text(errors.actual[i]),
        share < 0 || std::isinf(share) ? "" : fmt::format("{:.3g}", share));
  }
  return fmt::format(
      "<figure><figcaption>{} {}</figcaption><div class=\"scroll\"><table><tr><th></th>"
      "<th class=\"r\">expected</th><th class=\"r\">actual</th><th class=\"r\">error / "
      "bound</th></tr>\n"
      "{}</table></div></figure>\n",
      all ? "All of" : "The worst elements of", markup_text(errors.name), rows);
}

}  // namespace

std::string errors_html(Job& job, const Target& target, const Case& c, const Symptom& symptom,
                        bool with_values) {
  const std::optional<OutputErrors> errors = rerun_for_errors(job, target, c, symptom);
  if (!errors) return "";
  return heat_map_html(*errors) + (with_values ? values_html(*errors) : "");
}

}  // namespace kernfuzz
