// Each cpu.* kernel beside LibTorch's, on one thread and on the same tensors.
//
// A benchmark is named OP/SHAPE/DTYPE/PASS/LIBRARY. The pass "train" is forward and then backward.
// Both sides allocate their outputs on every call.
#include <ATen/Parallel.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/group_norm.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/rms_norm.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <benchmark/benchmark.h>
#include <torch/csrc/autograd/autograd.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <memory_resource>
#include <string>
#include <vector>

#include "kernels/cpu/kernels.hpp"

namespace {

namespace cpu = kernfuzz::cpu;
using Shape = std::vector<int64_t>;
using Tensors = std::vector<at::Tensor>;

constexpr float kEps = 1e-5F;
constexpr size_t kScratchBytes = size_t{64} << 20U;

/// What one of our kernels is given. In a forward pass there are no `grads`.
struct Call {
  std::vector<cpu::Tensor> inputs;
  cpu::Tensor out;
  cpu::Tensor grad_out;
  std::vector<cpu::Tensor> grads;
  cpu::Scratch scratch;
};

struct Workload {
  std::string name;
  std::vector<Shape> shapes;  ///< The output has the first.
  std::function<at::Tensor(const Tensors&)> theirs;
  std::function<void(const Call&)> ours;
  at::MemoryFormat format = at::MemoryFormat::Contiguous;  ///< Of the tensors of rank 4.
};

cpu::Tensor view_of(const at::Tensor& tensor) {
  cpu::Tensor view{static_cast<std::byte*>(tensor.data_ptr()),
                   tensor.scalar_type() == at::kFloat ? cpu::DType::fp32 : cpu::DType::bf16,
                   static_cast<int>(tensor.dim())};
  std::ranges::copy(tensor.sizes(), view.shape.begin());
  std::ranges::copy(tensor.strides(), view.strides.begin());
  return view;
}

Workload attention(const std::string& name, const Shape& q, const Shape& kv, bool causal) {
  const auto theirs = [=](const Tensors& t) {
    return at::scaled_dot_product_attention(t[0], t[1], t[2], {}, 0, causal, {}, q[1] != kv[1]);
  };
  const auto ours = [=](const Call& c) {
    const cpu::Attention a{.q = c.inputs[0],
                           .k = c.inputs[1],
                           .v = c.inputs[2],
                           .out = c.out,
                           .scale = 1 / std::sqrt(static_cast<float>(q[3])),
                           .causal = causal ? cpu::Causal::top_left : cpu::Causal::none};
    const cpu::SoftmaxStats stats = cpu::attention_forward(a, c.scratch);
    if (c.grads.empty()) return;
    cpu::attention_backward(a, stats, {c.grad_out, c.grads[0], c.grads[1], c.grads[2]}, c.scratch);
  };
  return {"attention/" + name, {q, kv, kv}, theirs, ours};
}

Workload softmax(const std::string& name, const Shape& x) {
  const auto ours = [](const Call& c) {
    const cpu::Softmax s{.x = c.inputs[0], .out = c.out, .axis = 1};
    cpu::softmax_forward(s, c.scratch);
    if (!c.grads.empty()) cpu::softmax_backward(s, {c.grad_out, c.grads[0]}, c.scratch);
  };
  return {"softmax/" + name, {x}, [](const Tensors& t) { return t[0].softmax(1); }, ours};
}

Workload row_norm(const std::string& name, const Shape& x, bool centred) {
  const auto theirs = [=](const Tensors& t) {
    return centred ? at::layer_norm(t[0], {x[1]}, t[1], t[2], kEps)
                   : at::rms_norm(t[0], {x[1]}, t[1], kEps);
  };
  const auto ours = [=](const Call& c) {
    const cpu::RowNorm p{.x = c.inputs[0],
                         .out = c.out,
                         .weight = c.inputs[1],
                         .bias = centred ? c.inputs[2] : cpu::Tensor{},
                         .centred = centred,
                         .eps = kEps};
    const cpu::NormStats stats = cpu::row_norm_forward(p, c.scratch);
    if (c.grads.empty()) return;
    const cpu::RowNormGradients grad{.out = c.grad_out,
                                     .x = c.grads[0],
                                     .weight = c.grads[1],
                                     .bias = centred ? c.grads[2] : cpu::Tensor{}};
    cpu::row_norm_backward(p, stats, grad, c.scratch);
  };
  std::vector<Shape> shapes{x, {x[1]}};
  if (centred) shapes.push_back({x[1]});
  return {(centred ? "layer_norm/" : "rms_norm/") + name, shapes, theirs, ours};
}

Workload group_norm(const std::string& name, const Shape& x, at::MemoryFormat format) {
  constexpr int64_t kGroups = 32;
  const auto theirs = [](const Tensors& t) {
    return at::group_norm(t[0], kGroups, t[1], t[2], kEps);
  };
  const auto ours = [](const Call& c) {
    const cpu::GroupNorm p{.x = c.inputs[0],
                           .out = c.out,
                           .weight = c.inputs[1],
                           .bias = c.inputs[2],
                           .groups = kGroups,
                           .eps = kEps};
    const cpu::NormStats stats = cpu::group_norm_forward(p, c.scratch);
    if (c.grads.empty()) return;
    cpu::group_norm_backward(p, stats, {c.grad_out, c.grads[0], c.grads[1], c.grads[2]}, c.scratch);
  };
  return {"group_norm/" + name, {x, {x[1]}, {x[1]}}, theirs, ours, format};
}

at::Tensor random_tensor(const Workload& workload, const Shape& shape, at::ScalarType dtype) {
  const at::Tensor tensor = at::randn(shape, dtype);
  return shape.size() == 4 ? tensor.contiguous(workload.format) : tensor;
}

void run_ours(const Workload& workload, const Tensors& inputs, const at::Tensor& grad_out) {
  static std::vector<std::byte> memory(kScratchBytes);
  std::pmr::monotonic_buffer_resource arena(memory.data(), memory.size());
  const auto allocate = [](void* owner, size_t bytes) {
    return static_cast<std::pmr::monotonic_buffer_resource*>(owner)->allocate(bytes, 64);
  };
  Tensors results{at::empty_like(inputs[0])};
  Call call{.out = view_of(results[0]), .scratch = {allocate, &arena}};
  for (const at::Tensor& input : inputs) {
    call.inputs.push_back(view_of(input));
    if (!grad_out.defined()) continue;
    call.grad_out = view_of(grad_out);
    call.grads.push_back(view_of(results.emplace_back(at::empty_like(input))));
  }
  workload.ours(call);
}

void run_theirs(const Workload& workload, const Tensors& inputs, const at::Tensor& grad_out) {
  const at::Tensor out = workload.theirs(inputs);
  if (grad_out.defined()) torch::autograd::grad({out}, inputs, {grad_out});
}

void add_benchmarks(const Workload& workload, at::ScalarType dtype, bool train) {
  const std::string name =
      workload.name + (dtype == at::kFloat ? "/fp32" : "/bf16") + (train ? "/train" : "/forward");
  for (const bool ours : {true, false}) {
    const auto body = [=](benchmark::State& state) {
      Tensors inputs;
      for (const Shape& shape : workload.shapes) {
        inputs.push_back(random_tensor(workload, shape, dtype).requires_grad_(train));
      }
      const at::Tensor grad_out =
          train ? random_tensor(workload, workload.shapes[0], dtype) : at::Tensor();
      const auto run = ours ? run_ours : run_theirs;
      run(workload, inputs, grad_out);  // LibTorch sets itself up on the first call.
      for ([[maybe_unused]] auto iteration : state) run(workload, inputs, grad_out);
    };
    benchmark::RegisterBenchmark((name + (ours ? "/cpu" : "/torch")).c_str(), body)
        ->Unit(benchmark::kMillisecond);
  }
}

}  // namespace

int main(int argc, char** argv) {
  at::set_num_threads(1);
  const std::vector<Workload> workloads{
      attention("1x8x512x64", {1, 8, 512, 64}, {1, 8, 512, 64}, false),
      attention("causal_1x4x1024x128", {1, 4, 1024, 128}, {1, 4, 1024, 128}, true),
      attention("decode_32to8x2048x128", {1, 32, 1, 128}, {1, 8, 2048, 128}, false),
      softmax("512x2048", {512, 2048}),
      row_norm("1024x768", {1024, 768}, true),
      row_norm("256x4096", {256, 4096}, false),
      group_norm("2x320x32x32", {2, 320, 32, 32}, at::MemoryFormat::Contiguous),
      group_norm("channels_last_2x320x32x32", {2, 320, 32, 32}, at::MemoryFormat::ChannelsLast)};
  for (const Workload& workload : workloads) {
    for (const at::ScalarType dtype : {at::kFloat, at::kBFloat16}) {
      for (const bool train : {false, true}) add_benchmarks(workload, dtype, train);
    }
  }
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
