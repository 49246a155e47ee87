#include "core/readers/tensor_file.hpp"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>

#include "core/readers/formats.hpp"
#include "core/readers/labels.hpp"

namespace kernfuzz {
namespace {

constexpr size_t kMaxTextBytes = size_t{1} << 31U;
constexpr size_t kMaxNamesShown = 20;

/// Nothing for what cannot be mapped, such as a pipe.
std::optional<Held> map_file(const Path& path) {
  std::error_code error;
  const size_t size = std::filesystem::file_size(path, error);
  const int descriptor = error ? -1 : open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return std::nullopt;
  void* const start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  close(descriptor);
  if (start == MAP_FAILED) return std::nullopt;
  return Held{std::shared_ptr<void>(start, [size](void* mapped) { munmap(mapped, size); }),
              {static_cast<const char*>(start), size}};
}

void refuse_known_formats(std::string_view bytes) {
  static constexpr std::array<std::pair<std::string_view, std::string_view>, 6> kRefused{{
      {"\x80",
       "it is a plain pickle, or is cut short. Save the tensor with torch.save "
       "or np.save"},
      {"\x1f\x8b", "it is compressed with gzip; unpack it first"},
      {"\x28\xb5\x2f\xfd", "it is compressed with zstd; unpack it first"},
      {"\x89HDF", "it is an HDF5 file; save the tensor with torch.save or np.save"},
      {"\xd0\xcf\x11\xe0", "it is a spreadsheet; save it as CSV"},
      {"version https://git-lfs", "it is a Git LFS pointer; get the file itself with git lfs pull"},
  }};
  for (const auto& [start, cause] : kRefused) {
    if (bytes.starts_with(start)) throw InputError(std::string(cause));
  }
}

/// `text` holds the file's text, if it is text, for as long as the contents are in use.
Contents list_contents(const Held& file, const Path& mapped_from, std::string& text) {
  if (is_npy(file.bytes)) return read_npy(file);
  if (is_safetensors(file.bytes)) return read_safetensors_file(file);
  if (is_torch_legacy(file.bytes)) return read_torch_legacy(file);
  if (file.bytes.starts_with("PK\3\4") || file.bytes.starts_with("PK\5\6")) {
    const auto archive = std::make_shared<ZipArchive>(file, mapped_from);
    std::optional<Contents> contents = read_torch_zip(archive);
    return contents ? std::move(*contents) : read_npz(archive);
  }
  refuse_known_formats(file.bytes);
  if (file.bytes.size() > kMaxTextBytes)
    throw InputError("it is over 2 GiB, and in no binary format that is read");
  text = decode_text(std::string(file.bytes));
  // DOS ended a text with Ctrl-Z.
  if (text.ends_with('\x1a')) text.pop_back();
  if (text.find('\0') != std::string::npos) {
    throw InputError(
        "it is cut short, or is none of .pt, .npy, .npz, .safetensors, JSON, CSV and a printed "
        "tensor");
  }
  blank_log_prefixes(text);
  return is_bracketed(text) ? read_bracketed(text) : read_csv(text);
}

std::string names_in(const Contents& contents) {
  std::vector<std::string> names;
  for (const Listed& tensor : contents.tensors) {
    if (names.size() < kMaxNamesShown) names.push_back(excerpt(tensor.name));
  }
  if (names == std::vector<std::string>{""}) return "one tensor with no name";
  const size_t more = contents.tensors.size() - names.size();
  return fmt::format("{}{}", fmt::join(names, ", "),
                     more == 0 ? "" : fmt::format(" and {} more", more));
}

Array load_listed(const Listed& tensor, bool among_others) {
  try {
    if (!tensor.load) throw InputError(tensor.refusal);
    Array array = tensor.load();
    array.name = tensor.name;
    return array;
  } catch (const InputError& error) {
    if (tensor.name.empty()) throw;
    reject(excerpt(tensor.name), "{}{}", error.what(),
           among_others ? " (FILE:name reads one tensor alone)" : "");
  }
}

std::string_view parent_of(std::string_view name) { return name.substr(0, name.rfind('.') + 1); }

TensorFile load_contents(Contents contents, const std::optional<std::string>& wanted,
                         bool scalars_suffice = false) {
  if (wanted) {
    const auto named = std::ranges::find(contents.scalars, *wanted, &Scalar::name);
    if (scalars_suffice && named != contents.scalars.end())
      return {.format = contents.format, .scalars = {*named}};
    std::erase_if(contents.scalars, [&](const Scalar& scalar) {
      return parent_of(scalar.name) != parent_of(*wanted);
    });
  }
  if (contents.tensors.empty() && (!scalars_suffice || contents.scalars.empty()))
    throw InputError("it holds no tensor");
  if (wanted) {
    const std::string names = names_in(contents);
    std::erase_if(contents.tensors, [&](const Listed& tensor) { return tensor.name != *wanted; });
    if (contents.tensors.empty()) {
      throw InputError(
          fmt::format("it has no tensor named \"{}\"; it holds {}", excerpt(*wanted), names));
    }
  }
  const bool any_usable = std::ranges::any_of(
      contents.tensors, [](const Listed& tensor) { return tensor.load != nullptr; });
  TensorFile file{
      .format = contents.format, .notes = contents.notes, .scalars = std::move(contents.scalars)};
  std::set<std::string_view> seen;
  for (const Listed& tensor : contents.tensors) {
    if (!seen.insert(tensor.name).second) {
      throw InputError(fmt::format("two tensors are named \"{}\"", excerpt(tensor.name)));
    }
    if (tensor.load || !any_usable) {
      file.arrays.push_back(load_listed(tensor, any_usable && contents.tensors.size() > 1));
      continue;
    }
    file.left_out.push_back(tensor.name);
    if (file.notes.size() < kMaxNamesShown) {
      file.notes.push_back(
          fmt::format("{} was left out: {}", excerpt(tensor.name), tensor.refusal));
    }
  }
  return file;
}

/// Where the path ends in FILE[:name]. Either part may hold colons, so the longest path that exists
/// wins.
size_t path_length(const std::string& spec) {
  std::error_code ignored;
  for (size_t end = spec.size(); end != 0 && end != std::string::npos;
       end = spec.rfind(':', end - 1)) {
    if (std::filesystem::exists(spec.substr(0, end), ignored)) return end;
  }
  return spec.size();
}

}  // namespace

TensorFile read_tensor_file(const std::string& spec, bool scalars_suffice) {
  const std::string path = spec.substr(0, path_length(spec));
  std::optional<std::string> wanted;
  if (path.size() < spec.size()) wanted = spec.substr(path.size() + 1);
  try {
    const std::optional<Held> mapped = map_file(path);
    std::string text;
    TensorFile file = load_contents(mapped ? list_contents(*mapped, path, text)
                                           : list_contents(hold(read_bytes(path)), {}, text),
                                    wanted, scalars_suffice);
    file.path = path;
    return file;
  } catch (const InputError& error) {
    reject(path, "{}", error.what());
  } catch (const std::bad_alloc&) {
    reject(path, "there is not enough memory to read it");
  }
}

TensorFile parse_tensor_file(std::string bytes) {
  std::string text;
  return load_contents(list_contents(hold(std::move(bytes)), {}, text), std::nullopt);
}

Array parse_typed_array(std::string_view text) {
  if (!is_bracketed(text)) {
    Array array = read_bare_list(text);
    if (element_count(array.shape) == 0) throw InputError("it is empty");
    return array;
  }
  const TensorFile file = load_contents(read_bracketed(text), std::nullopt);
  if (file.arrays.size() > 1) throw InputError("it holds several lists, and one is wanted");
  return file.arrays[0];
}

}  // namespace kernfuzz
