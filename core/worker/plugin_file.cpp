#include "core/worker/plugin_file.hpp"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <string>
#include <vector>

namespace kernfuzz {
namespace {

// Of a table of names; a damaged file may claim any size.
constexpr size_t kMaxTableBytes = size_t{1} << 28U;

/// What the file lacks reads as zeros.
template <typename Item>
std::vector<Item> items_at(std::ifstream& file, uint64_t position, size_t count) {
  std::vector<Item> items(std::min(count, kMaxTableBytes));
  file.seekg(static_cast<std::streamoff>(position));
  file.read(reinterpret_cast<char*>(items.data()),
            static_cast<std::streamsize>(items.size() * sizeof(Item)));
  return items;
}

}  // namespace

PluginFile inspect_plugin(const char* path) {
  std::ifstream file(path, std::ios::binary);
  const Elf64_Ehdr header = items_at<Elf64_Ehdr>(file, 0, 1).front();
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
      header.e_shstrndx >= header.e_shnum) {
    return {};
  }
  const auto sections = items_at<Elf64_Shdr>(file, header.e_shoff, header.e_shnum);
  const auto content = [&](const Elf64_Shdr& section) {
    const auto bytes = items_at<char>(file, section.sh_offset, section.sh_size);
    return std::string(bytes.begin(), bytes.end());
  };
  const std::string names = content(sections[header.e_shstrndx]);
  PluginFile result;
  for (const Elf64_Shdr& section : sections) {
    const std::string_view name = section.sh_name < names.size() ? &names[section.sh_name] : "";
    if (name == ".nv_fatbin") result.holds_cuda = true;
    if (name != ".dynstr") continue;
    const std::string strings = content(section);
    result.shared_runtime = strings.find("libcudart.so") != std::string::npos;
    result.links_driver = strings.find("libcuda.so") != std::string::npos;
  }
  return result;
}

}  // namespace kernfuzz
