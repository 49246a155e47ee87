#include "emulator/runtime/image.hpp"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <utility>

#include "emulator/runtime/runtime.hpp"
#include "emulator/text.hpp"

#ifdef KERNFUZZ_HAVE_LZ4
#include <lz4.h>
#endif
#ifdef KERNFUZZ_HAVE_ZSTD
#include <zstd.h>
#endif

namespace kernfuzz::emulator {
namespace {

struct FatbinWrapper {
  uint32_t magic;
  uint32_t version;  ///< 2 for code that nvlink has linked.
  const char* fatbin;
};

struct FatbinHeader {
  uint32_t magic;
  uint16_t version;
  uint16_t header_bytes;
  uint64_t entry_bytes;  ///< Of all entries together.
};

struct FatbinEntry {
  uint16_t kind;
  uint16_t version;
  uint32_t header_bytes;
  uint64_t payload_bytes;
  uint32_t compressed_bytes;
  std::array<uint32_t, 2> unused;
  uint32_t arch;
  uint64_t name;
  uint64_t flags;
  uint64_t reserved;
  uint64_t plain_bytes;
};

constexpr uint32_t kWrapperMagic = 0x466243b1;
constexpr uint32_t kFatbinMagic = 0xba55ed50;
constexpr uint16_t kPtxKind = 1;
constexpr uint16_t kCubinKind = 2;
constexpr uint64_t kLz4Flag = 0x2000;
constexpr uint64_t kZstdFlag = 0x8000;
constexpr uint64_t kOneArchFlags = 0x300000;  // sm_90a or sm_100f, which later GPUs do not run

Unsupported no_ptx() {
  const std::string_view suffix = device_model().target.substr(std::strlen("sm_"));
  return Unsupported{text("it holds machine code but no PTX; give nvcc -arch=sm_", suffix,
                          ", or add -gencode arch=compute_", suffix, ",code=compute_", suffix)};
}

template <typename T>
T read_struct(const void* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

void require_sound(bool sound) {
  if (!sound) throw Unsupported("its device code is in a form that cannot be read");
}

[[maybe_unused]] Unsupported no_library(const std::string& format, const std::string& package) {
  return Unsupported{"its PTX is compressed with " + format +
                     ", and kernfuzz was built without it (Debian: " + package +
                     "); give nvcc --no-compress"};
}

void expand_zstd([[maybe_unused]] std::span<const char> from, [[maybe_unused]] std::string& to) {
#ifdef KERNFUZZ_HAVE_ZSTD
  require_sound(ZSTD_decompress(to.data(), to.size(), from.data(), from.size()) == to.size());
#else
  throw no_library("zstd", "libzstd-dev");
#endif
}

void expand_lz4([[maybe_unused]] std::span<const char> from, [[maybe_unused]] std::string& to) {
#ifdef KERNFUZZ_HAVE_LZ4
  require_sound(LZ4_decompress_safe(from.data(), to.data(), static_cast<int>(from.size()),
                                    static_cast<int>(to.size())) == std::ssize(to));
#else
  throw no_library("LZ4", "liblz4-dev");
#endif
}

std::string payload_of(const char* start) {
  const auto entry = read_struct<FatbinEntry>(start);
  const char* payload = start + entry.header_bytes;
  std::string text;
  if ((entry.flags & (kZstdFlag | kLz4Flag)) == 0) {
    text.assign(payload, entry.payload_bytes);
  } else {
    require_sound(entry.compressed_bytes <= entry.payload_bytes && entry.plain_bytes <= INT32_MAX);
    text.resize(entry.plain_bytes);
    const auto expand = (entry.flags & kZstdFlag) != 0 ? expand_zstd : expand_lz4;
    expand({payload, entry.compressed_bytes}, text);
  }
  return text;
}

/// Lower is better: code for this GPU alone, the newest that it can run, the oldest that is too new
/// for it, and last what is for another GPU alone.
std::pair<int, int> rank_of(const char* start) {
  const auto entry = read_struct<FatbinEntry>(start);
  const int newer_by = static_cast<int>(entry.arch) - device_model().capability;
  if ((entry.flags & kOneArchFlags) != 0) return {newer_by == 0 ? 0 : 3, std::abs(newer_by)};
  return {newer_by <= 0 ? 1 : 2, std::abs(newer_by)};
}

/// The entries of one kind, the best first. `image` is a fatbin, or nvcc's wrapper of one.
std::vector<const char*> entries_of(const char* image, uint16_t kind) {
  if (read_struct<uint32_t>(image) == kWrapperMagic) {
    const auto wrapper = read_struct<FatbinWrapper>(image);
    require_sound(wrapper.fatbin != nullptr);
    if (wrapper.version == 2) {
      throw Unsupported(
          "its device code was linked separately, which leaves only machine code; build it "
          "without -rdc=true, -dc and -dlto");
    }
    image = wrapper.fatbin;
  }
  const auto header = read_struct<FatbinHeader>(image);
  require_sound(header.magic == kFatbinMagic);
  std::vector<const char*> entries;
  std::span<const char> rest(image + header.header_bytes, header.entry_bytes);
  while (rest.size() >= sizeof(FatbinEntry)) {
    const auto entry = read_struct<FatbinEntry>(rest.data());
    require_sound(entry.header_bytes >= sizeof entry && entry.header_bytes <= rest.size() &&
                  entry.payload_bytes <= rest.size() - entry.header_bytes);
    if (entry.kind == kind) entries.push_back(rest.data());
    rest = rest.subspan(entry.header_bytes + entry.payload_bytes);
  }
  std::ranges::stable_sort(entries, {}, rank_of);
  return entries;
}

bool is_cubin(const char* image) { return std::strncmp(image, ELFMAG, SELFMAG) == 0; }

bool is_fatbin(const char* image) {
  // Neither magic number has a zero byte, and text may be shorter than they are.
  if (strnlen(image, sizeof(uint32_t)) < sizeof(uint32_t)) return false;
  const auto magic = read_struct<uint32_t>(image);
  return magic == kWrapperMagic || magic == kFatbinMagic;
}

/// A cubin built with -lineinfo keeps its PTX for debuggers, with NULs for line ends and no `.loc`.
std::string ptx_of_cubin(const char* cubin) {
  const auto header = read_struct<Elf64_Ehdr>(cubin);
  const auto section = [&](size_t index) {
    return read_struct<Elf64_Shdr>(cubin + header.e_shoff + index * header.e_shentsize);
  };
  for (size_t i = 0; i < header.e_shnum; ++i) {
    const std::string_view name = cubin + section(header.e_shstrndx).sh_offset + section(i).sh_name;
    if (name != ".nv_debug_ptx_txt") continue;
    std::string ptx(cubin + section(i).sh_offset, section(i).sh_size);
    std::ranges::replace(ptx, '\0', '\n');
    return ptx;
  }
  throw no_ptx();
}

}  // namespace

bool is_image(const void* image) {
  const auto* bytes = static_cast<const char*>(image);
  return is_fatbin(bytes) || is_cubin(bytes) || std::strstr(bytes, ".version") != nullptr;
}

bool has_ptx(const void* fatbin, int arch) {
  const auto suits = [&](const char* start) {
    return arch == 0 || std::cmp_equal(read_struct<FatbinEntry>(start).arch, arch);
  };
  try {
    return std::ranges::any_of(entries_of(static_cast<const char*>(fatbin), kPtxKind), suits);
  } catch (const Unsupported&) {
    return false;
  }
}

std::string ptx_of_image(const void* image) {
  const auto* bytes = static_cast<const char*>(image);
  if (is_cubin(bytes)) return ptx_of_cubin(bytes);
  if (!is_fatbin(bytes)) return bytes;
  if (const auto texts = entries_of(bytes, kPtxKind); !texts.empty()) {
    std::string ptx = payload_of(texts.front());
    ptx.resize(std::strlen(ptx.c_str()));  // It is padded with zeros.
    return ptx;
  }
  const std::vector<const char*> cubins = entries_of(bytes, kCubinKind);
  if (cubins.empty()) throw no_ptx();
  const std::string cubin = payload_of(cubins.front());
  require_sound(is_cubin(cubin.c_str()));
  return ptx_of_cubin(cubin.c_str());
}

}  // namespace kernfuzz::emulator
