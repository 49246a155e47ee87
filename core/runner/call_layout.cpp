#include "core/runner/call_layout.hpp"

#include <unistd.h>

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

}  // namespace

int64_t CallLayout::page_bytes() const {
  int64_t bytes = 0;
  for (const std::vector<Slot>* slots : {&inputs, &outputs}) {
    for (const Slot& slot : *slots) bytes += slot.pages.last - slot.pages.first;
  }
  return bytes;
}

int64_t CallLayout::queue_at(int64_t position) {
  queued_at = position;
  for (std::vector<Slot>* slots : {&inputs, &outputs}) {
    for (Slot& slot : *slots) {
      slot.shift = position - slot.pages.first;
      position += slot.pages.last - slot.pages.first;
    }
  }
  return position;
}

CallLayout lay_out(const Case& called, const std::vector<OutputSpec>& outputs, MemorySetup setup,
                   int64_t alignment) {
  static const int64_t page = sysconf(_SC_PAGESIZE);
  CallLayout layout;
  const auto next_slot = [&](const std::string& name, std::string_view dtype, int64_t element_bytes,
                             const Tensor& like, uint16_t poison) {
    Slot slot{name, dtype, element_bytes, like.shape, strides_of(like)};
    const int64_t bytes = memory_extent(slot.shape, slot.strides) * element_bytes;
    const int64_t lead = like.offset * element_bytes;
    slot.pages = {layout.end, layout.end + round_up(lead + bytes, page)};
    const int64_t slack = slot.pages.last - slot.pages.first - lead - bytes;
    const int64_t first =
        slot.pages.first + lead + (setup.guard_after ? slack / alignment * alignment : 0);
    slot.elements = {first, first + bytes};
    slot.poison = setup.finite_poison ? kFinitePoison : poison;
    slot.sparse = bytes - element_count(slot.shape) * element_bytes > kMaxPoisonedGapBytes;
    layout.end = round_up(slot.pages.last + kGuardBytes, kSlotBytes);
    return slot;
  };
  layout.inputs.reserve(called.tensors.size());
  layout.outputs.reserve(outputs.size());
  const bool additive = called.call.mask_encoding == MaskEncoding::additive;
  for (const auto& [name, tensor] : called.tensors) {
    const DType dtype = tensor.dtype == DType::boolean && additive ? called.dtype : tensor.dtype;
    layout.inputs.push_back(next_slot(name, name_of(dtype), bytes_of(dtype), tensor, kGapPoison));
  }
  for (const IntegerInput& input : integer_inputs(called))
    layout.inputs.push_back(next_slot(input.name, "int32", 4, {.shape = input.shape}, kGapPoison));
  for (const OutputSpec& spec : outputs) {
    layout.outputs.push_back(next_slot(spec.name, name_of(spec.dtype), bytes_of(spec.dtype),
                                       {.shape = spec.shape}, kOutputPoison));
  }
  return layout;
}

}  // namespace kernfuzz
