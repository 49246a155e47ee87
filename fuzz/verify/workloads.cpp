#include "fuzz/verify/workloads.hpp"

#include <algorithm>
#include <charconv>

#include <fmt/ranges.h>
#include "core/base/error.hpp"
#include "core/cases/case_file.hpp"
#include "core/cases/dims.hpp"
#include "core/cases/fill.hpp"
#include "core/cases/schema.hpp"
#include "fuzz/verify/op_workloads.hpp"

namespace kernfuzz {
namespace {

struct Plan : TimedShape {
  DType dtype;
  bool backward = false;
};

/// In the order that the old kernel declares them; its first, if they have none in common.
std::vector<DType> common_dtypes(const BothKernels& both) {
  std::vector<DType> common = both.before.dtypes;
  std::erase_if(common, [&](DType dtype) { return !contains(both.after.dtypes, dtype); });
  return common.empty() ? std::vector{both.before.dtypes.front()} : common;
}

Names common_gradients(const BothKernels& both) {
  Names common = both.before.gradients;
  std::erase_if(common, [&](const std::string& n) { return !contains(both.after.gradients, n); });
  return common;
}

void lay_out_dims(const BothKernels& both, const TimedShape& timed, Case& c) {
  const Input& main = c.op->inputs.front();
  if (timed.shape.size() != main.dims.size())
    reject(main.name, "it needs the sizes of {}", fmt::join(main.dims, ", "));
  c.tensors[std::string(main.name)] = {usual_dtype(main.dtype, c), timed.shape};
  for (const Input& input : c.op->inputs) {
    if (input.role == Role::data || both.require(input.name))
      c.tensors[std::string(input.name)] = {usual_dtype(input.dtype, c),
                                            shape_of_dims(c, input.dims)};
  }
}

/// A plain case that both kernels take. Throws InputError if the shape does not suit the op.
Workload workload_of(const BothKernels& both, const Plan& plan) {
  Case c{both.before.op, plan.dtype};
  const auto own = hooks_or_none(c.op->workloads).lay_out;
  (own != nullptr ? own : lay_out_dims)(both, plan, c);
  Names wanted = plan.backward ? common_gradients(both) : Names{};
  std::erase_if(wanted, [&](const std::string& name) { return !c.has(name); });
  if (plan.backward) c.tensors["grad_out"] = {c.dtype, out_shape(c)};
  if (!plan.backward || both.before.gradients != both.after.gradients) c.call.gradients = wanted;
  validate_structure(c);
  for (auto& [name, tensor] : c.tensors) {
    tensor = tensor.dtype == DType::boolean ? filled(tensor.dtype, tensor.shape, 1)
                                            : fixed_fill(name, tensor.dtype, tensor.shape);
    const Input* input = find_input(c.op, name);
    if (input != nullptr && input->content == Content::slopes)
      std::ranges::fill(tensor.values, 0.0625F);
  }
  return {fmt::format("{}{} {}{}, forward{}", shape_text(plan.shape),
                      plan.other_length > 0 ? fmt::format(" with {} keys", plan.other_length) : "",
                      name_of(c.dtype), c.params.causal != Causal::none ? ", causal" : "",
                      plan.backward ? " and backward" : ""),
          std::move(c)};
}

std::vector<Plan> usual_plans(const BothKernels& both) {
  const Op* op = both.before.op;
  const std::vector<DType> dtypes = common_dtypes(both);
  std::array<TimedShape, 2> shapes;
  if (const auto own = hooks_or_none(op->workloads).usual) {
    shapes = own(both);
  } else {
    for (const std::string_view axis : op->inputs.front().dims)
      shapes[0].shape.push_back(both.snap(axis, find_axis(op, axis)->typical));
    shapes[1] = shapes[0];
  }
  return {
      {shapes[0], dtypes.front()}, {shapes[0], dtypes.front(), true}, {shapes[1], dtypes.back()}};
}

Plan parse_plan(std::string_view text, DType dtype) {
  Plan plan{{}, dtype};
  if (const size_t colon = text.find(':'); colon != std::string_view::npos) {
    const auto* named = std::ranges::find_if(
        kFloatTypes, [&](DType type) { return name_of(type) == text.substr(colon + 1); });
    if (named == kFloatTypes.end()) throw InputError("the dtype must be fp32, fp16 or bf16");
    plan.dtype = *named;
    text = text.substr(0, colon);
  }
  const char* end = text.data() + text.size();
  for (const char* next = text.data();; ++next) {
    const auto [rest, error] = std::from_chars(next, end, plan.shape.emplace_back());
    if (error != std::errc() || plan.shape.back() < 1 ||
        (rest != end && *rest != 'x' && *rest != ','))
      throw InputError("give sizes such as 512x4096 or 1x8x1024x64:bf16, or a .json case file");
    if (rest == end) return plan;
    next = rest;
  }
}

}  // namespace

std::vector<Workload> usual_workloads(const Domain& before, const Domain& after) {
  const BothKernels both{before.declaration(), after.declaration()};
  std::vector<Workload> workloads;
  for (const Plan& plan : usual_plans(both)) {
    if (plan.backward && common_gradients(both).empty()) continue;
    try {
      Workload workload = workload_of(both, plan);
      if (workloads.empty() || workload.name != workloads.front().name)
        workloads.push_back(std::move(workload));
    } catch (const InputError&) {
      continue;  // the declared sizes make no case of this plan; the report says if none is left
    }
  }
  return workloads;
}

std::vector<Workload> given_workloads(const Domain& before, const Domain& after,
                                      const std::string& text) {
  std::vector<Workload> workloads;
  if (std::error_code error; text.ends_with(".json") || std::filesystem::exists(text, error))
    workloads.push_back({text, read_case_file(text).content});
  try {
    const BothKernels both{before.declaration(), after.declaration()};
    if (workloads.empty()) {
      Plan plan = parse_plan(text, common_dtypes(both).front());
      workloads.push_back(workload_of(both, plan));
      plan.backward = true;
      if (!common_gradients(both).empty()) workloads.push_back(workload_of(both, plan));
    }
    if (workloads.front().c.expect_error) throw InputError("a malformed call cannot be timed");
    for (const Domain* domain : {&before, &after}) {
      const std::string objection = domain->objection(workloads.front().c);
      if (!objection.empty())
        reject(domain == &before ? "before the patch" : "after the patch", "{}", objection);
    }
  } catch (const InputError& error) {
    reject("--shape " + text, "{}", error.what());
  }
  return workloads;
}

}  // namespace kernfuzz
