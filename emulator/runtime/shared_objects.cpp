#include "emulator/runtime/shared_objects.hpp"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>

namespace kernfuzz::emulator {

std::string shared_object_at(const void* address) {
  Dl_info info{};
  if (dladdr(address, &info) == 0 || info.dli_fname == nullptr) return {};
  const std::string path = info.dli_fname;
  return path.substr(path.rfind('/') + 1);
}

std::span<const std::byte> range_of_shared_object(const char* path) {
  void* handle = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return {};
  const link_map* object = nullptr;
  dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&object));
  struct Search {
    uintptr_t base;
    size_t bytes;
  } search{object->l_addr, 0};
  dlclose(handle);
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* data) {
        auto& [base, bytes] = *static_cast<Search*>(data);
        if (info->dlpi_addr != base) return 0;
        for (const ElfW(Phdr) & segment : std::span(info->dlpi_phdr, info->dlpi_phnum))
          bytes = std::max<size_t>(bytes, segment.p_vaddr + segment.p_memsz);
        return 1;
      },
      &search);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return {reinterpret_cast<const std::byte*>(search.base), search.bytes};
}

}  // namespace kernfuzz::emulator
