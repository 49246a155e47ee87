#include <fmt/ranges.h>

#include "cli/commands/commands.hpp"
#include "cli/commands/target_options.hpp"
#include "cli/report/text.hpp"
#include "core/cases/quantize.hpp"
#include "properties/declare/precision_keys.hpp"

namespace kernfuzz {
namespace {

template <typename Enums>
Names names_of(const Enums& values) {
  Names names;
  for (const auto value : values) names.emplace_back(name_of(value));
  return names;
}

std::string list_field(std::string_view label, const Names& items,
                       std::string_view separator = ", ") {
  return items.empty() ? "" : field(label, fmt::format("{}", fmt::join(items, separator)));
}

Names declared_choices(const Declaration& d) {
  const auto pick = [](auto index, std::initializer_list<const char*> names) {
    return std::string(names.begin()[static_cast<size_t>(index)]);
  };
  const Conventions& c = d.conventions;
  Names all = precision_items(d.precision);
  all.insert(all.end(), {"empty_row " + pick(c.empty_row, {"zero", "undefined", "refused"}),
                         "masked_nan " + pick(c.masked_nan_may_spread, {"ignored", "may_spread"}),
                         fmt::format("mask {}", fmt::join(names_of(c.mask), " or "))});
  Names items;
  std::ranges::copy_if(all, std::back_inserter(items), [&](const std::string& item) {
    return contains(d.op->choices, item.substr(0, item.find(' ')));
  });
  if (c.default_eps != kDefaultEps) items.push_back(fmt::format("default_eps {}", c.default_eps));
  if (d.out_dtype) items.push_back(fmt::format("out_dtype {}", name_of(*d.out_dtype)));
  if (d.can("packed") || d.can("paged_prefill"))
    items.push_back("spare_tokens " + pick(c.spare_tokens, {"zero", "untouched", "refused"}));
  if (d.lse() != nullptr)
    items.push_back(
        fmt::format("lse_base {}; empty_lse {}", pick(c.lse_base_2, {"e", "2"}), c.empty_lse));
  return items;
}

std::string details(const Declaration& d) {
  Names excludes;
  Names sizes;
  Names options;
  Names versions;
  Names outputs;
  for (const Output& output : d.op->outputs) {
    if (d.writes(output)) outputs.emplace_back(output.name);
  }
  Names quantize;
  for (const Quantize& q : d.quantize) quantize.push_back(quantize_phrase(q));
  Names in_place;
  for (const auto& [output, over] : d.in_place)
    in_place.push_back(fmt::format("{} over {}", output, over));
  for (const Names& names : d.excludes)
    excludes.push_back(fmt::format("{}", fmt::join(names, " with ")));
  for (const auto& [axis, rule] : d.sizes) sizes.push_back(size_rule_text(axis, rule));
  for (const auto& [name, values] : d.options)
    options.push_back(fmt::format("{} {}", name, fmt::join(values, " or ")));
  Names dtypes;
  for (const auto& [key, listed] : d.input_dtypes)
    dtypes.push_back(fmt::format("{} {}", key, fmt::join(names_of(listed), " or ")));
  for (const auto& [name, version] : d.versions)
    versions.push_back(fmt::format("{} {}", name, version));
  return list_field("takes", d.takes) + list_field("requires", d.required) +
         list_field("excludes", excludes, "; ") + list_field("dtypes", dtypes, "; ") +
         list_field("outputs", outputs) + list_field("quantize", quantize, "; ") +
         list_field("in place", in_place, "; ") + list_field("sizes", sizes, "; ") +
         list_field("options", options, "; ") + list_field("declares", declared_choices(d), "; ") +
         list_field("promises", d.promises) + list_field("versions", versions);
}

int list_targets(Catalog catalog, const Names& patterns) {
  std::string absences;
  catalog.on_absence([&](const Absence& absence) { absences += absence_text(absence) + "\n"; });
  Job job;
  std::vector<Target> targets;
  try {
    targets = catalog.resolve(patterns.empty() ? Names{"*"} : patterns, job);
  } catch (const TargetError& error) {
    if (!patterns.empty()) throw;
    absences = fmt::format("{}\n", error.what());
  }
  for (const Target& target : targets) {
    const Declaration& d = target.domain.declaration();
    print(fmt::format("{:<23} {}; {}; {}\n", target.label, name_of(d.op),
                      fmt::join(names_of(d.dtypes), ", "),
                      d.gradients.empty() ? "forward only" : "forward and backward"));
    if (!patterns.empty()) print(details(d));
  }
  print(absences);
  if (patterns.empty()) print("Name a target to see what it takes and declares.\n");
  return kExitClean;
}

}  // namespace

void add_targets_command(Command& program) {
  Command command =
      program.add_command("targets", "List the targets, and what each takes and declares",
                          "kernfuzz targets cpu.attention");
  const auto patterns = std::make_shared<Names>();
  const auto options = std::make_shared<TargetOptions>();
  command.texts("target", "TARGET", kTargetHelp, *patterns);
  add_target_options(command, *options);
  command.on_run([=] { return list_targets(catalog_for(*options), *patterns); });
}

}  // namespace kernfuzz
