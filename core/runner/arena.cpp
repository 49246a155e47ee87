#include "core/runner/arena.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <system_error>
#include <utility>

#include "core/base/vectorised.hpp"
#include "core/cases/kernel_inputs.hpp"

namespace kernfuzz {
namespace {

template <DType kDType>
using BitsOf = std::conditional_t<kDType == DType::fp32 || kDType == DType::int32, uint32_t,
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

/// It must start and end at even bytes.
void poison_bytes(char* first, int64_t bytes, uint16_t poison) {
  vectorised(
      [=](auto /*bytes*/) { std::fill_n(reinterpret_cast<uint16_t*>(first), bytes / 2, poison); });
}

void store(char* first, const Tensor& tensor) {
  constexpr std::array kStores{store_elements<DType::fp32>, store_elements<DType::fp16>,
                               store_elements<DType::bf16>, store_elements<DType::boolean>,
                               store_elements<DType::int32>};
  if (format_of(tensor.dtype).bits < 8) {
    std::ranges::copy(packed_bytes(tensor), first);
  } else if (tensor.dtype > DType::int32) {
    for_each_position(tensor.shape, strides_of(tensor), [&](int64_t i, int64_t position) {
      first[position] = static_cast<char>(encode(tensor.dtype, tensor.values[i]));
    });
  } else {
    kStores.at(static_cast<size_t>(tensor.dtype))(first, tensor);
  }
}

/// Calls `visit(position in the arena, bytes)` on runs that cover its elements in row-major order.
template <typename Visit>
void for_each_run(const Slot& slot, Visit visit) {
  Shape outer = slot.shape;
  int64_t count = 1;
  for (size_t dim = outer.size(); dim-- > 0;) {
    if (slot.strides[dim] != count && outer[dim] != 1) break;
    count *= std::exchange(outer[dim], 1);
  }
  if (element_count(slot.shape) == 0) return;
  for_each_position(outer, slot.strides, [&](int64_t, int64_t element) {
    visit(slot.elements.first + bytes_of(slot.dtype, element), bytes_of(slot.dtype, count));
  });
}

// Room to spare saves later calls a new mapping, but under a limit the worker may need that room.
size_t arena_size_for(size_t bytes) {
  const bool is_limited = address_space_limit() != SIZE_MAX;
  const size_t roomy = std::max<size_t>(is_limited ? bytes : std::bit_ceil(bytes), 32 * kSlotBytes);
  return std::min(roomy, file_size_limit() / kSlotBytes * kSlotBytes);
}

/// "1 element past the end of out"
std::string place_beside(const Slot& slot, int64_t position) {
  const bool before = position < slot.elements.first;
  if (!before && position < slot.elements.last)
    return "in a gap between the strides of " + slot.name;
  const int64_t bytes = before ? slot.elements.first - 1 - position : position - slot.elements.last;
  const int64_t count = bytes * 8 / format_of(slot.dtype).bits + 1;
  return fmt::format("{} element{} {} of {}", count, count == 1 ? "" : "s",
                     before ? "before the start" : "past the end", slot.name);
}

CallFault out_of_bounds_write(const Slot& slot, int64_t position) {
  return {Check::out_of_bounds, slot.name, "it wrote " + place_beside(slot, position)};
}

CallFault changed_input(const Slot& slot) {
  return {Check::input_modified, slot.name, "it changed its input " + slot.name};
}

/// `now` has the pages of a dense input. Its elements and the poison around them are two faults.
void add_input_damage(const Slot& slot, std::string_view now, std::vector<CallFault>& damage) {
  std::string expected = slot.loaded;
  for_each_run(slot, [&](int64_t position, int64_t bytes) {
    now.copy(&expected[position - slot.pages.first], bytes, position - slot.pages.first);
  });
  if (!slot.in_place && expected != slot.loaded) damage.push_back(changed_input(slot));
  if (const auto beside = std::ranges::mismatch(now, expected).in1; beside != now.end())
    damage.push_back(out_of_bounds_write(slot, slot.pages.first + (beside - now.begin())));
}

}  // namespace

Arena::Arena() : file_(memfd_create("kernfuzz-arena", MFD_CLOEXEC), "memfd_create") {}

void Arena::poison(const Slot& slot, bool is_overwritten) {
  const auto fill = [&](int64_t first, int64_t last) {
    poison_bytes(at(slot, first), last - first, slot.poison);
  };
  if (slot.sparse) {
    fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, slot.pages.first,
              slot.pages.last - slot.pages.first);
    release();  // its page tables would slow every later call
  } else if (is_overwritten) {
    fill(slot.pages.first, (slot.elements.first + 1) / 2 * 2);
    fill(slot.elements.last / 2 * 2, slot.pages.last);
  } else {
    fill(slot.pages.first, slot.pages.last);
  }
}

std::string Arena::gathered(const Slot& slot) const {
  std::string bytes;
  for_each_run(slot,
               [&](int64_t position, int64_t count) { bytes.append(at(slot, position), count); });
  return bytes;
}

std::string Arena::contents(const Slot& slot) const {
  if (slot.sparse) return gathered(slot);
  return {at(slot, slot.pages.first), at(slot, slot.pages.last)};
}

