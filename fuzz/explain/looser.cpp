#include "fuzz/explain/looser.hpp"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "properties/declare/precision_keys.hpp"
#include "properties/declare/redeclare.hpp"

namespace kernfuzz {
namespace {

/// One change, in the two ways that a user can make it.
struct Advice {
  std::string declared;
  std::string option;
};

bool passes_with(const Lab& lab, const Json& precision) {
  return lab.passes_if([&](Declaration& d) { read_precision(Node(precision, ""), d.precision); });
}

// A shrunk case fails narrowly, so several keys may excuse it. Only the user knows which is true.
std::vector<Advice> looser_precisions(const Lab& lab) {
  std::vector<Advice> found;
  for (const auto& [key, values] : looser_keys(lab.declared().op, lab.declared().precision)) {
    for (const std::string& value : values) {
      if (!passes_with(lab, Json{{key, parse_json(value)}})) continue;
      std::string word = value;
      std::erase(word, '"');
      found.push_back({fmt::format(R"("precision": {{"{}": {}}})", key, value),
                       fmt::format("--declare precision.{}={}", key, word)});
      break;
    }
  }
  // A preset has several keys, which a case may need together.
  for (const auto& preset : presets().items()) {
    if (found.empty() && passes_with(lab, preset.value().at("precision"))) {
      found.push_back(
          {fmt::format(R"("preset": "{}")", preset.key()), "--declare preset=" + preset.key()});
    }
  }
  return found;
}

}  // namespace

std::string looser_declaration(const Lab& lab) {
  std::vector<Advice> found;
  if (lab.symptom().check == Check::mismatch) found = looser_precisions(lab);
  if (lab.symptom().check == Check::non_finite && lab.holds("empty_row") &&
      lab.passes_if([](Declaration& d) { d.conventions.empty_row = EmptyRow::undefined; })) {
    found.push_back({R"("conventions": {"empty_row": "undefined"})",
                     "--declare conventions.empty_row=undefined"});
  }
  if (found.empty()) return "";
  std::string text = fmt::format("this case passes if the target declares {} ({})",
                                 found[0].declared, found[0].option);
  Names others;
  for (const Advice& advice : std::span(found).subspan(1)) others.push_back(advice.option);
  if (!others.empty()) text += fmt::format(", and also with {}", fmt::join(others, " or "));
  return text;
}

}  // namespace kernfuzz
