#include <fmt/ranges.h>

#include "cli/commands/commands.hpp"
#include "cli/report/case_view.hpp"
#include "cli/report/text.hpp"
#include "core/cases/case_file.hpp"
#include "core/cases/schema.hpp"
#include "fuzz/findings/investigate.hpp"

namespace kernfuzz {
namespace {

// About a second of the oracle's time.
constexpr int64_t kMaxOracleCost = 30'000'000;

std::string right_answer(const Domain& domain, const Case& c) {
  if (c.expect_error) return "\nright answer\n  an error\n" + indented(malformation(c), 2);
  if (cost_of(c, {}) > kMaxOracleCost) return "";
  const Case called = domain.as_called(c);
  const Expected expected = run_oracle(called, {});
  std::string text = "\nright answer\n";
  for (const OutputSpec& spec : output_specs(called, domain.declaration())) {
    std::vector<float> values;
    for (const double value : expected.outputs.at(spec.name).value)
      values.push_back(round_to(DType::fp32, value + 0.0));
    text += fmt::format("  {:<9} {}\n", spec.name, values_text(values));
  }
  return expected.extreme.empty() ? text : text + field("extreme", expected.extreme);
}

std::string record_text(const FindingRecord& record) {
  std::string text = fmt::format("\nsaved as {} in {}\n{}", record.check, record.target,
                                 indented(record.detail, 2));
  if (!record.needs.empty())
    text += field("needs", fmt::format("{}", fmt::join(record.needs, ", ")));
  if (record.original) text += field("original", size_text(*record.original));
  Names versions;
  for (const auto& [name, version] : record.versions)
    versions.push_back(fmt::format("{} {}", name, version));
  return versions.empty() ? text
                          : text + field("versions", fmt::format("{}", fmt::join(versions, ", ")));
}

int show(const std::string& path) {
  const CaseFile file = read_case_file(path);
  const Case& c = file.content;
  const Domain domain(full_declaration(c.op));
  Names phrases;
  for (const Condition& condition : domain.conditions()) {
    if (!c.expect_error && condition.kind != Kind::dtype && condition.holds(c))
      phrases.push_back(condition.phrase);
  }
  const std::string picture = mask_picture(c);
  print(fmt::format("{}, {}, {}\n{}\n{}{}", name_of(c.op), name_of(c.dtype), size_text(c),
                    indented(c.note, 2), inputs_text(c), picture.empty() ? "" : "\n" + picture));
  if (!phrases.empty()) print("\n" + field("has", fmt::format("{}", fmt::join(phrases, "; "))));
  print(right_answer(domain, c));
  if (file.finding) print(record_text(*file.finding));
  return kExitClean;
}

}  // namespace

void add_show_command(Command& program) {
  Command command =
      program.add_command("show", "Print a case file, with its mask and the right answer",
                          "kernfuzz show corpus/attention/mha-empty-row.json");
  const auto path = std::make_shared<std::string>();
  command.text("case", "FILE", "A case file", *path, Command::Need::required);
  command.on_run([path] { return show(*path); });
}

}  // namespace kernfuzz
