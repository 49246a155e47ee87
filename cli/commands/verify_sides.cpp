#include "cli/commands/verify_sides.hpp"
#include "cli/export/plan.hpp"
#include "core/base/error.hpp"
#include "core/base/words.hpp"
#include "fuzz/verify/changed_lines.hpp"

namespace kernfuzz {
namespace {

/// If the pattern is a file with several targets, it is the first, and `names` gets them all.
Target first_target(const TargetOptions& options, const std::string& pattern, Job& job,
                    Outcome& outcome, Names& names) {
  Catalog catalog = catalog_for(options);
  catalog.record_absences(outcome);
  std::vector<Target> targets = catalog.resolve({pattern}, job);
  if (targets.size() > 1 && file_of(targets.front()).empty())
    reject(pattern, "it names {}; name one, or a file", counted(std::ssize(targets), "target"));
  names.clear();
  for (const Target& target : targets) names.push_back(target.name);
  return std::move(targets.front());
}

NamedTarget side_at(const VerifyArguments& a, const std::string& revision, TargetOptions options,
                    Job& job, Outcome& outcome, Names& names) {
  const BuildOptions build = build_options_of(options);
  options.flag_lists.clear();
  return target_at(a.file, revision, a.kept, build, job,
                   [&](const std::string& pattern, const BuildOptions& moved, Job& lister) {
                     options.build = moved;
                     return first_target(options, pattern, lister, outcome, names);
                   });
}

NamedTarget resolve_side(const VerifyArguments& a, bool is_before, Job& job, Outcome& outcome,
                         Names& names) {
  const SideArguments& side = is_before ? a.before : a.after;
  TargetOptions options = a.target_options;
  if (!side.python.empty()) options.python.interpreter = side.python;
  if (!side.device.empty()) options.python.device = side.device;
  if (!side.device.empty() && side.device != "emulated") options.python.arch.clear();
  const bool two_settings =
      !(a.before.python + a.after.python + a.before.device + a.after.device).empty();
  const bool has_revisions = !two_settings || !a.before.name.empty() || !a.after.name.empty();
  const std::string name = is_before && side.name.empty() ? "HEAD" : side.name;
  NamedTarget named = [&] {
    if (!a.file.empty() && has_revisions) return side_at(a, name, options, job, outcome, names);
    return target_as_it_is(
        first_target(options, a.file.empty() ? name : a.file, job, outcome, names));
  }();
  if (side.python.empty()) return named;
  if (!named.target.python) {
    reject(is_before ? "--before-python" : "--after-python", "{} is not a Python target",
           named.target.label);
  }
  named.name += " under " + side.python;
  return named;
}

/// Beside a GPU, the emulator is that GPU if it can be, so that both run the same code with the
/// same sums. Returns whether the side `own` must be resolved again for that.
bool take_arch_of_gpu(VerifyArguments& a, const Target& own, const Target& other) {
  std::string& arch = a.target_options.python.arch;
  if (!arch.empty() || !own.emulated() || other.device.kind != DeviceKind::gpu ||
      own.device.arch == other.device.arch ||
      !contains(emulated_architectures(), other.device.arch))
    return false;
  arch = other.device.arch;
  return true;
}

/// The names that both sides have. A target that only one has cannot be compared.
Names paired_names(const Sides& all, Outcome& outcome) {
  Names paired;
  for (const std::string& name : all.after_names) {
    if (contains(all.before_names, name)) {
      paired.push_back(name);
    } else {
      outcome.untested.push_back(fmt::format(
          "the target {} is new, so there is nothing to compare it with; fuzz it", name));
    }
  }
  for (const std::string& name : all.before_names) {
    if (!contains(all.after_names, name))
      outcome.notes.push_back(fmt::format("the patch removes the target {}", name));
  }
  if (paired.empty())
    reject(all.after.target.label,
           "no target has the same name on both sides; name each as FILE:name");
  return paired;
}

}  // namespace

Sides::Sides(VerifyArguments& a, Outcome& outcome)
    : before_jobs(a.jobs),
      after_jobs(a.jobs),
      before(resolve_side(a, true, before_jobs.front(), outcome, before_names)),
      after(resolve_side(a, false, after_jobs.front(), outcome, after_names)) {
  if (take_arch_of_gpu(a, before.target, after.target))
    before = resolve_side(a, true, before_jobs.front(), outcome, before_names);
  if (take_arch_of_gpu(a, after.target, before.target))
    after = resolve_side(a, false, after_jobs.front(), outcome, after_names);
}

std::vector<Target> traced_builds(VerifyArguments a, const Target& before, const Target& after,
                                  Job& job) {
  const auto is_source = [](const Target& target) { return is_source_file(file_of(target)); };
  // A call on the emulator costs too much to trace both.
  if (after.emulated() && is_source(after)) return {after};
  if (!is_source(after) || after.device.kind != DeviceKind::cpu) return {};
  a.target_options.build.coverage = true;
  std::vector<Target> builds;
  for (const Target* plain : {&after, &before}) {
    Outcome told_already;
    Names names;
    if (is_source(*plain) && plain->device.kind == DeviceKind::cpu)
      builds.push_back(resolve_side(a, plain == &before, job, told_already, names).target);
  }
  return builds;
}

std::vector<VerifyArguments> for_each_target(const VerifyArguments& a, const Sides& all,
                                             Outcome& outcome) {
  if (!a.fixes.empty() || !a.shapes.empty())
    reject(a.fixes.empty() ? "--shape" : "--fixes", "it is for one target; name that as FILE:name");
  const Names names = paired_names(all, outcome);
  std::vector<VerifyArguments> each;
  for (const std::string& name : names) {
    VerifyArguments& own = each.emplace_back(a);
    (a.file.empty() ? own.after.name : own.file) = file_of(all.after.target) + ":" + name;
    if (a.file.empty()) own.before.name = file_of(all.before.target) + ":" + name;
    if (a.time) own.time = *a.time / names.size();
  }
  return each;
}

bool may_choose_architectures(const VerifyArguments& a, const Sides& sides) {
  const PythonOptions& named = a.target_options.python;
  return (named.arch + a.before.device + a.after.device).empty() &&
         (named.device.empty() || named.device == "emulated") &&
         (depends_on_architecture(sides.after) || depends_on_architecture(sides.before));
}

}  // namespace kernfuzz
