// torch.save writes a pickle in which each tensor is a call of a function in torch._utils, on a
// storage whose bytes lie outside the pickle: in a zip archive, or after it in the legacy format.
#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>

#include "core/readers/formats.hpp"
#include "core/readers/pickled_values.hpp"

namespace kernfuzz {
namespace {

using PickleKind = PickleValue::Kind;

constexpr size_t kMaxObjectDepth = 256;
constexpr size_t kMaxObjectVisits = size_t{1} << 24U;
constexpr int64_t kMaxListItems = int64_t{1} << 24U;
constexpr size_t kMaxNameBytes = 1024;
constexpr std::string_view kLegacyMagic = "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

struct StorageType {
  std::string_view name;
  int bytes;
  std::optional<Element> element;
};

constexpr std::array<StorageType, 18> kStorageTypes{{{"BoolStorage", 1, Element::boolean},
                                                     {"CharStorage", 1, Element::i8},
                                                     {"ShortStorage", 2, Element::i16},
                                                     {"IntStorage", 4, Element::i32},
                                                     {"LongStorage", 8, Element::i64},
                                                     {"ByteStorage", 1, Element::u8},
                                                     {"UntypedStorage", 1, Element::u8},
                                                     {"HalfStorage", 2, Element::f16},
                                                     {"BFloat16Storage", 2, Element::bf16},
                                                     {"FloatStorage", 4, Element::f32},
                                                     {"DoubleStorage", 8, Element::f64},
                                                     {"ComplexFloatStorage", 8},
                                                     {"ComplexDoubleStorage", 16},
                                                     {"QInt8Storage", 1},
                                                     {"QUInt8Storage", 1},
                                                     {"QInt32Storage", 4},
                                                     {"QUInt4x2Storage", 1},
                                                     {"QUInt2x4Storage", 1}}};

/// Where a file keeps its storages.
struct Storages {
  std::function<Held(std::string_view key)> read;
  bool swapped = false;
};

[[noreturn]] void reject_record() {
  throw InputError("it is damaged: a tensor's record is not as PyTorch writes it");
}

const PickleValue& item_of(const PickleValue* tuple, size_t index) {
  if (tuple == nullptr || index >= tuple->items.size()) reject_record();
  return *tuple->items[index];
}

int64_t integer_of(const PickleValue& value) {
  if (value.kind != PickleKind::integer) reject_record();
  return value.integer;
}

Shape integers_of(const PickleValue& tuple) {
  if (tuple.kind != PickleKind::container) reject_record();
  Shape integers;
  // One more than the limit is enough to be refused for it.
  for (size_t i = 0; i < std::min(tuple.items.size(), kMaxArrayRank + 1); ++i) {
    integers.push_back(integer_of(*tuple.items[i]));
  }
  return integers;
}

/// The name of a function or class of `package`, or nothing.
std::string_view name_within(const PickleValue& global, std::string_view package) {
  if (global.kind != PickleKind::global) return {};
  const std::string_view module = global.callee->text;
  const bool within =
      module == package || (module.starts_with(package) && module[package.size()] == '.');
  return within ? global.text : std::string_view();
}

/// `id` is ("storage", type, key, device, size), and in the legacy format a view of it or None.
const StorageType& storage_type(const PickleValue* id) {
  const std::string_view name = item_of(id, 1).text;
  const auto* const found = std::ranges::find(kStorageTypes, name, &StorageType::name);
  if (found == kStorageTypes.end()) {
    throw InputError(fmt::format("it is damaged: \"{}\" is not a type of storage", excerpt(name)));
  }
  return *found;
}

/// `arguments` are (storage, offset, shape, strides, requires_grad, hooks[, dtype][, flags]).
Listed dense_tensor(const PickleValue& arguments, bool names_dtype, const Storages& storages) {
  const PickleValue* id = item_of(&arguments, 0).arguments;
  const std::string_view type = names_dtype ? item_of(&arguments, 6).text : storage_type(id).name;
  const std::optional<Element> element =
      names_dtype ? element_named(type) : storage_type(id).element;
  if (!element) {
    return {.refusal = fmt::format("its type ({}) is not one that is read; save it as FP32",
                                   excerpt(type))};
  }
  const size_t flags = names_dtype ? 7 : 6;
  if (arguments.items.size() > flags && !arguments.items[flags]->items.empty()) {
    return {.refusal = "it is a lazily negated view; save tensor.resolve_neg()"};
  }
  if (id != nullptr && id->items.size() > 5 && !id->items[5]->items.empty()) {
    return {.refusal =
                "it is a view of a storage, from before PyTorch 1.0; load it and save it again"};
  }
  return {.load = [storages, element, key = item_of(id, 2).text,
                   offset = integer_of(item_of(&arguments, 1)),
                   shape = integers_of(item_of(&arguments, 2)),
                   strides = integers_of(item_of(&arguments, 3))] {
    Array array = view_of(storages.read(key), *element, shape, strides, offset);
    array.swapped = storages.swapped;
    return array;
  }};
}

/// Lists the tensors that can be reached from a pickle's root.
class TensorFinder {
 public:
  TensorFinder(Held bytes, Pickle pickle, Storages storages)
      : bytes_(std::move(bytes)),
        pickle_(std::make_shared<const Pickle>(std::move(pickle))),
        storages_(std::move(storages)) {}

