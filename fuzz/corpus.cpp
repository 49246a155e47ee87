#include "fuzz/corpus.hpp"

#include <algorithm>
#include <cctype>

#include "cases/case_file.hpp"
#include "cases/error.hpp"
#include "cases/fill.hpp"

namespace kernfuzz {
namespace {

namespace fs = std::filesystem;

// A target chooses the names of its options and extra outputs, so they may hold anything.
std::string slug(std::string text) {
  text.resize(std::min<size_t>(text.size(), 48));
  std::ranges::replace_if(
      text, [](unsigned char c) { return c >= 0x80 || std::isalnum(c) == 0; }, '-');
  return text;
}

std::string file_name(const Target& target, const Finding& finding) {
  const Symptom& symptom = finding.failure.symptom;
  const uint64_t hash = hash_text(fmt::format("{}\n{}\n{}\n{}", target.name, symptom.check,
                                              symptom.output, case_text(finding.repro())));
  return fmt::format(
      "{}-{:010x}.json",
      slug(symptom.output.empty() ? symptom.check : symptom.output + "-" + symptom.check),
      split_mix(hash, 0) >> 24U);
}

}  // namespace

FindingRecord record_of(const Target& target, const Finding& finding) {
  const Failure& failure = finding.failure;
  FindingRecord record{target.label, failure.symptom.check, failure.symptom.output, failure.detail};
  for (const Need& need : finding.analysis.needs) record.needs.push_back(need_id(need));
  record.versions = target.domain.declaration().versions;
  record.versions["kernfuzz"] = KERNFUZZ_VERSION;
  record.original = finding.original;
  return record;
}

Corpus::Corpus(Path folder) : folder_(std::move(folder)) { expect_writable_folder(folder_); }

void Corpus::save(const Target& target, Finding& finding) {
  const Path path = !finding.path.empty()
                        ? finding.path
                        : folder_ / name_of(finding.repro().op) / file_name(target, finding);
  const FindingRecord record = record_of(target, finding);
  const auto own = written_.find(path);
  // A file from an earlier run may have a note by now, so it is left as it is.
  if (std::error_code error;
      !fs::exists(path, error) || (own != written_.end() && own->second != record.needs)) {
    write_case_file(path, {finding.repro(), record});
    written_[path] = record.needs;
  }
  finding.path = path;
}

void Corpus::save(const std::vector<TargetReport*>& reports) {
  std::set<Path> current;
  for (TargetReport* report : reports) {
    for (Finding& finding : report->findings) {
      save(*report->target, finding);
      current.insert(finding.path);
    }
  }
  std::erase_if(written_, [&](const auto& entry) {
    if (current.contains(entry.first)) return false;
    std::error_code ignored;
    fs::remove(entry.first, ignored);
    fs::remove(Path(entry.first).replace_extension(".safetensors"), ignored);
    return true;
  });
}

std::vector<Path> case_files_in(const Names& paths) {
  std::vector<Path> files;
  for (const std::string& path : paths) {
    std::error_code error;
    if (!fs::is_directory(path, error)) {
      files.emplace_back(path);
      continue;
    }
    std::set<Path> found;
    for (fs::recursive_directory_iterator entry(path, error); !error && entry != end(entry);
         entry.increment(error)) {
      std::string extension = entry->path().extension();
      for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
      // Editors and file managers leave hidden files and folders about.
      if (entry->path().filename().string().starts_with('.')) {
        entry.disable_recursion_pending();
      } else if (extension == ".json" && !entry->is_directory()) {
        found.insert(entry->path());
      }
    }
    if (error) reject(path, "cannot list it: {}", error.message());
    files.insert(files.end(), found.begin(), found.end());
  }
  return files;
}

}  // namespace kernfuzz
