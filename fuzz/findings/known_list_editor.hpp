#pragma once

#include <map>
#include <memory>
#include <set>

#include "core/runner/channel.hpp"
#include "fuzz/findings/known_list.hpp"

namespace kernfuzz {

/// Changes a known list. While it lives, no other can change that list, so none loses an entry.
class KnownListEditor {
 public:
  /// The list need not exist yet. Throws InputError.
  explicit KnownListEditor(Path path);
  KnownListEditor(const KnownListEditor&) = delete;
  KnownListEditor& operator=(const KnownListEditor&) = delete;
  ~KnownListEditor();

  /// As they were read.
  const KnownList& entries() const { return entries_; }

  enum class Result : uint8_t { added, updated, listed };
  /// A known fault that has grown updates its entry. Any other that is there already is `listed`.
  Result accept(const Path& case_path, const FindingRecord& record, const std::string& reason);
  /// Replaces what an entry says of its other symptoms and of its behaviour.
  void record(size_t entry, const Symptoms& also, const Behaviour& behaviour);
  /// Throws InputError, and then leaves the list as it was.
  void write() const;

 private:
  struct Listed {
    std::string target;
    size_t entry;
  };

  std::optional<size_t> find(const std::string& key, const std::string& label) const;
  void index(const std::string& key, const Listed& listed, bool target_is_label);

  Path path_;
  Descriptor lock_;
  KnownList entries_;
  std::unique_ptr<Json> document_;
  /// By a key for the fault or the case, and the name in the target's label. An entry whose target
  /// is not a label has an empty name.
  std::map<std::pair<std::string, std::string>, std::vector<Listed>> index_;
};

}  // namespace kernfuzz