  Contents find(std::string format) {
    contents_.format = std::move(format);
    visit(pickle_->root, "");
    return std::move(contents_);
  }

 private:
  void visit(const PickleValue* value, const std::string& name) {
    if (!may_hold_tensors(value)) return;
    if (open_.size() == kMaxObjectDepth) {
      throw InputError(fmt::format("its objects are nested over {} deep", kMaxObjectDepth));
    }
    if (name.size() > kMaxNameBytes)
      reject(excerpt(name), "this name is over {} bytes", kMaxNameBytes);
    if (visit_list(*value, name)) return;
    const size_t found_before = contents_.tensors.size();
    open_.insert(value);
    if (value->kind != PickleKind::call ||
        !visit_tensor(*value->callee, *value->arguments, value->state, name)) {
      visit_internals(value->arguments, name);
      visit_items(*value, name);
      visit_internals(value->state, name);
    }
    open_.erase(value);
    if (contents_.tensors.size() == found_before) barren_.insert(value);
  }

  /// What builds an object. Unless it is a dict, its lists are not data, as in `range(3)`.
  void visit_internals(const PickleValue* value, const std::string& name) {
    const bool outer = std::exchange(takes_lists_, value != nullptr && !value->keys.empty());
    visit(value, name);
    takes_lists_ = outer;
  }

  bool may_hold_tensors(const PickleValue* value) {
    if (++visits_ > kMaxObjectVisits)
      throw InputError("its objects refer to each other over 2^24 times");
    return value != nullptr &&
           (value->kind == PickleKind::container || value->kind == PickleKind::set ||
            value->kind == PickleKind::call) &&
           !open_.contains(value) && !barren_.contains(value);
  }

  void visit_items(const PickleValue& value, const std::string& name) {
    for (size_t i = 0; i < value.items.size(); ++i) {
      const PickleValue* key = value.keys.empty() ? nullptr : value.keys[i];
      if (key != nullptr && key->kind == PickleKind::text && key->text.size() <= kMaxNameBytes)
        visit_scalar(*value.items[i], dotted(name, key->text));
      if (!may_hold_tensors(value.items[i])) continue;
      std::string label = std::to_string(i);
      if (key != nullptr && key->kind == PickleKind::integer) label = std::to_string(key->integer);
      if (key != nullptr && key->kind == PickleKind::text)
        label = key->text.substr(0, kMaxNameBytes + 1);
      visit(value.items[i], dotted(name, label));
    }
  }

