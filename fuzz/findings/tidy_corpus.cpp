#include "fuzz/findings/tidy_corpus.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/base/error.hpp"
#include "fuzz/findings/corpus.hpp"
#include "fuzz/findings/known_list.hpp"

namespace kernfuzz {
namespace {

// Two errors farther apart than this are taken to be of two faults.
constexpr double kErrorSpread = 16;

/// Those that people wrote in come first, and then the smallest.
void sort_best_first(std::vector<SavedCase>& cases) {
  std::ranges::stable_sort(cases, {}, [](const SavedCase& saved) {
    size_t elements = 0;
    for (const auto& [name, tensor] : saved.file.content.tensors) elements += tensor.values.size();
    return std::pair(saved.file.content.note.empty(), elements);
  });
}

Path real_path(const Path& path) {
  std::error_code error;
  return weakly_canonical(path, error);
}

Signature signature_in(const SavedCase& saved) {
  const FindingRecord& record = *saved.file.finding;
  try {
    return {symptoms_in(record),
            {needs_in(record)},
            record.flaky,
            record.behaviour ? record.behaviour->least_error : 0};
  } catch (const InputError& error) {
    reject(saved.path.string(), "{}", error.what());
  }
}

/// Empty for a case that is no saved finding.
std::string record_key(const CaseFile& file) {
  if (!file.finding) return "";
  const FindingRecord& record = *file.finding;
  return fmt::format("{}", std::tie(record.target, record.check, record.output, record.also,
                                    record.needs, record.worse)) +
         place_of(record);
}

enum class Likeness : uint8_t {
  same_fault,    ///< Each is a case of the other.
  same_finding,  ///< Nothing is left to chance, since removing a file cannot be undone.
};

/// The cases that stay. Each is compared only with those that could be like it, so the time for a
/// corpus grows with its size, and not with the square of that.
class KeptCases {
 public:
  explicit KeptCases(Likeness likeness) : likeness_(likeness) {}

  bool makes_needless(const SavedCase& saved) {
    const auto copies = records_by_content_.find(case_text(saved.file.content));
    if (copies != records_by_content_.end() &&
        (!saved.file.finding || copies->second.contains(record_key(saved.file))))
      return true;
    if (!saved.file.finding || !saved.file.content.note.empty()) return false;
    const Fault fault = fault_in(saved);
    return is_comparable(saved, fault) && has_its_like(saved, fault);
  }

  void add(const SavedCase& saved) {
    records_by_content_[case_text(saved.file.content)].insert(record_key(saved.file));
    if (!saved.file.finding) return;
    const Fault fault = fault_in(saved);
    if (is_comparable(saved, fault) && !has_its_like(saved, fault))
      faults_[group_of(saved, fault)].push_back(fault);
  }

 private:
  struct Fault {
    Signature signature;
    double error;  ///< 0 if it is not known.
  };

  static Fault fault_in(const SavedCase& saved) {
    const std::optional<Behaviour>& behaviour = saved.file.finding->behaviour;
    if (!behaviour) return {signature_in(saved), 0};
    // The sample says more than one shrunk case does.
    for (const SymptomBehaviour& own : behaviour->symptoms) {
      if (own.output == saved.file.finding->output && own.median_error > 0)
        return {signature_in(saved), own.median_error};
    }
    return {signature_in(saved), behaviour->error};
  }

  const Domain& domain_of(const SavedCase& saved) {
    const Op* op = saved.file.content.op;
    if (!domains_.contains(op)) domains_.emplace(op, Domain(full_declaration(op)));
    return domains_.at(op);
  }

  /// Any number of faults need no more than a dtype, a pass or a few of something.
  bool is_comparable(const SavedCase& saved, const Fault& fault) {
    const Signature& signature = fault.signature;
    return likeness_ == Likeness::same_fault ||
           ((saved.file.finding->site || says_enough(domain_of(saved), signature)) &&
            !signature.flaky && !saved.file.content.expect_error);
  }

  std::string group_of(const SavedCase& saved, const Fault& fault) {
    const FindingRecord& record = *saved.file.finding;
    Names needs = firm_needs(domain_of(saved), fault.signature);
    if (likeness_ == Likeness::same_finding) {
      needs = record.needs;
      std::ranges::sort(needs);
      needs.push_back(record.check + " " + record.output);
    }
    // How a process ended is all that tells two crashes apart.
    const std::string ending = record.check == name_of(Check::crash) && !record.site
                                   ? record.detail.substr(0, record.detail.find_first_of(",\n"))
                                   : "";
    return fmt::format("{}", std::tuple(name_of(saved.file.content.op), record.target, needs,
                                        place_of(record), ending, record.worse));
  }

