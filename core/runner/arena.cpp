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

/// It must start and end at even bytes.
void poison_bytes(char* first, int64_t bytes, uint16_t poison) {
  vectorised(
      [=](auto /*bytes*/) { std::fill_n(reinterpret_cast<uint16_t*>(first), bytes / 2, poison); });
}

void store(char* first, const Tensor& tensor) {
  constexpr std::array kStores{store_elements<DType::fp32>, store_elements<DType::fp16>,
                               store_elements<DType::bf16>, store_elements<DType::boolean>};
  kStores[static_cast<size_t>(tensor.dtype)](first, tensor);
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
  const int64_t count = bytes / slot.element_bytes + 1;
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
  for_each_position(slot.shape, slot.strides, [&](int64_t, int64_t element) {
    const int64_t first = slot.elements.first - slot.pages.first + element * slot.element_bytes;
    now.copy(&expected[first], slot.element_bytes, first);
  });
  if (expected != slot.loaded) damage.push_back(changed_input(slot));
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

std::string Arena::contents(const Slot& slot) const {
  if (!slot.sparse) return {at(slot, slot.pages.first), at(slot, slot.pages.last)};
  std::string bytes;
  for_each_position(slot.shape, slot.strides, [&](int64_t, int64_t element) {
    bytes.append(at(slot, slot.elements.first + element * slot.element_bytes), slot.element_bytes);
  });
  return bytes;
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
  for (const Slot& slot : layout.outputs) poison(slot, false);
  for (Slot& slot : layout.inputs) slot.loaded = contents(slot);
}

void Arena::clear_header() { *reinterpret_cast<ArenaHeader*>(mapping_.data()) = {}; }

const Trace* Arena::trace() const {
  if (size() == 0 || header().traced == 0) return nullptr;
  return reinterpret_cast<const Trace*>(mapping_.data() + kTracePosition);
}

Tensor Arena::read(const Slot& slot, DType dtype) const {
  return decode_tensor(at(slot, slot.elements.first), dtype, slot.shape);
}

std::vector<CallFault> Arena::find_damage(const CallLayout& layout) const {
  std::vector<CallFault> damage;
  for (const Slot& slot : layout.outputs) {
    for (const Region slack : {Region{slot.pages.first, slot.elements.first},
                               Region{slot.elements.last, slot.pages.last}}) {
      const std::span words(reinterpret_cast<const uint16_t*>(at(slot, slack.first)),
                            (slack.last - slack.first) / 2);
      // Words that each equal the next are all alike.
      if (words.empty() || (words[0] == slot.poison && std::memcmp(words.data(), words.data() + 1,
                                                                   words.size_bytes() - 2) == 0))
        continue;
      const auto changed =
          std::ranges::find_if(words, [&](uint16_t word) { return word != slot.poison; });
      damage.push_back(out_of_bounds_write(slot, slack.first + 2 * (changed - words.begin())));
      break;
    }
  }
  for (const Slot& slot : layout.inputs) {
    if (slot.sparse && contents(slot) != slot.loaded) damage.push_back(changed_input(slot));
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
  Tensor tensor = filled(dtype, shape, 0);
  constexpr std::array kDecoders{decode_elements<DType::fp32>, decode_elements<DType::fp16>,
                                 decode_elements<DType::bf16>};
  kDecoders.at(static_cast<size_t>(dtype))(bytes, tensor);
  return tensor;
}

}  // namespace kernfuzz
