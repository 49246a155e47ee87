// .npy: a magic string, a version, the length of a header that is a Python dict, and the data.
// .npz: a zip archive of those.
#include <algorithm>
#include <charconv>

#include "core/readers/formats.hpp"

namespace kernfuzz {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr size_t kMaxNpyHeaderBytes = size_t{1} << 16U;

struct NpyHeader {
  std::string descr;
  Shape shape;
  bool fortran_order = false;
  size_t size = 0;  ///< From the start of the file to the data.
};

/// The header from the value of `key` on.
std::string_view npy_field(std::string_view header, std::string_view key) {
  size_t start = header.find(fmt::format("'{}'", key));
  if (start == std::string_view::npos) start = header.find(fmt::format("\"{}\"", key));
  if (start != std::string_view::npos)
    start = header.find_first_not_of(": ", start + key.size() + 2);
  if (start == std::string_view::npos) reject("header", "it is damaged: '{}' is missing", key);
  return header.substr(start);
}

Shape npy_shape(std::string_view text) {
  const size_t end = text.find(')');
  if (!text.starts_with('(') || end == std::string_view::npos) {
    reject("header", "it is damaged: the shape is not a tuple");
  }
  Shape shape;
  // Python 2 wrote an L after each length.
  for (size_t at = 1; (at = text.find_first_not_of(", L", at)) < end;) {
    const auto [next, error] = std::from_chars(&text[at], &text[end], shape.emplace_back());
    if (error != std::errc()) {
      reject("header", "it is damaged: the shape is {}", excerpt(text.substr(0, end + 1)));
    }
    at = next - text.data();
  }
  return shape;
}

NpyHeader npy_header(std::string_view bytes) {
  if (!is_npy(bytes)) throw InputError("it is not a NumPy array");
  if (bytes.size() < 12) throw InputError("it is cut short, within its header");
  const int version = static_cast<uint8_t>(bytes[6]);
  if (version < 1 || version > 3) reject("header", "version {} is not 1, 2 or 3", version);
  const size_t start = version == 1 ? 10 : 12;
  const size_t length = little_endian(bytes.substr(8, start - 8));
  if (length > kMaxNpyHeaderBytes) reject("header", "it is over 64 KiB");
  if (start + length > bytes.size()) throw InputError("it is cut short, within its header");
  const std::string_view text = bytes.substr(start, length);

  const std::string_view descr = npy_field(text, "descr");
  // A list describes records, whose fields could have any names.
  if (descr.starts_with('[')) return {.descr = "|V", .size = start + length};
  const std::string_view order = npy_field(text, "fortran_order");
  if (!order.starts_with("True") && !order.starts_with("False")) {
    reject("header", "it is damaged: fortran_order is neither True nor False");
  }
  return {std::string(descr.substr(1, descr.find(descr[0], 1) - 1)),
          npy_shape(npy_field(text, "shape")), order.starts_with("True"), start + length};
}

Listed npy_tensor(const Held& file) {
  const NpyHeader header = npy_header(file.bytes);
  return numpy_array(header.descr, header.shape, header.fortran_order,
                     file.part(file.bytes.substr(header.size)));
}

std::string numpy_refusal(std::string_view code) {
  if (code.starts_with('O')) {
    return "it is an object array, which only running Python could read. Save arrays of numbers, "
           "as in np.savez(file, mask=mask)";
  }
  if (code == "V2") {
    return "its elements are raw pairs of bytes, which is how NumPy saves bfloat16. Save it as "
           "float32, or in a .safetensors file";
  }
  return fmt::format("its elements ({}) are not booleans, integers or floats of up to 64 bits",
                     excerpt(code));
}

}  // namespace

bool is_npy(std::string_view bytes) { return bytes.starts_with(kNpyMagic); }

Listed numpy_array(std::string_view descr, const Shape& shape, bool fortran_order,
                   const Held& data) {
  // In the order of Element. NumPy has no code for BF16.
  static constexpr std::array<std::string_view, 13> kCodes{"b1", "i1", "i2", "i4", "i8", "u1", "u2",
                                                           "u4", "u8", "f2", "",   "f4", "f8"};
  const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  const auto* const found = std::ranges::find(kCodes, code);
  if (found == kCodes.end() || code.empty()) return {.refusal = numpy_refusal(code)};
  const auto element = static_cast<Element>(found - kCodes.begin());
  return {.load = [=, swapped = descr.starts_with('>')] {
    expect_sane_shape(shape);
    Shape strides = contiguous_strides(fortran_order ? Shape(shape.rbegin(), shape.rend()) : shape);
    if (fortran_order) std::ranges::reverse(strides);
    Array array = view_of(data, element, shape, strides);
    array.swapped = swapped;
    return array;
  }};
}

Contents read_npy(const Held& file) {
  Contents contents{"NumPy", {npy_tensor(file)}};
  if (contents.tensors[0].load) {
    const Array array = contents.tensors[0].load();
    const size_t end =
        npy_header(file.bytes).size + element_count(array.shape) * bytes_of(array.element);
    if (is_npy(file.bytes.substr(end))) {
      contents.notes.emplace_back("more arrays were saved to this file; only the first was read");
    } else if (end != file.bytes.size()) {
      throw InputError(
          fmt::format("it is damaged: {} bytes follow the data", file.bytes.size() - end));
    }
  }
  return contents;
}

Contents read_npz(const std::shared_ptr<ZipArchive>& archive) {
  constexpr std::string_view kSuffix = ".npy";
  Contents contents{"NumPy archive"};
  for (const std::string& member : archive->names()) {
    if (!member.ends_with(kSuffix)) continue;
    Listed tensor;
    try {
      tensor = npy_tensor(archive->read_start(member, kMaxNpyHeaderBytes + 12));
    } catch (const InputError& error) {
      reject(excerpt(member), "{}", error.what());
    }
    tensor.name = member.substr(0, member.size() - kSuffix.size());
    if (tensor.load) {
      tensor.load = [archive, member] {
        const Listed whole = npy_tensor(archive->read(member));
        if (!whole.load) throw InputError(whole.refusal);
        return whole.load();
      };
    }
    contents.add(std::move(tensor));
  }
  if (contents.tensors.empty()) {
    throw InputError(
        "it is a zip archive, but not from torch.save or np.savez. If it is a "
        "spreadsheet, save it as CSV; otherwise unpack it");
  }
  return contents;
}

}  // namespace kernfuzz