  bool has_its_like(const SavedCase& saved, const Fault& fault) {
    const Domain& domain = domain_of(saved);
    return std::ranges::any_of(faults_[group_of(saved, fault)], [&](const Fault& kept) {
      const auto [small, large] = std::minmax(kept.error, fault.error);
      const auto is_listed = [&](const Symptom& symptom) { return lists(kept.signature, symptom); };
      return (small == 0 || large <= kErrorSpread * small) &&
             as_case_of(domain, kept.signature, fault.signature) &&
             as_case_of(domain, fault.signature, kept.signature) &&
             (likeness_ == Likeness::same_fault ||
              std::ranges::all_of(fault.signature.symptoms, is_listed));
    });
  }

  Likeness likeness_;
  std::map<const Op*, Domain> domains_;
  std::map<std::string, std::set<std::string>> records_by_content_;
  std::map<std::string, std::vector<Fault>> faults_;
};

}  // namespace

std::vector<SavedCase> read_saved_cases(const Names& paths) {
  std::vector<SavedCase> cases;
  for (const Path& path : case_files_in(paths)) cases.push_back({path, read_case_file(path)});
  return cases;
}

CaseCopier::CaseCopier(Path folder) : folder_(std::move(folder)), lock_(lock_folder(folder_)) {}

Path CaseCopier::copy(const SavedCase& saved) {
  const Path stem = folder_ / name_of(saved.file.content.op) / saved.path.stem();
  const std::string key = record_key(saved.file) + case_text(saved.file.content);
  Namesakes& namesakes = namesakes_[stem];
  while (!namesakes.paths.contains(key)) {
    const int number = ++namesakes.count;
    const Path path = stem.string() + (number == 1 ? "" : fmt::format("-{}", number)) + ".json";
    std::error_code error;
    if (exists(path, error)) {
      const CaseFile there = read_case_file(path);
      namesakes.paths.emplace(record_key(there) + case_text(there.content), path);
    } else if (!exists(Path(path).replace_extension(".safetensors"), error)) {
      write_case_file(path, saved.file);
      namesakes.paths.emplace(key, path);
    }
  }
  return namesakes.paths.at(key);
}

std::vector<Path> merge_into(const Path& folder, std::vector<SavedCase> cases) {
  CaseCopier copier(folder);
  KeptCases kept(Likeness::same_fault);
  for (const SavedCase& old : read_saved_cases({folder})) kept.add(old);
  sort_best_first(cases);
  std::vector<Path> added;
  for (const SavedCase& saved : cases) {
    if (kept.makes_needless(saved)) continue;
    added.push_back(copier.copy(saved));
    kept.add(saved);
  }
  return added;
}

Redundant redundant_among(std::vector<SavedCase> cases, const std::vector<Path>& cited) {
  std::set<Path> needed;
  for (const Path& path : cited) needed.insert(real_path(path));
  // A link must not outlive its file.
  for (const SavedCase& saved : cases) {
    if (!saved.file.content.note.empty() || is_symlink(saved.path))
      needed.insert(real_path(saved.path));
  }
  sort_best_first(cases);
  std::ranges::stable_partition(
      cases, [&](const SavedCase& saved) { return needed.contains(real_path(saved.path)); });
  KeptCases kept(Likeness::same_finding);
  Redundant redundant;
  std::set<Path> seen;
  std::set<Path> tensors_kept;
  std::set<Path> tensors_freed;
  for (const SavedCase& saved : cases) {
    // A folder that is named twice must not make a file its own twin.
    const Path real = real_path(saved.path);
    const bool is_first = seen.insert(real).second;
    if (!is_first && !needed.contains(real)) continue;
    const bool stays = needed.contains(real) || !kept.makes_needless(saved);
    const std::vector<Path> tensors = files_named_in(saved.path);
    if (stays) {
      kept.add(saved);
      for (const Path& path : tensors) tensors_kept.insert(real_path(path));
      continue;
    }
    redundant.cases.push_back(saved.path);
    // Any other file that it reads is the user's own.
    const Path own = Path(saved.path).replace_extension(".safetensors");
    if (saved.file.finding && contains(tensors, own)) tensors_freed.insert(own);
  }
  for (const Path& path : cited) {
    for (const Path& file : files_named_in(path)) tensors_kept.insert(real_path(file));
  }
  // So may a case beside it that was not named.
  std::set<Path> folders;
  for (const Path& path : tensors_freed) folders.insert(real_path(path).parent_path());
  for (const Path& path : case_files_in({folders.begin(), folders.end()})) {
    if (!seen.insert(real_path(path)).second) continue;
    for (const Path& file : files_named_in(path)) tensors_kept.insert(real_path(file));
  }
  std::ranges::copy_if(tensors_freed, std::back_inserter(redundant.tensors),
                       [&](const Path& path) { return !tensors_kept.contains(real_path(path)); });
  return redundant;
}

void remove_partial_files(const Path& folder) {
  const auto long_ago = std::filesystem::file_time_type::clock::now() - std::chrono::hours(1);
  std::error_code error;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder, error)) {
    const Path name = entry.path().filename();
    if (name.string().starts_with('.') && name.extension() == ".partial" &&
        entry.last_write_time(error) < long_ago) {
      remove(entry.path(), error);
    }
  }
}

}  // namespace kernfuzz
