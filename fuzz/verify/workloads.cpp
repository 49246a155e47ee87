#include "fuzz/verify/workloads.hpp"

#include <algorithm>
#include <charconv>
#include <numeric>

#include "core/base/error.hpp"
#include "core/cases/case_file.hpp"
#include "core/cases/fill.hpp"
#include "core/cases/schema.hpp"

namespace kernfuzz {
namespace {

struct Plan {
  Shape shape;  ///< Of x, or of q as [B,H,L,D].
  DType dtype;
  bool backward = false;
  int64_t keys = 0;  ///< 0 for as many as queries.
};

/// Builds plain cases that both kernels take.
class Planner {
 public:
  Planner(const Domain& before, const Domain& after)
      : before_(before.declaration()), after_(after.declaration()) {}

  bool both_take(std::string_view feature) const {
    return before_.can(feature) && after_.can(feature);
  }
  bool has_backward() const { return !gradients().empty(); }

  /// In the order that the old kernel declares them; its first, if they have none in common.
  std::vector<DType> dtypes() const {
    std::vector<DType> common = before_.dtypes;
    std::erase_if(common, [&](DType dtype) { return !contains(after_.dtypes, dtype); });
    return common.empty() ? std::vector{before_.dtypes.front()} : common;
  }

  int64_t snap(std::string_view axis, int64_t size) const {
    return after_.size_rule(axis).snap(before_.size_rule(axis).snap(size));
  }

  /// Throws InputError if the shape does not suit the op.
  Workload build(const Plan& plan) const {
    Case c{before_.op, plan.dtype};
    if (c.op == Op::attention) {
      lay_out_attention(plan, c);
    } else {
      lay_out_rows(plan.shape, c);
    }
    Names wanted = plan.backward ? gradients() : Names{};
    std::erase_if(wanted, [&](const std::string& name) { return !c.has(name); });
    if (plan.backward) c.tensors["grad_out"] = {c.dtype, schema_of(c.op).out_shape(c)};
    if (!plan.backward || before_.gradients != after_.gradients) c.call.gradients = wanted;
    validate_structure(c);
    for (auto& [name, tensor] : c.tensors) {
      tensor = tensor.dtype == DType::boolean ? filled(tensor.dtype, tensor.shape, 1)
                                              : fixed_fill(name, tensor.dtype, tensor.shape);
    }
    return {fmt::format("{}{} {}{}, forward{}", shape_text(plan.shape),
                        plan.keys > 0 ? fmt::format(" with {} keys", plan.keys) : "",
                        name_of(c.dtype), c.params.causal != Causal::none ? ", causal" : "",
                        plan.backward ? " and backward" : ""),
            std::move(c)};
  }

 private:
  bool is_required(std::string_view feature) const {
    return contains(before_.required, feature) || contains(after_.required, feature);
  }

  Names gradients() const {
    Names common = before_.gradients;
    std::erase_if(common, [&](const std::string& n) { return !contains(after_.gradients, n); });
    return common;
  }

  void lay_out_rows(const Shape& shape, Case& c) const {
    c.tensors["x"] = {c.dtype, shape};
    if (c.op == Op::softmax) {
      c.params.log = is_required("log");
      if (is_required("mask")) c.tensors["mask"] = {DType::boolean, shape};
      return;
    }
    if (shape.size() < 2) reject("x", "it needs at least two sizes");
    if (c.op == Op::group_norm) c.params.groups = snap("groups", std::gcd<int64_t>(shape[1], 32));
    if (both_take("weight")) c.tensors["weight"] = {c.dtype, {shape[1]}};
    if (is_required("bias") || (both_take("bias") && c.op != Op::rms_norm))
      c.tensors["bias"] = {c.dtype, {shape[1]}};
    if (is_required("weight_offset")) c.params.weight_offset = 1;
    if (is_required("residual")) c.tensors["residual"] = {c.dtype, shape};
    for (const char* name : {"mod_scale", "mod_shift"}) {
      if (is_required(name)) c.tensors[name] = {c.dtype, {1, shape[1]}};
    }
  }