  void visit_scalar(const PickleValue& value, const std::string& name) {
    if (const std::optional<TextValue> number = pickled_number(value))
      contents_.add_scalar({name, text_of(*number)});
    if (value.kind == PickleKind::text) contents_.add_scalar({name, excerpt(value.text)});
  }

  /// Whether it is a list of numbers.
  bool visit_list(const PickleValue& value, const std::string& name) {
    // Countless small lists must not crowd out the tensors.
    if (!takes_lists_ || contents_.tensors.size() >= kMaxArraysInFile / 2) return false;
    std::optional<Listed> list = pickled_list(value, list_room_);
    if (list) add(name, std::move(*list));
    return list.has_value();
  }

  /// Whether the call makes a tensor.
  bool visit_tensor(const PickleValue& callee, const PickleValue& arguments,
                    const PickleValue* state, const std::string& name) {
    const std::string_view numpy = name_within(callee, "numpy");
    const std::string_view torch = name_within(callee, "torch");
    if (numpy == "_reconstruct" && state != nullptr && state->items.size() == 5) {
      // The state is (version, shape, dtype, Fortran order, data).
      add(name, numpy_tensor(*state->items[4], *state->items[2], *state->items[1],
                             state->items[3]->integer != 0));
    } else if (numpy == "_frombuffer") {
      add(name, buffer_tensor(arguments));
    } else if (torch.starts_with("_rebuild_parameter") ||
               torch.starts_with("_rebuild_device_tensor")) {
      visit(&item_of(&arguments, 0), name);
    } else if (torch.starts_with("_rebuild_from_type")) {
      // A subclass, or a tensor with attributes: (function, type, its arguments, attributes).
      add(name, torch_tensor(name_within(item_of(&arguments, 0), "torch"), item_of(&arguments, 2)));
    } else if (torch.starts_with("_rebuild_")) {
      add(name, torch_tensor(torch, arguments));
    } else {
      return false;
    }
    return true;
  }

  Listed torch_tensor(std::string_view function, const PickleValue& arguments) const {
    if (function == "_rebuild_tensor" || function == "_rebuild_tensor_v2" ||
        function == "_rebuild_tensor_v3") {
      return dense_tensor(arguments, function.ends_with("v3"), storages_);
    }
    if (function == "_rebuild_sparse_tensor")
      return {.refusal = "it is sparse; save tensor.to_dense()"};
    if (function == "_rebuild_qtensor")
      return {.refusal = "it is quantized; save tensor.dequantize()"};
    if (function == "_rebuild_meta_tensor_no_storage")
      return {.refusal = "it is a meta tensor, which has no values"};
    return {.refusal = "it is a nested tensor or a wrapper; save the plain tensors within it"};
  }

  /// Protocol 5 gives (data, dtype, shape, order). For an array in neither C nor Fortran order,
  /// that is the shape in memory, and the axes to transpose it by follow.
  Listed buffer_tensor(const PickleValue& arguments) const {
    const std::string_view order = item_of(&arguments, 3).text;
    Listed stored =
        numpy_tensor(*arguments.items[0], *arguments.items[1], *arguments.items[2], order == "F");
    if (order != "K" || !stored.load) return stored;
    return {.load = [load = stored.load, axes = integers_of(item_of(&arguments, 4))] {
      return permuted(load(), axes);
    }};
  }

  Listed numpy_tensor(const PickleValue& data, const PickleValue& dtype, const PickleValue& shape,
                      bool fortran_order) const {
    // A dtype is called with its code, and its state is (version, byte order, ...).
    const auto describe = [descr = excerpt(item_of(dtype.state, 1).text) +
                                   excerpt(item_of(dtype.arguments, 0).text),
                           lengths = integers_of(shape), fortran_order](const Held& bytes) {
      return numpy_array(descr, lengths, fortran_order, bytes);
    };
    Listed tensor = describe({});
    if (!tensor.load) return tensor;
    return {.load = [describe, &data, pickle = pickle_, bytes = bytes_, decoded = decoded_] {
      if (!decoded->contains(&data)) (*decoded)[&data] = pickled_bytes(data, bytes);
      return describe(decoded->at(&data)).load();
    }};
  }

