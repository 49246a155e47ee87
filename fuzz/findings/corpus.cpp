#include "fuzz/findings/corpus.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cctype>
#include <cstring>

#include "core/base/error.hpp"
#include "core/base/kernel_name.hpp"
#include "core/cases/case_file.hpp"
#include "core/cases/fill.hpp"
#include "core/cases/schema.hpp"

namespace kernfuzz {
namespace {

namespace fs = std::filesystem;

std::string file_name(const Target& target, const Finding& finding) {
  const Symptom& symptom = finding.failure.symptom;
  const uint64_t hash =
      hash_text(fmt::format("{}\n{}{}\n{}\n{}{}{}", target.name, name_of(symptom.check),
                            symptom.kind, symptom.output, case_text(finding.repro()),
                            finding.growth, symptom.check == Check::race ? symptom.kernel : ""));
  return fmt::format("{}-{:010x}.json",
                     slug(fmt::format("{}{}{}", symptom.output, symptom.output.empty() ? "" : "-",
                                      name_of(symptom.check))),
                     split_mix(hash, 0) >> 24U);
}

}  // namespace

// A target chooses the names of its options and extra outputs, so they may hold anything.
std::string slug(std::string text) {
  text.resize(std::min<size_t>(text.size(), 48));
  std::ranges::replace_if(
      text, [](unsigned char c) { return c >= 0x80 || std::isalnum(c) == 0; }, '-');
  return text;
}

Descriptor lock_folder(const Path& folder) {
  std::error_code error;
  fs::create_directories(folder.empty() ? "." : folder, error);
  const int fd = open(folder.empty() ? "." : folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (fd < 0)
    reject(folder.string(), "cannot write: {}", error ? error.message() : std::strerror(errno));
  flock(fd, LOCK_EX);
  return {fd, "open"};
}

void remove_file(const Path& path) {
  std::error_code error;
  if (fs::remove(path, error); error) reject(path.string(), "cannot remove: {}", error.message());
}

std::string place_of(const FindingRecord& record) {
  if (!record.site) return "";
  const Site& site = *record.site;
  const std::string kernel = without_template_arguments(site.kernel);
  if (site.kind == "race" || site.file.empty()) return fmt::format("{} in {}", site.kind, kernel);
  return fmt::format("{} at {}", site.kind, Path(kernel_place(site)).filename().string());
}

FindingRecord record_of(const Target& target, const Finding& finding) {
  const Failure& failure = finding.failure;
  FindingRecord record{target.label, std::string(name_of(failure.symptom.check)),
                       failure.symptom.output, failure.detail};
  for (const Need& need : finding.analysis.needs) record.needs.push_back(need_id(need));
  for (const Symptom& symptom : finding.symptoms) {
    if (symptom != failure.symptom)
      record.also.emplace_back(name_of(symptom.check), symptom.output);
  }
  record.versions = versions_of(target);
  record.site = failure.site;
  record.versions["kernfuzz"] = KERNFUZZ_VERSION;
  record.original = finding.original;
  record.behaviour = finding.behaviour.value_or(
      Behaviour{.error = failure.error, .least_error = finding.least_error});
  record.flaky = finding.flaky;
  record.worse = finding.has_grown();
  return record;
}

Corpus::Corpus(Path folder) : folder_(std::move(folder)) { expect_writable_folder(folder_); }

void Corpus::save(const Target& target, Finding& finding) {
  const Path path = !finding.path.empty()
                        ? finding.path
                        : folder_ / name_of(finding.repro().op) / file_name(target, finding);
  FindingRecord record = record_of(target, finding);
  // A corpus is kept in git, where the tensors of a model's layer do not belong.
  constexpr size_t kMostOriginalElements = size_t{1} << 22U;
  if (record.original && main_input(*record.original).values.size() > kMostOriginalElements)
    record.original.reset();
  const auto own = written_.find(path);
  const bool outdated = own != written_.end() && (own->second.record.needs != record.needs ||
                                                  own->second.record.also != record.also ||
                                                  own->second.record.behaviour != record.behaviour);
  std::error_code error;
  if (outdated || !fs::exists(path, error)) {
    write_case_file(path, {finding.repro(), record});
    record.original.reset();
    written_[path] = {std::move(record), fs::last_write_time(path, error)};
  } else if (own == written_.end() && finding.path.empty()) {
    // The file may have a note by now, so it is left as it is. Another time tells the run that
    // wrote it, if that is still going, that this one counts on it. FAT's times are in steps of 2
    // s.
    fs::last_write_time(path, fs::last_write_time(path, error) - std::chrono::seconds(2), error);
  }
  finding.path = path;
}

void Corpus::save(const std::vector<TargetReport*>& reports) {
  const auto has_new = [](const TargetReport* report) {
    return std::ranges::any_of(report->findings, [](const Finding& f) { return !f.known; });
  };
  if (written_.empty() && std::ranges::none_of(reports, has_new)) return;
  const Descriptor lock = lock_folder(folder_);
  std::erase_if(written_, [](const auto& entry) {
    std::error_code error;
    return fs::last_write_time(entry.first, error) != entry.second.time;
  });
  std::set<Path> current;
  for (TargetReport* report : reports) {
    for (Finding& finding : report->findings) {
      if (finding.known) continue;
      save(*report->target, finding);
      current.insert(finding.path);
    }
  }
  std::erase_if(written_, [&](const auto& entry) {
    if (current.contains(entry.first)) return false;
    remove_file(entry.first);
    remove_file(Path(entry.first).replace_extension(".safetensors"));
    return true;
  });
}

}  // namespace kernfuzz