  void lay_out_attention(const Plan& plan, Case& c) const {
    if (plan.shape.size() != 4)
      reject("q", "it needs four sizes: batch, heads, length and head size");
    Shape q = plan.shape;
    const int64_t batch = q[0];
    const int64_t heads = q[1];
    const int64_t queries = q[2];
    const int64_t keys = plan.keys > 0 ? plan.keys : queries;
    if (std::ranges::max(q) > kMaxElements || batch * keys > kMaxElements)
      reject("q", "it is too large");
    Shape kv{batch, is_required("gqa") ? heads / std::gcd<int64_t>(heads, 4) : heads, keys, q[3]};
    Params& p = c.params;
    if (is_required("packed")) {
      q = {batch * queries, heads, q[3]};
      kv = {batch * keys, kv[1], kv[3]};
      for (int64_t i = 0; i <= batch; ++i) {
        p.cu_seqlens_q.push_back(i * queries);
        p.cu_seqlens_k.push_back(i * keys);
      }
    } else if (is_required("paged")) {
      kv[2] = snap("page_size", 16);
      const int64_t pages = (keys + kv[2] - 1) / kv[2];
      kv[0] *= pages;
      for (int64_t i = 0; i < batch; ++i)
        p.page_table.push_back(index_range(i * pages, (i + 1) * pages));
    }
    if (c.paged() || is_required("seqused_k")) p.seqused_k.assign(batch, keys);
    c.tensors = {{"q", {c.dtype, q}}, {"k", {c.dtype, kv}}, {"v", {c.dtype, kv}}};
    if (is_required("key_mask")) c.tensors["key_mask"] = {DType::boolean, {batch, keys}};
    if (is_required("mask")) c.tensors["mask"] = {DType::boolean, {queries, keys}};
    if (is_required("bias")) c.tensors["bias"] = {c.dtype, {queries, keys}};
    for (const char* name : {"alibi_slopes", "sinks"}) {
      if (is_required(name)) c.tensors[name] = {DType::fp32, {heads}};
    }
    for (const Causal causal : {Causal::bottom_right, Causal::top_left}) {
      const std::string feature = fmt::format("causal_{}", name_of(causal));
      if (is_required(feature) || (both_take(feature) && keys == queries)) p.causal = causal;
    }
    if (is_required("window")) p.window = {128, 0};
    if (is_required("softcap")) p.softcap = 30;
    if (is_required("scale")) p.scale = 0.125F;
  }

  const Declaration& before_;
  const Declaration& after_;
};

/// For training, for inference, and for a second regime: decoding, or many short rows.
std::array<Plan, 3> usual_plans(const Planner& p, Op op) {
  const DType first = p.dtypes().front();
  const DType last = p.dtypes().back();
  Shape main{p.snap("rows", 64), p.snap("width", 4096)};
  Plan other{{p.snap("rows", 512), p.snap("width", 768)}, last};
  if (op == Op::group_norm) {
    main = {p.snap("batch", 1), 320, 32, 32};
    other.shape = {p.snap("batch", 2), 640, 16, 16};
  } else if (op == Op::attention) {
    main = {p.snap("batch", 1), p.snap("kv_heads", 4), p.snap("queries", 256),
            p.snap("head_dim", 64)};
    other.shape = {main[0], main[1], p.snap("queries", 512), p.snap("head_dim", 128)};
    if (p.both_take("unequal_lengths")) {
      other.keys = p.snap("keys", 1024);
      other.shape[2] = p.snap("queries", 1);
    }
  }
  return {Plan{main, first}, Plan{main, first, true}, other};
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
  const Planner planner(before, after);
  std::vector<Workload> workloads;
  for (const Plan& plan : usual_plans(planner, before.declaration().op)) {
    if (plan.backward && !planner.has_backward()) continue;
    try {
      Workload workload = planner.build(plan);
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
    const Planner planner(before, after);
    if (workloads.empty()) {
      Plan plan = parse_plan(text, planner.dtypes().front());
      workloads.push_back(planner.build(plan));
      plan.backward = true;
      if (planner.has_backward()) workloads.push_back(planner.build(plan));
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
