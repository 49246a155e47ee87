#include "cli/commands/aim_options.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "cli/report/text.hpp"
#include "core/base/error.hpp"
#include "core/cases/schema.hpp"

namespace kernfuzz {
namespace {

/// The harness's peak for each element of a case's inputs, with the properties' copies.
constexpr double kBytesPerElement = 64;

Names parts_between(const std::string& text, char separator) {
  Names parts(1);
  for (const char letter : text) {
    if (letter == separator) {
      parts.emplace_back();
    } else if (letter != ' ') {
      parts.back() += letter;
    }
  }
  return parts;
}

Names listed_words(const Names& lists) {
  Names words;
  for (const std::string& list : lists)
    std::ranges::move(parts_between(list, ','), std::back_inserter(words));
  return words;
}

/// `names_of` gives an op's names.
template <typename NamesOf>
void check_name(const char* option, const std::string& name, const char* kind, NamesOf names_of) {
  Names all;
  for (const Op& op : all_ops()) {
    for (const std::string_view own : names_of(&op)) {
      if (!contains(all, own)) all.emplace_back(own);
    }
  }
  if (!contains(all, name))
    reject(option, "\"{}\" is not {}; they are {}", name, kind, fmt::join(all, ", "));
}

void check_axis(const char* option, const std::string& name) {
  check_name(option, name, "an axis", axis_names);
}

Names parse_conditions(const char* option, const Names& lists) {
  const Names names = listed_words(lists);
  for (const std::string& name : names) {
    check_name(option, name, "a condition", [](const Op* op) {
      Names own;
      for (const Condition& condition : conditions_of(op)) own.push_back(condition.name);
      return own;
    });
  }
  return names;
}

int64_t parse_size(const char* option, const std::string& word) {
  int64_t size = 0;
  const char* end = word.data() + word.size();
  if (std::from_chars(word.data(), end, size).ptr != end || size < 1 || size > kMaxElements)
    reject(option, "\"{}\" is not a size from 1 to {}", word, kMaxElements);
  return size;
}

void parse_size_rule(const std::string& text, Aim& aim) {
  const Names sides = parts_between(text, '=');
  if (sides.size() != 2)
    reject("--size", "\"{}\" is not AXIS=LEAST-MOST or AXIS=N,N, such as keys=1-512", text);
  check_axis("--size", sides[0]);
  SizeRule rule;
  if (const Names ends = parts_between(sides[1], '-'); ends.size() == 2) {
    rule = {parse_size("--size", ends[0]), parse_size("--size", ends[1])};
    if (rule.min > rule.max) reject("--size", "the range {} is empty", sides[1]);
  } else {
    for (const std::string& word : parts_between(sides[1], ','))
      rule.values.push_back(parse_size("--size", word));
    std::ranges::sort(rule.values);
  }
  if (!aim.sizes.try_emplace(sides[0], rule).second)
    reject("--size", "{} is given twice", sides[0]);
}

AxisSizes parse_shape(const std::string& text) {
  AxisSizes shape;
  for (const std::string& part : parts_between(text, ',')) {
    const Names sides = parts_between(part, '=');
    if (sides.size() != 2)
      reject("--shape", "\"{}\" is not AXIS=N,AXIS=N, such as rows=4096,width=5120", text);
    check_name("--shape", sides[0], "an axis", [](const Op* op) {
      Words names = axis_names(op);
      for (const AxisInfo& axis : op->axes) {
        if (!axis.factor_of.empty()) names.push_back(axis.factor_of);
      }
      return names;
    });
    if (!shape.try_emplace(sides[0], parse_size("--shape", sides[1])).second)
      reject("--shape", "{} is given twice in \"{}\"", sides[0], text);
  }
  return shape;
}

double memory_bytes() {
  return static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
}

void check_memory(const std::vector<Domain>& domains, int jobs) {
  const double memory = memory_bytes();
  for (const Domain& domain : domains) {
    const double bytes = kBytesPerElement * least_elements(domain.declaration());
    if (bytes * jobs <= memory) continue;
    reject(bytes <= memory ? "--jobs" : "--shape",
           "a case of these sizes takes about {:.1f} GiB, and this machine has {:.1f} for {}",
           bytes / 0x1p30, memory / 0x1p30, counted(jobs, "job"));
  }
}

}  // namespace

double most_elements(int jobs) {
  return std::min<double>(kMaxElements, memory_bytes() / kBytesPerElement / jobs);
}

void add_shapes_option(Command& command, std::string& file) {
  command.text("--shapes", "FILE", "The shapes, dtypes and options that capture --shapes recorded",
               file);
}

void add_aim_options(Command& command, AimOptions& options) {
  command.texts("--dtype", "LIST", "Only these dtypes, such as bf16,fp16", options.dtypes);
  command.texts("--size", "AXIS=SIZES",
                "Only these sizes: keys=1-512 or head_dim=64,128; may be repeated", options.sizes);
  command.texts("--shape", "AXIS=N,...",
                "A model's shape: heads=32,kv_heads=8,queries=4096,head_dim=128; may be repeated",
                options.shapes);
  add_shapes_option(command, options.shapes_file);
  command.texts("--with", "LIST", "Only cases with all these conditions, such as backward,causal",
                options.with);
  command.texts("--without", "LIST", "Only cases with none of these", options.without);
}

Aim parse_aim(const AimOptions& options) {
  Aim aim{.with = parse_conditions("--with", options.with),
          .without = parse_conditions("--without", options.without)};
  if (!options.shapes_file.empty() && !(options.sizes.empty() && options.shapes.empty()))
    reject("--shapes", "it does not go with --size or --shape");
  for (const std::string& name : aim.with) {
    if (contains(aim.without, name)) reject("--with", "{} is in --without too", name);
  }
  for (const std::string& word : listed_words(options.dtypes)) {
    const auto* dtype =
        std::ranges::find(kFloatTypes, word, [](DType type) { return name_of(type); });
    if (dtype == kFloatTypes.end()) reject("--dtype", "\"{}\" is not fp32, fp16 or bf16", word);
    aim.dtypes.push_back(*dtype);
  }
  for (const std::string& text : options.sizes) parse_size_rule(text, aim);
  for (const std::string& text : options.shapes) aim.shapes.push_back(parse_shape(text));
  return aim;
}

std::vector<std::vector<Domain>> aim_targets(std::vector<Target>& targets, const Aim& aim,
                                             int jobs) {
  if (aim.empty()) return std::vector<std::vector<Domain>>(targets.size());
  for (const auto& size : aim.sizes) {
    const auto has_axis = [&](const Target& target) {
      return contains(axis_names(target.domain.declaration().op), size.first);
    };
    if (std::ranges::none_of(targets, has_axis)) {
      reject("--size", "{} has no axis {}, but {}", targets.front().label, size.first,
             fmt::join(axis_names(targets.front().domain.declaration().op), ", "));
    }
  }
  std::vector<std::vector<Domain>> all;
  std::vector<Target> kept;
  Names obstacles;
  for (Target& target : targets) {
    try {
      std::vector<Domain> domains = aimed_domains(target.domain, aim);
      all.push_back(std::move(domains));
      kept.push_back(std::move(target));
    } catch (const InputError& error) {
      obstacles.push_back(fmt::format("{}: {}", target.label, error.what()));
    }
  }
  if (kept.empty()) throw InputError(fmt::format("{}", fmt::join(obstacles, "\n")));
  for (const std::vector<Domain>& domains : all) check_memory(domains, jobs);
  for (const std::string& obstacle : obstacles) complain("leaving out " + obstacle);
  targets = std::move(kept);
  return all;
}

}  // namespace kernfuzz
