#include "core/runner/compile_record.hpp"

#include "core/runner/run_program.hpp"

namespace kernfuzz {

// A path is any bytes but zero, which JSON cannot hold. So an entry is a letter for its list, the
// text, and a zero.
std::string encode_record(const BuildRecord& record) {
  std::string bytes;
  const auto add = [&](char list, const Names& entries) {
    for (const std::string& entry : entries) bytes += list + entry + '\0';
  };
  add('i', record.inputs);
  for (const DeviceSource& source : record.device_sources) {
    add('s', {""});
    add('c', source.command);
    add('f', source.include_folders);
    add('p', source.preprocessed);
  }
  return bytes;
}

BuildRecord read_record(const Path& plugin) {
  BuildRecord record;
  if (std::error_code error; plugin.empty() || !exists(record_file(plugin), error)) return record;
  for (const std::string& entry : split_at(read_bytes(record_file(plugin)), {"\0", 1})) {
    if (entry[0] == 'i') record.inputs.push_back(entry.substr(1));
    if (entry[0] == 's') record.device_sources.emplace_back();
    if (record.device_sources.empty()) continue;
    DeviceSource& source = record.device_sources.back();
    if (entry[0] == 'c') source.command.push_back(entry.substr(1));
    if (entry[0] == 'f') source.include_folders.push_back(entry.substr(1));
    if (entry[0] == 'p') source.preprocessed.push_back(entry.substr(1));
  }
  return record;
}

}  // namespace kernfuzz