std::optional<int64_t> Arena::find_write(const Slot& slot, Region region) const {
  const auto poison = std::bit_cast<std::array<char, 2>>(slot.poison);
  const char* first = at(slot, region.first);
  const int64_t bytes = region.last - region.first;
  // If each byte equals the one after the next, the first two stand for all.
  const bool repeats = bytes > 2 && std::memcmp(first, first + 2, bytes - 2) == 0;
  for (int64_t i = 0; i < (repeats ? 2 : bytes); ++i) {
    if (first[i] != poison[(region.first + i) % 2]) return region.first + i;
  }
  return std::nullopt;
}

MachineFault Arena::reserve(int64_t bytes) {
  if (!is_oversized_ && std::cmp_less_equal(bytes, size())) return MachineFault::none;
  const size_t wanted = arena_size_for(bytes);
  // The file is in memory, but counts against ulimit -f all the same.
  if (std::cmp_less(wanted, bytes)) {
    if (size() > 0) clear_header();
    return MachineFault::file_size;
  }
  try {
    mapping_.map(file_.get(), wanted);
  } catch (const std::system_error&) {
    return MachineFault::host_memory;
  }
  if (ftruncate(file_.get(), static_cast<off_t>(wanted)) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot resize the shared memory");
  is_oversized_ = false;
  return MachineFault::none;
}

void Arena::load(CallLayout& layout, const Case& called) {
  const MaskEncoding encoding = called.call.mask_encoding.value_or(MaskEncoding::allowed);
  auto next = layout.inputs.begin();
  for (const auto& [name, tensor] : called.tensors) {
    const Slot& slot = *next++;
    poison(slot, tensor.strides.empty());
    char* first = at(slot, slot.elements.first);
    if (tensor.dtype == DType::boolean && encoding != MaskEncoding::allowed) {
      store(first, encoded_mask(tensor, encoding, called.dtype));
    } else {
      store(first, tensor);
    }
  }
  for (const IntegerInput& input : integer_inputs(called)) {
    const Slot& slot = *next++;
    poison(slot, false);
    std::ranges::copy(input.values, reinterpret_cast<int32_t*>(at(slot, slot.elements.first)));
  }
  for (const Slot& slot : layout.outputs) {
    if (!slot.in_place) poison(slot, false);
  }
  for (Slot& slot : layout.inputs) slot.loaded = contents(slot);
}

void Arena::clear_header() { *reinterpret_cast<ArenaHeader*>(mapping_.data()) = {}; }

const Trace* Arena::trace() const {
  if (size() == 0 || header().traced == 0) return nullptr;
  return reinterpret_cast<const Trace*>(mapping_.data() + kTracePosition);
}

Tensor Arena::read(const Slot& slot) const {
  if (slot.in_place) return decode_tensor(gathered(slot).data(), slot.dtype, slot.shape);
  return decode_tensor(at(slot, slot.elements.first), slot.dtype, slot.shape);
}

std::vector<CallFault> Arena::find_damage(const CallLayout& layout) const {
  std::vector<CallFault> damage;
  for (const Slot& slot : layout.outputs) {
    if (slot.in_place) continue;  // it is watched as an input
    std::optional<int64_t> position = find_write(slot, {slot.pages.first, slot.elements.first});
    if (!position) position = find_write(slot, {slot.elements.last, slot.pages.last});
    if (position) damage.push_back(out_of_bounds_write(slot, *position));
  }
  for (const Slot& slot : layout.inputs) {
    if (slot.sparse && !slot.in_place && contents(slot) != slot.loaded)
      damage.push_back(changed_input(slot));
    const std::string_view now(at(slot, slot.pages.first), slot.loaded.size());
    if (!slot.sparse && now != slot.loaded) add_input_damage(slot, now, damage);
  }
  return damage;
}

std::optional<CallFault> Arena::find_guard_access(const CallLayout& layout) const {
  const int64_t position = header().fault_position;
  const Slot* nearest = nullptr;
  int64_t least = kSlotBytes;
  for (const std::vector<Slot>* slots : {&layout.inputs, &layout.outputs}) {
    for (const Slot& slot : *slots) {
      const int64_t distance = std::max(slot.pages.first - position, position - slot.pages.last);
      if (distance < least) std::tie(nearest, least) = std::pair(&slot, distance);
    }
  }
  if (nearest == nullptr) return std::nullopt;
  return CallFault{Check::out_of_bounds, nearest->name,
                   "it read or wrote " + place_beside(*nearest, position)};
}

Tensor decode_tensor(const char* bytes, DType dtype, const Shape& shape) {
  // In so few bits, the poison may just as well be a result.
  if (!is_float(dtype))
    return unpacked_tensor(dtype, shape,
                           std::string_view(bytes, bytes_of(dtype, element_count(shape))));
  Tensor tensor = filled(dtype, shape, 0);
  constexpr std::array kDecoders{decode_elements<DType::fp32>, decode_elements<DType::fp16>,
                                 decode_elements<DType::bf16>};
  kDecoders.at(static_cast<size_t>(dtype))(bytes, tensor);
  return tensor;
}

}  // namespace kernfuzz
