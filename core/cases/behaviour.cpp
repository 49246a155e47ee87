#include "core/cases/behaviour.hpp"

#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

namespace kernfuzz {
namespace {

constexpr std::array<std::pair<const char*, double SymptomBehaviour::*>, 4> kMeasures{
    {{"median_error", &SymptomBehaviour::median_error},
     {"high_error", &SymptomBehaviour::high_error},
     {"median_extent", &SymptomBehaviour::median_extent},
     {"plain_error", &SymptomBehaviour::plain_error}}};

double read_measure(const Node& node, std::string_view key) {
  const std::optional<Node> found = node.find(key);
  if (found && !(found->number() >= 0 && std::isfinite(found->number())))
    reject(found->place(), "it must be a finite number of 0 or more");
  return found ? found->number() : 0;
}

// More digits would only be noise in the diff of a list.
double to_three_digits(double value) { return std::stod(fmt::format("{:.3g}", value)); }

}  // namespace

Behaviour read_behaviour(const Node& node) {
  node.allow_keys({"error", "least_error", "cases", "symptoms"});
  Behaviour behaviour{read_measure(node, "error"), node.at("cases").integer()};
  behaviour.least_error = read_measure(node, "least_error");
  if (behaviour.cases < 0) reject(node.at("cases").place(), "it must be 0 or more");
  const Node symptoms = node.at("symptoms");
  for (size_t i = 0; i < symptoms.size(); ++i) {
    const Node item = symptoms.item(i);
    item.allow_keys({"check", "output", "failed", "median_error", "high_error", "median_extent",
                     "plain_error"});
    SymptomBehaviour own{item.at("check").text(), item.at("output").text(),
                         item.at("failed").integer()};
    if (own.failed < 0 || own.failed > behaviour.cases)
      reject(item.at("failed").place(), "it must be from 0 to the number of cases");
    for (const auto& [key, measure] : kMeasures) own.*measure = read_measure(item, key);
    behaviour.symptoms.push_back(std::move(own));
  }
  return behaviour;
}

Json behaviour_json(const Behaviour& behaviour) {
  Json json = Json::object();
  if (behaviour.error > 0) json["error"] = to_three_digits(behaviour.error);
  if (behaviour.least_error > 0) json["least_error"] = behaviour.least_error;
  json["cases"] = behaviour.cases;
  json["symptoms"] = Json::array();
  for (const SymptomBehaviour& own : behaviour.symptoms) {
    Json item{{"check", own.check}, {"output", own.output}, {"failed", own.failed}};
    for (const auto& [key, measure] : kMeasures) {
      if (own.*measure > 0) item[key] = to_three_digits(own.*measure);
    }
    json["symptoms"].push_back(std::move(item));
  }
  return json;
}

}  // namespace kernfuzz
