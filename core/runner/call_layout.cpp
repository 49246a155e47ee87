#include "core/runner/call_layout.hpp"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "core/base/error.hpp"
#include "core/cases/kernel_inputs.hpp"
#include "core/runner/channel.hpp"

namespace kernfuzz {
namespace {

// A multiple of every page size. It costs only address space, and a wrong row index seldom jumps
// it.
constexpr int64_t kGuardBytes = int64_t{1} << 16;
constexpr int64_t kMaxPoisonedGapBytes = int64_t{1} << 26;

static_assert(kHeaderBytes <= kQueueStart && kQueueEnd <= kSlotBytes);

int64_t round_up(int64_t bytes, int64_t step) { return (bytes + step - 1) / step * step; }

Slot written_over(Slot& input, const std::string& name) {
  input.in_place = true;
  Slot output = input;
  output.name = name;
  return output;
}

}  // namespace

int64_t CallLayout::page_bytes() const {
  int64_t bytes = 0;
  for (const Slot& slot : inputs) bytes += slot.pages.last - slot.pages.first;
  for (const Slot& slot : outputs) bytes += slot.in_place ? 0 : slot.pages.last - slot.pages.first;
  return bytes;
}

int64_t CallLayout::queue_at(int64_t position) {
  queued_at = position;
  const auto enqueue = [&](const Slot& slot) {
    return std::exchange(position, position + slot.pages.last - slot.pages.first) -
           slot.pages.first;
  };
  const auto first_page = [](const Slot& slot) { return slot.pages.first; };
  for (Slot& slot : inputs) slot.shift = enqueue(slot);
  for (Slot& slot : outputs) {
    slot.shift = slot.in_place ? std::ranges::find(inputs, slot.pages.first, first_page)->shift
                               : enqueue(slot);
  }
  return position;
}

CallLayout lay_out(const Case& called, const std::vector<OutputSpec>& outputs, MemorySetup setup,
                   int64_t alignment) {
  static const int64_t page = sysconf(_SC_PAGESIZE);
  CallLayout layout;
  const auto next_slot = [&](const std::string& name, DType dtype, const Tensor& like,
                             uint16_t poison) {
    if (format_of(dtype).bits < 8 && (!like.strides.empty() || like.offset != 0))
      reject("tensors." + name, "a tensor of {} can have no strides and no offset", name_of(dtype));
    Slot slot{name, dtype, like.shape, strides_of(like)};
    const int64_t bytes = bytes_of(dtype, memory_extent(slot.shape, slot.strides));
    const int64_t lead = bytes_of(dtype, like.offset);
    slot.pages = {layout.end, layout.end + round_up(lead + bytes, page)};
    const int64_t slack = slot.pages.last - slot.pages.first - lead - bytes;
    const int64_t first =
        slot.pages.first + lead + (setup.guard_after ? slack / alignment * alignment : 0);
    slot.elements = {first, first + bytes};
    slot.poison = setup.finite_poison ? kFinitePoison : poison;
    slot.sparse = bytes - bytes_of(dtype, element_count(slot.shape)) > kMaxPoisonedGapBytes;
    layout.end = round_up(slot.pages.last + kGuardBytes, kSlotBytes);
    return slot;
  };
  layout.inputs.reserve(called.tensors.size());
  layout.outputs.reserve(outputs.size());
  const bool additive = called.call.mask_encoding == MaskEncoding::additive;
  for (const auto& [name, tensor] : called.tensors) {
    const DType dtype = tensor.dtype == DType::boolean && additive ? called.dtype : tensor.dtype;
    layout.inputs.push_back(next_slot(name, dtype, tensor, kGapPoison));
  }
  for (const IntegerInput& input : integer_inputs(called))
    layout.inputs.push_back(
        next_slot(input.name, DType::int32, {.shape = input.shape}, kGapPoison));
  for (const OutputSpec& spec : outputs) {
    const auto input = std::ranges::find(layout.inputs, spec.over, &Slot::name);
    layout.outputs.push_back(
        input != layout.inputs.end()
            ? written_over(*input, spec.name)
            : next_slot(spec.name, spec.dtype, {.shape = spec.shape}, kOutputPoison));
  }
  return layout;
}

}  // namespace kernfuzz
