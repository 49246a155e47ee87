#include "runner/arena.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <system_error>
#include <utility>

#include "cases/kernel_inputs.hpp"
#include "cases/vectorised.hpp"

namespace kernfuzz {
namespace {

// A multiple of every page size. It costs only address space, and a stray row seldom jumps it.
constexpr int64_t kGuardBytes = int64_t{1} << 16;
// Tensors start at multiples of this, and so mostly where those of the call before did.
constexpr int64_t kSlotBytes = int64_t{1} << 21;
constexpr int64_t kMaxPoisonedGapBytes = int64_t{1} << 26;

int64_t round_up(int64_t bytes, int64_t step) { return (bytes + step - 1) / step * step; }

template <DType kDType>
using BitsOf = std::conditional_t<kDType == DType::fp32, uint32_t,
                                  std::conditional_t<kDType == DType::boolean, uint8_t, uint16_t>>;

template <DType kDType>
void store_elements(char* first, const Tensor& tensor) {
  const auto put = [first, values = tensor.values.data()](int64_t i, int64_t position) {
    const auto bits = static_cast<BitsOf<kDType>>(encode(kDType, values[i]));
    std::memcpy(first + position * sizeof bits, &bits, sizeof bits);
  };
  if (!tensor.strides.empty() && tensor.strides.back() != 1)
    return for_each_position(tensor.shape, tensor.strides, put);
  const auto put_run = [put](int64_t start, int64_t position, int64_t count) {
    vectorised([=](auto /*bytes*/) {
#pragma omp simd simdlen(16)
      for (int64_t i = 0; i < count; ++i) put(start + i, position + i);
    });
  };
  if (tensor.strides.empty()) return put_run(0, 0, std::ssize(tensor.values));
  Shape rows = tensor.shape;
  const int64_t width = std::exchange(rows.back(), 1);
  for_each_position(rows, tensor.strides,
                    [&](int64_t row, int64_t position) { put_run(row * width, position, width); });
}

template <DType kDType>
void decode_elements(const char* bytes, Tensor& tensor) {
  using Bits = BitsOf<kDType>;
  vectorised([bytes, values = std::span(tensor.values)](auto /*bytes*/) {
    constexpr auto kPoison = static_cast<Bits>(kOutputPoison * 0x10001U);
#pragma omp simd simdlen(16)
    for (size_t i = 0; i < values.size(); ++i) {
      Bits bits = 0;
      std::memcpy(&bits, bytes + i * sizeof bits, sizeof bits);
      values[i] = bits == kPoison ? std::bit_cast<float>(kUnwrittenBits) : decode(kDType, bits);
    }
  });
}

/// The region must start and end at even bytes.
void poison_region(char* arena, Region region, uint16_t poison) {
  vectorised([=](auto /*bytes*/) {
    std::fill_n(reinterpret_cast<uint16_t*>(arena + region.first), (region.last - region.first) / 2,
                poison);
  });
}

void resize(const Descriptor& file, Mapping& mapping, int64_t least_bytes) {
  const size_t size = std::bit_ceil(std::max<size_t>(least_bytes, 32 * kSlotBytes));
  if (ftruncate(file.get(), static_cast<off_t>(size)) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot resize the shared memory");
  mapping.map(file.get(), size);
}

/// "1 element past the end of out"
std::string place_beside(const Slot& slot, int64_t position) {
  const bool before = position < slot.elements.first;
  if (!before && position < slot.elements.last)
    return "in a gap between the strides of " + slot.name;
  const int64_t bytes = before ? slot.elements.first - 1 - position : position - slot.elements.last;
  const int64_t count = bytes / slot.element_bytes + 1;
  return fmt::format("{} element{} {} of {}", count, count == 1 ? "" : "s",
                     before ? "before the start" : "past the end", slot.name);
}

Mishap damage_at(const Slot& slot, int64_t position) {
  bool is_element = false;
  for_each_position(slot.shape, slot.strides, [&](int64_t, int64_t element) {
    const int64_t within = position - slot.elements.first - element * slot.element_bytes;
    is_element = is_element || (within >= 0 && within < slot.element_bytes);
  });
  if (is_element) return {"input_modified", slot.name, "it changed its input " + slot.name};
  return {"out_of_bounds", slot.name, "it wrote " + place_beside(slot, position)};
}

}  // namespace

Arena::Arena() : file_(memfd_create("kernfuzz-arena", MFD_CLOEXEC), "memfd_create") {}

void Arena::release(Region region) {
  fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, region.first,
            region.last - region.first);
}

Slot Arena::allocate(std::string name, std::string_view dtype, int64_t element_bytes,
                     const Tensor& like, uint16_t poison) {
  static const int64_t page = sysconf(_SC_PAGESIZE);
  const Shape strides = strides_of(like);
  const int64_t bytes = memory_extent(like.shape, strides) * element_bytes;
  const int64_t lead = like.offset * element_bytes;
  const Region pages{used_, used_ + round_up(lead + bytes, page)};
  const int64_t slack = pages.last - pages.first - lead - bytes;
  const int64_t first =
      pages.first + lead + (setup_.guard_after ? slack / alignment_ * alignment_ : 0);
  const bool sparse = bytes - element_count(like.shape) * element_bytes > kMaxPoisonedGapBytes;
  used_ = round_up(pages.last + kGuardBytes, kSlotBytes);
  if (std::cmp_greater(used_, mapping_.size())) resize(file_, mapping_, used_);
  if (setup_.finite_poison) poison = kFinitePoison;
  if (sparse) {
    release(pages);
  } else if (like.values.empty() || !like.strides.empty()) {
    poison_region(mapping_.data(), pages, poison);
  } else {
    poison_region(mapping_.data(), {pages.first, round_up(first, 2)}, poison);
    poison_region(mapping_.data(), {(first + bytes) / 2 * 2, pages.last}, poison);
  }
  return {std::move(name),        dtype, element_bytes, like.shape, strides,
          {first, first + bytes}, pages, poison,        sparse};
}

void Arena::store(const std::string& name, const Tensor& tensor) {
  const int bytes = bytes_of(tensor.dtype);
  inputs_.push_back(allocate(name, name_of(tensor.dtype), bytes, tensor, kGapPoison));
  char* first = mapping_.data() + inputs_.back().elements.first;
  constexpr std::array kStores{store_elements<DType::fp32>, store_elements<DType::fp16>,
                               store_elements<DType::bf16>, store_elements<DType::boolean>};
  kStores[static_cast<size_t>(tensor.dtype)](first, tensor);
}

void Arena::store(const std::string& name, Shape shape, const std::vector<int32_t>& integers) {
  inputs_.push_back(allocate(name, "int32", 4, {.shape = std::move(shape)}, kGapPoison));
  std::ranges::copy(integers,
                    reinterpret_cast<int32_t*>(mapping_.data() + inputs_.back().elements.first));
}

std::string Arena::contents(const Slot& slot) const {
  if (!slot.sparse) return {mapping_.data() + slot.pages.first, mapping_.data() + slot.pages.last};
  std::string bytes;
  for_each_position(slot.shape, slot.strides, [&](int64_t, int64_t element) {
    bytes.append(mapping_.data() + slot.elements.first + element * slot.element_bytes,
                 slot.element_bytes);
  });
  return bytes;
}

void Arena::load(const Case& called, const std::vector<OutputSpec>& outputs, MemorySetup setup,
                 int64_t alignment) {
  // Mapping it anew also frees the page tables of a sparse tensor, which would slow every later
  // one.
  if (std::ranges::any_of(inputs_, &Slot::sparse)) resize(file_, mapping_, 0);
  setup_ = setup;
  alignment_ = alignment;
  used_ = kSlotBytes;  // past the header
  inputs_.clear();
  outputs_.clear();
  before_.clear();
  const MaskEncoding encoding = called.call.mask_encoding.value_or(MaskEncoding::allowed);
  for (const auto& [name, tensor] : called.tensors) {
    if (tensor.dtype == DType::boolean && encoding != MaskEncoding::allowed) {
      store(name, encoded_mask(tensor, encoding, called.dtype));
    } else {
      store(name, tensor);
    }
  }
  for (const auto& [name, shape, values] : integer_inputs(called)) store(name, shape, values);
  for (const OutputSpec& spec : outputs) {
    outputs_.push_back(allocate(spec.name, name_of(spec.dtype), bytes_of(spec.dtype),
                                {.shape = spec.shape}, kOutputPoison));
  }
  for (const Slot& slot : inputs_) before_.push_back(contents(slot));
  *reinterpret_cast<ArenaHeader*>(mapping_.data()) = {};
}

bool Arena::is_first_of_kind() const {
  return reinterpret_cast<const ArenaHeader*>(mapping_.data())->first_of_kind != 0;
}

const Trace* Arena::trace() const {
  static_assert(kHeaderBytes <= kGuardBytes);
  if (reinterpret_cast<const ArenaHeader*>(mapping_.data())->traced == 0) return nullptr;
  return reinterpret_cast<const Trace*>(mapping_.data() + kTracePosition);
}

Tensor Arena::read(const Slot& slot, DType dtype) const {
  return decode_tensor(mapping_.data() + slot.elements.first, dtype, slot.shape);
}

std::optional<Mishap> Arena::find_damage() const {
  for (const Slot& slot : outputs_) {
    for (const Region slack : {Region{slot.pages.first, slot.elements.first},
                               Region{slot.elements.last, slot.pages.last}}) {
      const std::span words(reinterpret_cast<const uint16_t*>(mapping_.data() + slack.first),
                            (slack.last - slack.first) / 2);
      // Words that each equal the next are all alike.
      if (words.empty() || (words[0] == slot.poison && std::memcmp(words.data(), words.data() + 1,
                                                                   words.size_bytes() - 2) == 0))
        continue;
      const auto changed =
          std::ranges::find_if(words, [&](uint16_t word) { return word != slot.poison; });
      return damage_at(slot, slack.first + 2 * (changed - words.begin()));
    }
  }
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Slot& slot = inputs_[i];
    if (slot.sparse && contents(slot) != before_[i]) return damage_at(slot, slot.elements.first);
    const std::string_view now(mapping_.data() + slot.pages.first, before_[i].size());
    if (slot.sparse || now == before_[i]) continue;
    return damage_at(slot,
                     slot.pages.first + (std::ranges::mismatch(now, before_[i]).in1 - now.begin()));
  }
  return std::nullopt;
}

std::optional<Mishap> Arena::find_stray_access() const {
  const int64_t position = reinterpret_cast<const ArenaHeader*>(mapping_.data())->fault_position;
  const Slot* nearest = nullptr;
  int64_t least = kSlotBytes;
  for (const std::vector<Slot>* slots : {&inputs_, &outputs_}) {
    for (const Slot& slot : *slots) {
      const int64_t distance = std::max(slot.pages.first - position, position - slot.pages.last);
      if (distance < least) std::tie(nearest, least) = std::pair(&slot, distance);
    }
  }
  if (nearest == nullptr) return std::nullopt;
  return Mishap{"out_of_bounds", nearest->name,
                "it read or wrote " + place_beside(*nearest, position)};
}

Tensor decode_tensor(const char* bytes, DType dtype, const Shape& shape) {
  Tensor tensor = filled(dtype, shape, 0);
  constexpr std::array kDecoders{decode_elements<DType::fp32>, decode_elements<DType::fp16>,
                                 decode_elements<DType::bf16>};
  kDecoders.at(static_cast<size_t>(dtype))(bytes, tensor);
  return tensor;
}

}  // namespace kernfuzz
