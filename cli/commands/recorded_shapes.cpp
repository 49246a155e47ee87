#include "cli/commands/recorded_shapes.hpp"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "cli/commands/aim_options.hpp"
#include "core/base/json_reader.hpp"
#include "core/base/lists.hpp"
#include "core/base/words.hpp"
#include "core/cases/schema.hpp"
#include "properties/generate/generators.hpp"

namespace kernfuzz {
namespace {

RecordedShape read_recorded_shape(const Node& node) {
  node.allow_keys({"op", "dtype", "sizes", "with"});
  Words ops;
  for (const Op& op : all_ops()) ops.push_back(op.name);
  Words dtypes;
  for (const DType dtype : kFloatTypes) dtypes.push_back(name_of(dtype));
  RecordedShape shape{&all_ops()[node.at("op").choice(ops)],
                      kFloatTypes[node.at("dtype").choice(dtypes)]};
  node.at("sizes").allow_keys(axis_names(shape.op));
  for (const auto& [axis, size] : node.at("sizes").members()) {
    if (size.integer() < 1) reject(size.place(), "a size must be at least 1");
    shape.sizes[axis] = size.integer();
  }
  const Conditions conditions = conditions_of(shape.op);
  Words names;
  for (const Condition& condition : conditions) names.push_back(condition.name);
  if (const std::optional<Node> with = node.find("with")) {
    for (size_t i = 0; i < with->size(); ++i)
      shape.with.emplace_back(names[with->item(i).choice(names)]);
  }
  return shape;
}

std::string recorded_text(const RecordedShape& shape) {
  Names sizes;
  for (const auto& [axis, size] : shape.sizes) sizes.push_back(fmt::format("{}={}", axis, size));
  return fmt::format("{} {}{}{}", name_of(shape.dtype), fmt::join(sizes, ","),
                     shape.with.empty() ? "" : " with ", fmt::join(shape.with, ","));
}

/// Halves the axes whose entries do not influence each other, until a case is small enough.
AxisSizes small_enough(Declaration d, AxisSizes sizes, int jobs) {
  const auto fits = [&] {
    d.sizes.clear();
    for (const auto& [axis, size] : sizes) d.sizes[axis] = {.values = {size}};
    return least_elements(d) <= most_elements(jobs);
  };
  for (const AxisInfo& axis : d.op->axes) {
    const auto found = sizes.find(axis.name);
    while (axis.is_independent && found != sizes.end() && found->second > 1 && !fits())
      found->second /= 2;
  }
  return sizes;
}

/// Throws InputError if the target takes no such case.
Domain recorded_domain(const Domain& domain, const RecordedShape& shape, Aim aim) {
  aim.dtypes = {shape.dtype};
  for (const std::string& name : shape.with) {
    if (!contains(aim.without, name)) add_once(aim.with, name);
  }
  // Only drawing a case tells whether its conditions go together, and a small one will do.
  case_of(aimed_domains(domain, aim).front(), Inputs::ordinary, 0, {0});
  aim.shapes = {shape.sizes};
  return aimed_domains(domain, aim).front();
}

}  // namespace

std::vector<RecordedShape> read_recorded_shapes(const Path& path) {
  try {
    const Json document = parse_json(read_text(path));
    const Node root(document, "");
    root.allow_keys({"format", "shapes"});
    if (root.at("format").integer() != 1) reject("format", "this kernfuzz reads only format 1");
    std::vector<RecordedShape> shapes;
    for (size_t i = 0; i < root.at("shapes").size(); ++i)
      shapes.push_back(read_recorded_shape(root.at("shapes").item(i)));
    return shapes;
  } catch (const InputError& error) {
    reject(path.string(), "{}", error.what());
  }
}

std::vector<Domain> recorded_domains(const Target& target, std::span<const RecordedShape> shapes,
                                     const Aim& narrowing, int jobs, Outcome& outcome) {
  const Declaration& declaration = target.domain.declaration();
  std::vector<Domain> domains;
  Names not_taken;
  int64_t cut = 0;
  for (const RecordedShape& shape : shapes) {
    if (shape.op != declaration.op) continue;
    if (!narrowing.dtypes.empty() && !contains(narrowing.dtypes, shape.dtype)) continue;
    RecordedShape small = shape;
    small.sizes = small_enough(declaration, shape.sizes, jobs);
    try {
      domains.push_back(recorded_domain(target.domain, small, narrowing));
      cut += small.sizes != shape.sizes ? 1 : 0;
    } catch (const InputError& error) {
      // The cause starts with a flag that the user did not type.
      std::string_view cause = error.what();
      if (cause.starts_with("--")) cause.remove_prefix(cause.find(": ") + 2);
      if (!contains(declaration.dtypes, shape.dtype)) cause = "it does not take that dtype";
      not_taken.push_back(fmt::format("{} ({})", recorded_text(shape), cause));
    }
  }
  if (!not_taken.empty()) {
    outcome.untested.push_back(fmt::format("{} does not take {}: {}", target.label,
                                           counted(std::ssize(not_taken), "recorded shape"),
                                           listed(not_taken, 3)));
  } else if (domains.empty()) {
    outcome.untested.push_back(fmt::format("no recorded shape is for {}, which computes {}",
                                           target.label, name_of(declaration.op)));
  }
  if (cut > 0) {
    outcome.notes.push_back(fmt::format("{} ran on {} with a smaller batch, to fit in memory",
                                        counted(cut, "recorded shape"), target.label));
  }
  return domains;
}

void add_unreached_shapes(const Target& target, int64_t shapes, int64_t cases, bool out_of_time,
                          Outcome& outcome) {
  if (cases >= shapes) return;
  (out_of_time ? outcome.untested : outcome.notes)
      .push_back(fmt::format("only {} of {} ran on {}: {}", grouped(cases),
                             counted(shapes, "recorded shape"), target.label,
                             out_of_time ? "the time ran out" : "--cases ended the run"));
}

}  // namespace kernfuzz
