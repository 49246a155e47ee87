#include "core/readers/zip_archive.hpp"

#ifdef KERNFUZZ_HAVE_LIBZIP
#include <zip.h>
#endif

#include <algorithm>
#include <limits>

namespace kernfuzz {

Held ZipArchive::read(const std::string& name) {
  const auto found = unpacked_.find(name);
  if (found != unpacked_.end()) return found->second;
  return unpacked_[name] = read_start(name, std::numeric_limits<size_t>::max());
}

#ifdef KERNFUZZ_HAVE_LIBZIP

namespace {

constexpr uint64_t kMaxUnpackedBytes = uint64_t{1} << 33U;
// Deflate spends at least two bits on a match, of at most 258 bytes.
constexpr uint64_t kBestDeflateRatio = 1032;

zip_t* open_zip(std::string_view bytes, const Path& path) {
  zip_error_t error;
  zip_error_init(&error);
  zip_source_t* source = path.empty()
                             ? zip_source_buffer_create(bytes.data(), bytes.size(), 0, &error)
                             : zip_source_file_create(path.c_str(), 0, -1, &error);
  zip_t* archive = source != nullptr ? zip_open_from_source(source, ZIP_RDONLY, &error) : nullptr;
  const std::string cause = zip_error_code_zip(&error) == ZIP_ER_NOZIP
                                ? "the index at its end is missing"
                                : zip_error_strerror(&error);
  zip_error_fini(&error);
  if (archive != nullptr) return archive;
  zip_source_free(source);
  throw InputError("it is a zip archive that is cut short or damaged: " + cause);
}

}  // namespace

ZipArchive::ZipArchive(Held file, const Path& path)
    : file_(std::move(file)), archive_(open_zip(file_.bytes, path), zip_discard) {
  const zip_int64_t count = zip_get_num_entries(archive_.get(), 0);
  for (zip_int64_t index = 0; index < count; ++index) {
    const char* name = zip_get_name(archive_.get(), index, ZIP_FL_ENC_RAW);
    if (name != nullptr && indices_.emplace(name, index).second) names_.emplace_back(name);
  }
}

Held ZipArchive::read_start(const std::string& name, size_t size) {
  const std::string place = "member " + excerpt(name);
  zip_stat_t member;
  if (!has(name) || zip_stat_index(archive_.get(), indices_.at(name), 0, &member) != 0) {
    reject(place, "it is missing from the archive");
  }
  if (member.comp_method != ZIP_CM_STORE && member.comp_method != ZIP_CM_DEFLATE) {
    reject(place, "it is compressed in a way that neither PyTorch nor NumPy writes");
  }
  size = std::min<uint64_t>(size, member.size);
  if (size > kMaxUnpackedBytes - unpacked_bytes_) {
    reject(
        place,
        "the archive unpacks to over 8 GiB; if it holds several tensors, pick one with FILE:name");
  }
  if (member.comp_size > file_.bytes.size() || member.size / kBestDeflateRatio > member.comp_size) {
    reject(place, "it is damaged: it claims more bytes than the archive can hold");
  }
  unpacked_bytes_ += size;

  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> stream(
      zip_fopen_index(archive_.get(), member.index, 0), zip_fclose);
  if (!stream) reject(place, "cannot unpack it: {}", zip_strerror(archive_.get()));
  const std::shared_ptr<char[]> bytes(new char[size + 1]);
  // Asking for a byte too many makes libzip reach the end, where it checks the CRC. A CRC of zero
  // is what torch.save writes when it is told to compute none.
  const size_t asked = size == member.size && member.crc != 0 ? size + 1 : size;
  size_t done = 0;
  while (done < asked) {
    const zip_int64_t count =
        zip_fread(stream.get(), &bytes[done], std::min(asked - done, size_t{1} << 20U));
    if (count < 0) reject(place, "it is damaged: {}", zip_file_strerror(stream.get()));
    if (count == 0) break;
    done += count;
  }
  if (done != size) reject(place, "it is damaged: it is not of the size that the index gives");
  return {bytes, {bytes.get(), size}};
}

#else

ZipArchive::ZipArchive(Held /*file*/, const Path& /*path*/) {
  throw InputError(
      "it is a zip archive, and this build has no libzip. Install it (Debian: libzip-dev) and "
      "build again, or save the tensor as .npy or .safetensors");
}

Held ZipArchive::read_start(const std::string& /*name*/, size_t /*size*/) { return {}; }

#endif

}  // namespace kernfuzz
