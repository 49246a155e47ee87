#include <fmt/ranges.h>

#include <algorithm>
#include "core/base/words.hpp"
#include "core/cases/schema.hpp"
#include "fuzz/explain/causes.hpp"
#include "properties/check/variants.hpp"

namespace kernfuzz {
namespace {

MaybeCause swallowed_nan(const Lab& lab) {
  const std::optional<Infected> infected = with_live_nan(lab.smallest());
  const std::optional<Trial> trial = infected ? lab.observe(infected->c) : std::nullopt;
  const Tensor* out = trial ? trial->output("out") : nullptr;
  const bool has_empty_rows = lab.domain().condition("empty_row") != nullptr;
  if (out == nullptr || !has_empty_rows || out->values[infected->element] != 0) return std::nullopt;
  // A row that the kernel takes for empty is zeros with any values.
  const std::optional<Trial> plain =
      lab.observe(changed(with_plain_values(lab.smallest(), 1), drop_backward));
  if (!plain || !plain->verdict.failures.empty()) return std::nullopt;
  return Cause{
      "nan_as_empty",
      "the test for an empty row also catches NaN, since that row comes out as zeros. Test for "
      "a sum of exactly 0, or a maximum of -inf."};
}

MaybeCause masked_influence(const Lab& lab) {
  if (lab.declared().conventions.masked_nan_may_spread ||
      !lab.passes_if([](Declaration& d) { d.conventions.masked_nan_may_spread = true; })) {
    return std::nullopt;
  }
  return Cause{
      "zero_times_nan",
      "hidden values are multiplied by zero, not skipped: large numbers there do no harm, and NaN "
      R"(does. If that is acceptable, declare "conventions": {"masked_nan": "may_spread"} )"
      "(--declare conventions.masked_nan=may_spread)."};
}

MaybeCause batch_dependence(const Lab& lab) {
  const std::optional<Entry> entry = pick_entry(lab.smallest(), true, false);
  const std::optional<Trial> alone = entry ? lab.observe(entry->alone) : std::nullopt;
  if (!alone || !alone->verdict.failures.empty()) return std::nullopt;
  // Shrinking can bring a real leak between entries down to within rounding. Other values show it.
  const std::optional<Trial> plain = lab.observe(with_plain_values(lab.smallest(), 1));
  if (!plain || !plain->verdict.failures.empty()) return std::nullopt;
  return Cause{
      "sum_order",
      "the order of a sum depends on the batch, since both results are right to within rounding. "
      "Let only a row's own length choose how it is split."};
}

Names tensors_where(const Case& c,
                    const std::function<bool(const std::string&, const Tensor&)>& test) {
  Names names;
  for (const auto& [name, tensor] : c.tensors) {
    if (test(name, tensor)) names.push_back(name);
  }
  return names;
}

/// A layout is the cause only if it is so in every dtype.
bool cured_in_every_dtype(const Lab& lab, const Change& change) {
  if (!lab.cured_by(change)) return false;
  const Case cured = changed(lab.smallest(), change);
  return std::ranges::none_of(lab.declared().dtypes, [&](DType dtype) {
    const auto retype = [&](Case& c) { change_dtype(c, dtype); };
    return dtype != cured.dtype && lab.fails(changed(cured, retype));
  });
}

/// The case with an axis, and its twin if they are equal, lengthened by repeating the last entry.
Case lengthened(const Case& c, const Axis& axis, int64_t size) {
  const std::vector<Axis> axes = axes_of(c);
  Case result = resized(c, axis.name, size);
  for (const Axis& other : axes) {
    if (twin_of(c.op, axis.name) == other.name && other.size == axis.size && axis.size > 1)
      result = resized(result, other.name, size);
  }
  return result;
}

/// Sums of round values are exact at round lengths, which would pass for that reason alone.
Case with_unround_values(Case c) {
  constexpr double kUnround = 1.0371;
  store_broadcast_tensors(c);
  for (auto& [name, tensor] : c.tensors) {
    if (tensor.dtype == DType::boolean) continue;
    for (float& value : tensor.values) {
      if (std::isfinite(value)) value = saturate(tensor.dtype, value / kUnround);
    }
  }
  return c;
}

bool fails_anywhere(const Lab& lab, const Case& c) {
  const std::optional<Trial> trial = lab.observe(c);
  return trial && trial->verdict.extreme.empty() && !trial->verdict.failures.empty();
}

/// Whether the failure comes back each `step`, and is gone at multiples of it.
bool follows_residue(const Lab& lab, const Axis& axis, int64_t step) {
  if (axis.size % step == 0) return false;
  const Case& c = lab.smallest();
  // A partial tile is one at other lengths too. A fault at one residue only may just as well come
  // from where the tiles start.
  const int64_t other = axis.size + ((axis.size + 1) % step == 0 ? step - 1 : 1);
  if (step > 2 && !lab.fails(lengthened(c, axis, other))) return false;
  return std::ranges::all_of(std::array{1, 2, 3, 5}, [&](int64_t k) {
    const Case whole = lengthened(c, axis, (axis.size / step + k) * step);
    return lab.passes(whole) && lab.fails(lengthened(c, axis, axis.size + k * step)) &&
           !lab.fails(with_unround_values(whole)) &&
           !fails_anywhere(lab, with_plain_values(whole, 1));
  });
}

/// A width can fail because it puts the later rows at odd addresses, and not for its tail.
MaybeCause unaligned_rows(const Lab& lab) {
  constexpr int64_t kAligned = 16;
  if (main_input(lab.smallest()).shape.size() != 2) return std::nullopt;
  const std::string name(lab.smallest().op->inputs.front().name);
  const auto rows_apart = [&](int64_t extra) {
    Case c = lab.smallest();
    c.at(name).strides = {(c.at(name).shape[1] / kAligned + 1) * kAligned + extra, 1};
    return c;
  };
  if (!lab.passes(rows_apart(0)) || !lab.fails(rows_apart(1))) return std::nullopt;
  return Cause{
      "alignment",
      fmt::format("it takes every row of {} to be aligned as the first is: the same rows pass when "
                  "their stride is a multiple of 16, and fail when it is one more.",
                  name)};
}

}  // namespace

MaybeCause broken_property(const Lab& lab) {
  const Check check = lab.symptom().check;
  const std::string& output = lab.symptom().output;
  if (lab.symptom().kind == kUninitialised) return uninitialised_memory(lab);
  if (check == Check::out_of_bounds && output == kHostMemory) {
    return Cause{"host_pointer",
                 "the launcher passes the kernel a pointer to host memory, such as a std::vector's "
                 "or a CPU tensor's. Allocate that buffer on the device, and copy to it."};
  }
  if (check == Check::nan_propagates) return swallowed_nan(lab);
  if (check == Check::no_influence) return masked_influence(lab);
  if (check == Check::batch_invariant) return batch_dependence(lab);
  // These checks are experiments already.
  if (check == Check::validates)
    return Cause{
        "missing_check",
        fmt::format("nothing checks {} against the other arguments before they are used.", output)};
  if (check == Check::input_modified)
    return Cause{
        "in_place",
        fmt::format("it works in place on {}, which the caller still needs. Work on a copy, or "
                    R"(declare "in_place" if an output is meant to go there.)",
                    output)};
  if (check == Check::history_independence) {
    return Cause{"stale_state",
                 "something is kept from one call to the next, and looked up by too little: the "
                 "same call is "
                 "right in a new process. Key any cache on strides and options as well as shapes."};
  }
  return std::nullopt;
}

MaybeCause narrow_index(const Lab& lab) {
  const Case& c = lab.smallest();
  // The same gaps, but all within 2^31 bytes.
  const auto narrow = [](Case& e) {
    for (auto& [name, tensor] : e.tensors) {
      if (tensor.strides.empty() || memory_extent(tensor.shape, tensor.strides) <= kMaxElements)
        continue;
      const size_t dim = memory_order(tensor.strides).back();
      tensor.strides[dim] = kMaxElements / 2 / std::max<int64_t>(tensor.shape[dim] - 1, 1);
    }
  };
  if (lab.holds("huge_strides") && lab.cured_by(narrow))
    return Cause{"index_width",
                 "an offset is computed in 32 bits: the same layout is right while it spans under "
                 "2^28 elements. Use 64 bits."};
  // A count that wraps leaves work undone, whatever the values are. A wrong number from such a size
  // on may as well come from another path for large sizes.
  if (has_wrong_values(lab)) return std::nullopt;
  for (const Axis& axis : axes_of(c)) {
    for (const int64_t limit : {int64_t{1} << 15, int64_t{1} << 16}) {
      if (axis.size != limit && axis.size != limit + 1) continue;
      if (!lab.passes(resized(c, axis.name, axis.size - 1)) ||
          !lab.fails(resized(c, axis.name, axis.size + 1001)))
        continue;
      return Cause{
          "index_width",
          fmt::format("a 16-bit count, or a grid's limit, caps {} at {}. Loop over the rest.",
                      axis.name, grouped(axis.size - 1))};
    }
  }
  return std::nullopt;
}

MaybeCause assumed_layout(const Lab& lab) {
  const Case& c = lab.smallest();
  const Names strided = tensors_where(c, [&](const std::string& name, const Tensor& tensor) {
    return !tensor.strides.empty() &&
           cured_in_every_dtype(lab, [&](Case& e) { e.at(name).strides.clear(); });
  });
  for (const std::string& name : strided) {
    const Names followers = tensors_where(c, [&](const std::string& other, const Tensor& tensor) {
      return tensor.shape == c.at(name).shape && tensor.strides != c.at(name).strides &&
             !contains(c.at(name).strides, 0) &&
             lab.cured_by([&](Case& e) { e.at(other).strides = c.at(name).strides; });
    });
    if (!followers.empty())
      return Cause{"layout", fmt::format("it takes {} to have the strides of {}: the result is "
                                         "right when it has. Use each tensor's own.",
                                         listed(followers), name)};
  }
  if (!strided.empty()) {
    return Cause{
        "layout",
        fmt::format(
            "it misuses the strides of {}: the same values are right when stored contiguously. "
            R"(If it is not meant to take such views, drop "{}" from "takes".)",
            listed(strided), lab.holds("inner_strides") ? "inner_strides" : "strides")};
  }
  const Names shifted = tensors_where(c, [&](const std::string& name, const Tensor& tensor) {
    return tensor.offset != 0 && cured_in_every_dtype(lab, [&](Case& e) { e.at(name).offset = 0; });
  });
  if (shifted.empty()) return std::nullopt;
  return Cause{
      "alignment",
      fmt::format(
          R"(it takes {} to be aligned. Check the address, or drop "offsets" from "takes".)",
          listed(shifted))};
}

MaybeCause assumed_dtype(const Lab& lab) {
  const Case& c = lab.smallest();
  if (!lab.holds("mixed_dtypes")) return std::nullopt;
  // With values that both dtypes hold, rounding cannot be what differs.
  const Names names = tensors_where(c, [&](const std::string& name, const Tensor& tensor) {
    if (tensor.dtype != DType::fp32 || lab.symptom().output == "grad_" + name) return false;
    const auto narrow = [&](Case& e) { convert(e.at(name), c.dtype); };
    return lab.cured_by(narrow) &&
           lab.fails(changed(changed(c, narrow), [&](Case& e) { e.at(name).dtype = DType::fp32; }));
  });
  if (names.empty()) return std::nullopt;
  return Cause{
      "dtype",
      fmt::format(
          R"(it misreads {} in FP32: the same numbers are right in {}. Convert it, or drop "mixed_dtypes" from "takes".)",
          listed(names), name_of(c.dtype))};
}

MaybeCause skipped_output(const Lab& lab) {
  if (lab.symptom().check != Check::unwritten) return std::nullopt;
  if (lab.cured_without("some_gradients")) {
    return Cause{
        "skipped_gradient",
        fmt::format("{} is computed only together with a gradient that this call does not ask for: "
                    "it is right when all are asked for.",
                    lab.symptom().output)};
  }
  if (!lab.cured_without("empty_row")) return std::nullopt;
  return Cause{
      "skipped_empty_row",
      R"(it returns early on a row with no key. Write zeros first, or declare "conventions": {"empty_row": "undefined"} )"
      "(--declare conventions.empty_row=undefined)."};
}

MaybeCause mishandled_tail(const Lab& lab) {
  // An axis is lengthened by repeating its last entry, and a race between equal values is hidden.
  if (lab.symptom().kind == "race") return std::nullopt;
  const std::vector<Axis> axes = axes_of(lab.smallest());
  const auto is = [&](const Axis& axis, bool AxisInfo::* trait) {
    const AxisInfo* info = find_axis(lab.smallest().op, axis.name);
    return info != nullptr && info->*trait;
  };
  if (std::ranges::any_of(axes, [&](const Axis& axis) { return is(axis, &AxisInfo::is_ragged); }))
    return std::nullopt;
  for (const Axis& axis : axes) {
    if (!is(axis, &AxisInfo::is_tiled) || axis.size == 0) continue;
    for (int64_t step = 2; step <= 256; step *= 2) {
      if (!follows_residue(lab, axis, step)) continue;
      if (MaybeCause cause = unaligned_rows(lab)) return cause;
      return Cause{"tail",
                   fmt::format("the last, partial vector or tile along {} is mishandled: it fails "
                               "at {}, {}, {} and so on, and passes at multiples of {}.",
                               axis.name, axis.size, axis.size + step, axis.size + 2 * step, step)};
    }
  }
  return std::nullopt;
}

MaybeCause uninitialised_memory(const Lab& lab) {
  const bool by_property = lab.symptom().check == Check::buffer_independence;
  if (!by_property && !has_wrong_values(lab)) return std::nullopt;
  if (!by_property) {
    const std::optional<Trial> other = lab.observe(lab.smallest(), {.finite_poison = true});
    const std::string& name = lab.symptom().output;
    if (!other || other->output(name) == nullptr || lab.trial()->output(name) == nullptr)
      return std::nullopt;
    const float before = lab.trial()->output(name)->values[lab.wrong().front()];
    if (!std::isnan(before) || std::isnan(other->output(name)->values[lab.wrong().front()]))
      return std::nullopt;
  }
  return Cause{"uninitialised",
               "it reads memory that nothing wrote: the result changes with what scratch, the "
               "outputs and the "
               "space beside each tensor hold beforehand."};
}

MaybeCause endless_loop(const Lab& lab) {
  const auto [runs, failed] = lab.plain_value_runs();
  if (lab.symptom().check != Check::timeout || runs < 3 || failed > 0) return std::nullopt;
  return Cause{"endless_loop",
               "a loop ends on a test of the values that these never meet: the same call returns "
               "with random values."};
}

}  // namespace kernfuzz
