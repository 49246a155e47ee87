#include "properties/check/reruns.hpp"

#include <fmt/format.h>

#include "core/cases/schema.hpp"
#include "oracles/dropout.hpp"
#include "properties/check/variants.hpp"

namespace kernfuzz {
namespace {

using Reruns = std::vector<Rerun>;

void add_repeatable(const Domain& domain, const Case& c, Reruns& reruns) {
  if (!contains(domain.declaration().promises, "repeatable")) return;
  reruns.push_back({Demand::same_bits, "on a second run", c});
}

void add_buffer_independence(const Domain& /*domain*/, const Case& c, Reruns& reruns) {
  reruns.push_back({Demand::same_answer,
                    "when outputs, scratch and gaps start as large numbers",
                    c,
                    {.finite_poison = true}});
}

void add_no_influence(const Domain& domain, const Case& c, Reruns& reruns) {
  const bool with_nan = !domain.declaration().conventions.masked_nan_may_spread;
  const char* filler = with_nan ? "NaN" : "large values";
  if (std::optional<Case> spoiled = with_hidden_values_spoiled(c, with_nan)) {
    reruns.push_back({Demand::same_answer,
                      fmt::format("with {} in what no query or row may see", filler),
                      std::move(*spoiled)});
  }
  if (has_dropout(c)) return;  // an entry that runs alone has another mask
  for (const bool last : {false, true}) {
    std::optional<Entry> entry = pick_entry(c, last, with_nan);
    if (!entry) return;
    reruns.push_back(
        {Demand::entry_undisturbed,
         fmt::format("with {} in all but the {} batch entry, segment or row, in that one", filler,
                     last ? "last" : "first"),
         std::move(entry->crowded),
         {},
         std::move(entry->out),
         std::move(entry->alone)});
  }
}

void add_nan_propagates(const Domain& /*domain*/, const Case& c, Reruns& reruns) {
  std::optional<Infected> infected = with_live_nan(c);
  if (!infected) return;
  reruns.push_back(
      {Demand::nan_reaches, "with a NaN input", std::move(infected->c), {}, {infected->element}});
}

void add_batch_invariant(const Domain& domain, const Case& c, Reruns& reruns) {
  if (!contains(domain.declaration().promises, "batch_invariant") || has_dropout(c)) return;
  std::optional<Entry> entry = pick_entry(c, true, false);
  if (!entry || !domain.admits(entry->alone)) return;
  Case whole = c;
  drop_backward(whole);  // a kernel may take another path when it has nothing to save
  reruns.push_back({Demand::entry_same_bits,
                    "when the last batch entry, segment or row runs alone",
                    std::move(whole),
                    {},
                    std::move(entry->out),
                    std::move(entry->alone)});
}

void add_layout_independence(const Domain& domain, const Case& c, Reruns& reruns) {
  Case other = with_other_layout(c);
  if (other == c || !domain.admits(other)) return;
  reruns.push_back({Demand::same_answer, "with other strides", std::move(other)});
}

void add_history_independence(const Domain& domain, const Case& c, Reruns& reruns) {
  reruns.push_back({Demand::right_answer_next,
                    "in the next call, of the same shapes but other strides, options and values",
                    lookalike(domain, c)});
}

void add_out_of_bounds(const Domain& /*domain*/, const Case& c, Reruns& reruns) {
  reruns.push_back(
      {Demand::stays_in_bounds, "when each tensor ends at a guard page", c, {.guard_after = true}});
}

constexpr std::array<std::pair<Check, void (*)(const Domain&, const Case&, Reruns&)>, 8>
    kRerunProperties{{{Check::repeatable, add_repeatable},
                      {Check::buffer_independence, add_buffer_independence},
                      {Check::no_influence, add_no_influence},
                      {Check::nan_propagates, add_nan_propagates},
                      {Check::batch_invariant, add_batch_invariant},
                      {Check::layout_independence, add_layout_independence},
                      {Check::history_independence, add_history_independence},
                      {Check::out_of_bounds, add_out_of_bounds}}};

}  // namespace

Tensor entry_in(const Results& results, const Rerun& rerun) {
  Tensor part{results.outputs.at("out").dtype, out_shape(*rerun.alone)};
  for (const int64_t i : rerun.elements) part.values.push_back(results.outputs.at("out").values[i]);
  return part;
}

const Checks& rerun_properties() {
  static const Checks names = [] {
    Checks all;
    for (const auto& [name, add] : kRerunProperties) all.emplace_back(name);
    all.push_back(Check::unbiased);
    return all;
  }();
  return names;
}

std::vector<Rerun> reruns_of(const Domain& domain, const Case& c, Check property) {
  Reruns reruns;
  for (const auto& [name, add] : kRerunProperties) {
    if (name == property) add(domain, c, reruns);
  }
  return reruns;
}

}  // namespace kernfuzz
