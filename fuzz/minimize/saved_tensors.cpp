// The real tensors of a saved call.
#include <fmt/ranges.h>

#include "core/base/error.hpp"
#include "core/base/words.hpp"
#include "core/cases/array_views.hpp"
#include "core/cases/schema.hpp"
#include "fuzz/minimize/saved_parts.hpp"

namespace kernfuzz {
namespace {

void report_bad_values(const NamedArray& saved, bool masks_itself, SavedCall& call) {
  int64_t count = 0;
  int64_t first = 0;
  for_each_block(saved.array, {0, element_count(saved.array.shape)},
                 [&](int64_t start, std::span<double> values) {
                   for (int64_t i = 0; i < std::ssize(values); ++i) {
                     const bool bad = !std::isfinite(values[i]) && !(masks_itself && values[i] < 0);
                     if (bad && count++ == 0) first = start + i;
                   }
                 });
  if (count == 0) return;
  call.reading.push_back(
      {"warning",
       fmt::format("{} already holds NaN or infinity in {}, first at {}. Unless that is masked, "
                   "the run went wrong before this kernel",
                   saved.label, counted(count, "element"), unravel(first, saved.array.shape))});
}

}  // namespace

void read_tensors(const SavedArrays& arrays, const Import& import, SavedCall& call) {
  for (const auto& [name, saved] : arrays.tensors) {
    if (saved.array.shape.empty() || element_count(saved.array.shape) == 0)
      reject(saved.label, "its shape is {}, which leaves nothing to run", saved.array.shape);
    if (element_count(saved.array.shape) > int64_t{1} << 32)
      reject(saved.label, "it has over 2^32 elements");
    const DTypeRule& rule = dtype_rule(call.op, name);
    const bool is_code =
        rule.kind == DTypeRule::Kind::declared && saved.array.element == Element::i8;
    if (saved.array.typed && !is_floating(saved.array.element) && is_float(rule.dtype) && !is_code)
      reject(saved.label, "it holds {}, and {} must be floating-point",
             name_of(saved.array.element), name);
    call.tensors[name] = saved.array;
  }
  if (const auto shape = hooks_or_none(call.op->importer).shape_tensors)
    shape(arrays, import, call);
  for (const auto& [name, saved] : arrays.tensors) {
    if (std::ranges::count(call.reading, name, &Remark::label) == 0)
      call.reading.push_back({name, saved.text()});
    const Input* input = find_input(call.op, name);
    report_bad_values(saved, input != nullptr && input->takes_minus_infinity(), call);
    if (input != nullptr && input->dtype.kind == DTypeRule::Kind::of_case && saved.array.typed &&
        !call.dtype && saved.array.element < Element::fp8_e4m3)
      call.dtype = dtype_of(saved.array.element);
  }
  // Of the inputs that may have a dtype of their own, the first that holds no codes tells the
  // case's.
  for (const Input& input : call.op->inputs) {
    const auto saved = call.tensors.find(input.name);
    if (call.dtype || input.dtype.kind != DTypeRule::Kind::declared || saved == call.tensors.end())
      continue;
    if (saved->second.typed && bytes_of(saved->second.element) > 1)
      call.dtype = dtype_of(saved->second.element);
  }
}

}  // namespace kernfuzz
