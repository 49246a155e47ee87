#pragma once

#include <map>

#include "core/readers/contents.hpp"

struct zip;

namespace kernfuzz {

/// Every member function throws InputError.
class ZipArchive {
 public:
  /// `path` is where `file` was mapped from, or empty. Reading from there keeps the mapping out of
  /// memory, so that a member is held only once.
  ZipArchive(Held file, const Path& path);

  /// In the archive's order.
  const std::vector<std::string>& names() const { return names_; }
  bool has(const std::string& name) const { return indices_.contains(name); }
  /// Unpacks a member and checks its CRC, once however often it is asked for.
  Held read(const std::string& name);
  /// No more than the first `size` bytes of a member.
  Held read_start(const std::string& name, size_t size);

 private:
  Held file_;
  std::shared_ptr<zip> archive_;
  std::vector<std::string> names_;
  std::map<std::string, uint64_t> indices_;
  std::map<std::string, Held> unpacked_;
  uint64_t unpacked_bytes_ = 0;
};

}  // namespace kernfuzz