  void add(const std::string& name, Listed tensor) {
    tensor.name = name;
    contents_.add(std::move(tensor));
  }

  Held bytes_;
  std::shared_ptr<const Pickle> pickle_;
  Storages storages_;
  Contents contents_;
  std::set<const PickleValue*> open_;    ///< Being visited, so that a cycle ends.
  std::set<const PickleValue*> barren_;  ///< Found to hold no tensor.
  size_t visits_ = 0;
  bool takes_lists_ = true;
  int64_t list_room_ = kMaxListItems;
  /// The data of NumPy arrays, held once however many names they have.
  std::shared_ptr<std::map<const PickleValue*, Held>> decoded_ =
      std::make_shared<std::map<const PickleValue*, Held>>();
};

/// After the object comes a list of keys, and for each a 64-bit count and that many elements.
Storages legacy_storages(const Pickle& object, const Held& file, std::string_view rest) {
  std::map<std::string_view, int> element_bytes;
  for (const PickleValue& value : object.values) {
    if (value.kind == PickleKind::persistent && item_of(value.arguments, 0).text == "storage") {
      element_bytes.emplace(item_of(value.arguments, 2).text, storage_type(value.arguments).bytes);
    }
  }
  const auto places = std::make_shared<std::map<std::string_view, std::string_view>>();
  const Pickle keys = read_pickle(rest);
  for (const PickleValue* key : keys.root->items) {
    if (!element_bytes.contains(key->text)) reject_record();
    const size_t size = element_bytes[key->text];
    const uint64_t count = little_endian(rest);
    if (rest.size() < 8 || count > (rest.size() - 8) / size) {
      throw InputError("it is cut short, within the values of a tensor");
    }
    (*places)[key->text] = rest.substr(8, count * size);
    rest.remove_prefix(8 + count * size);
  }
  return {[file, places](std::string_view key) {
    if (!places->contains(key)) throw InputError("it is damaged: its storage is missing");
    return file.part(places->at(key));
  }};
}

}  // namespace

std::optional<Contents> read_torch_zip(const std::shared_ptr<ZipArchive>& archive) {
  // Every member is in one folder, which is named after the file as it was saved.
  const auto found = std::ranges::find_if(archive->names(), [](const std::string& name) {
    return std::string_view(name).substr(name.find('/') + 1) == "data.pkl";
  });
  if (found == archive->names().end()) return std::nullopt;
  const std::string folder = found->substr(0, found->find('/') + 1);

  Storages storages{[archive, folder](std::string_view key) {
    return archive->read(fmt::format("{}data/{}", folder, key));
  }};
  if (archive->has(folder + "byteorder")) {
    const std::string_view order = archive->read(folder + "byteorder").bytes;
    if (order != "little" && order != "big") reject("byteorder", "it is neither little nor big");
    storages.swapped = order == "big";
  }
  const Held bytes = archive->read(*found);
  std::string_view rest = bytes.bytes;
  return TensorFinder(bytes, read_pickle(rest), storages).find("torch.save");
}

bool is_torch_legacy(std::string_view bytes) {
  return bytes.starts_with('\x80') &&
         bytes.substr(0, 32).find(kLegacyMagic) != std::string_view::npos;
}

Contents read_torch_legacy(const Held& file) {
  std::string_view rest = file.bytes;
  // The magic number, a version and the machine. Values are little-endian whatever that was.
  for (int i = 0; i < 3; ++i) read_pickle(rest);
  Pickle object = read_pickle(rest);
  Storages storages = legacy_storages(object, file, rest);
  return TensorFinder(file, std::move(object), std::move(storages)).find("torch.save (legacy)");
}

}  // namespace kernfuzz
