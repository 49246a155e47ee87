// The declarations of the kernels, and the adapters from a kernfuzz call to their arguments.
#include "kernels/cuda/targets.hpp"

#include <algorithm>
#include <cmath>
#include <kernfuzz/target.hpp>
#include <string>
#include <vector>

namespace kernfuzz::cuda {
namespace {

/// Adds what all the kernels have in common. `takes` lists features, and `rest` whole members.
std::string declare(const std::string& op, const std::string& takes, const std::string& rest) {
  return R"({"op": ")" + op + R"(", "promises": ["repeatable", "batch_invariant"],
    "takes": ["zero_size", "strides", "huge_strides", "offsets", "inference", )" +
         takes + "], " + rest + "}";
}

std::string declare_rows(const std::string& op, const std::string& takes, const std::string& rest) {
  return declare(op, R"("inner_strides", "mixed_dtypes", )" + takes,
                 R"("dtypes": ["fp32", "fp16", "bf16"], "precision": {"lanes": 32}, )" + rest);
}

/// For a kernel that is forward only, and whose tensors are contiguous and not empty.
std::string declare_plain_rows(const std::string& op, const std::string& rest) {
  return R"({"op": ")" + op + R"(", "promises": ["repeatable", "batch_invariant"],
    "dtypes": ["fp32", "fp16", "bf16"], "precision": {"lanes": 32}, )" +
         rest + "}";
}

std::string attention_declaration() {
  return declare("attention",
                 R"("key_mask", "mask", "batched_mask", "causal_top_left", "causal_bottom_right",
                    "window", "seqused_k", "scale", "packed", "gqa", "unequal_lengths",
                    "some_gradients")",
                 R"("dtypes": ["fp16", "bf16"], "sizes": {"head_dim": [64, 128]}, "backward": true,
                    "lse": true, "conventions": {"masked_nan": "may_spread"})");
}

template <typename Run>
bool add(const char* name, const std::string& declaration, Run run) {
  return add_target(name, declaration, [run](const KernelCall& call) {
    run(call, static_cast<cudaStream_t>(call.raw().stream));
  });
}

/// The kernels count in 32 bits, and add a few counts together. Offsets have 64.
int count_of(int64_t count) {
  if (count > int64_t{1} << 29) throw Refusal("a size is above 2^29");
  return static_cast<int>(count);
}

char* data_of(const TensorView& view) { return static_cast<char*>(view.data<void>()); }

DType dtype_of(const TensorView& view) {
  if (view.dtype() == "fp16") return DType::fp16;
  return view.dtype() == "bf16" ? DType::bf16 : DType::fp32;
}

/// Of dimension `dim`, which counts from the end; 0 where the tensor is absent or broadcast.
int64_t stride_bytes(const TensorView& view, int dim) {
  if (!view || dim < -view.rank() || view.size(dim) == 1) return 0;
  return view.stride(dim) * view.dl().dtype.bits / 8;
}

Matrix matrix_of(const TensorView& view, int row_dim = -2, int column_dim = -1) {
  if (!view) return {};
  return {data_of(view), stride_bytes(view, row_dim), stride_bytes(view, column_dim),
          dtype_of(view)};
}

Norm norm_of(const KernelCall& call, bool centred) {
  const TensorView x = call.input("x");
  const TensorView modulation = call.input(call.input("mod_scale") ? "mod_scale" : "mod_shift");
  const int rows = count_of(x.size(0));
  const int batches = modulation ? count_of(modulation.size(0)) : 1;
  return {.x = matrix_of(x),
          .out = matrix_of(call.output("out")),
          .residual = matrix_of(call.input("residual")),
          .weight = matrix_of(call.input("weight")),
          .bias = matrix_of(call.input("bias")),
          .mod_scale = matrix_of(call.input("mod_scale")),
          .mod_shift = matrix_of(call.input("mod_shift")),
          .batches = batches,
          .batch_rows = rows / std::max(batches, 1),
          .width = count_of(x.size(1)),
          .centred = centred,
          .eps = call.number("eps"),
          .weight_offset = call.number("weight_offset")};
}

NormGradients gradients_of(const KernelCall& call, const Norm& p) {
  const auto output = [&](const char* name) { return matrix_of(call.output(name)); };
  // As many slices as rows in each, so that neither stage of the sum is long.
  const auto slices = static_cast<int>(std::sqrt(p.batch_rows));
  const auto partial = [&](const char* name) {
    if (!call.output(name)) return Matrix{};
    const int64_t row_bytes = p.width * int64_t{sizeof(float)};
    return Matrix{call.scratch<char>(row_bytes * p.batches * slices), row_bytes, sizeof(float)};
  };
  return {.out = matrix_of(call.input("grad_out")),
          .x = output("grad_x"),
          .residual = output("grad_residual"),
          .parameters = {output("grad_weight"), output("grad_bias"), output("grad_mod_scale"),
                         output("grad_mod_shift")},
          .slices = slices,
          .partial = {partial("grad_weight"), partial("grad_bias"), partial("grad_mod_scale"),
                      partial("grad_mod_shift")}};
}

bool add_norm(const char* name, bool centred, decltype(norm_forward)* forward,
              decltype(norm_backward)* backward) {
  const std::string declaration = declare_rows(
      centred ? "layer_norm" : "rms_norm",
      R"("weight", "bias", "weight_offset", "residual", "mod_scale", "mod_shift", "some_gradients")",
      R"("backward": true)");
  return add(name, declaration, [=](const KernelCall& call, cudaStream_t stream) {
    Norm p = norm_of(call, centred);
    p.moments = call.scratch<float2>(call.input("x").size(0));
    forward(p, stream);
    if (call.backward()) backward(p, gradients_of(call, p), stream);
  });
}

/// The dimensions of a softmax, counted from the end. A launch covers the axis and two others.
struct SoftmaxDims {
  SoftmaxDims(const TensorView& x, int64_t axis_from_start)
      : axis(static_cast<int>(axis_from_start) - x.rank()) {
    for (int dim = -1; dim >= -x.rank() || others.size() < 2; --dim) {
      if (dim == axis) continue;
      others.push_back(dim);
      sizes.push_back(dim >= -x.rank() ? count_of(x.size(dim)) : 1);
    }
  }

  int64_t launches() const {
    int64_t count = 1;
    for (size_t i = 2; i < sizes.size(); ++i) count *= sizes[i];
    return count;
  }

  Stack stack_of(const TensorView& view, int64_t launch) const {
    Stack stack{matrix_of(view, others[0], axis), stride_bytes(view, others[1])};
    for (size_t i = 2; i < sizes.size(); launch /= sizes[i++]) {
      stack.first.data += launch % sizes[i] * stride_bytes(view, others[i]);
    }
    return stack;
  }

  int axis;
  std::vector<int> others;  ///< The innermost first.
  std::vector<int> sizes;
};

Heads heads_of(const TensorView& view) {
  if (!view) return {};
  const bool packed = view.rank() == 3;
  return {data_of(view), stride_bytes(view, -4), stride_bytes(view, packed ? -2 : -3),
          stride_bytes(view, packed ? -3 : -2)};
}

Attention attention_of(const KernelCall& call) {
  const TensorView q = call.input("q");
  const TensorView k = call.input("k");
  const TensorView key_mask = call.input("key_mask");
  const TensorView mask = call.input("mask");
  const TensorView ends = call.input("cu_seqlens_q");
  const int queries = count_of(q.size(ends ? 0 : 2));
  const int keys = count_of(k.size(ends ? 0 : 2));
  const auto reach = [&](const char* side) {
    const int64_t given = call.integer(side);
    return given < 0 || given > queries + keys ? queries + keys : static_cast<int>(given);
  };
  return {
      .q = heads_of(q),
      .k = heads_of(k),
      .v = heads_of(call.input("v")),
      .out = heads_of(call.output("out")),
      .lse = call.output("lse"),
      .key_mask = {data_of(key_mask), stride_bytes(key_mask, -2), 0, 0, stride_bytes(key_mask, -1)},
      .mask = {data_of(mask), stride_bytes(mask, -4), stride_bytes(mask, -3),
               stride_bytes(mask, -2), stride_bytes(mask, -1)},
      .cu_seqlens_q = ends,
      .cu_seqlens_k = call.input("cu_seqlens_k"),
      .seqused_k = call.input("seqused_k"),
      .dtype = dtype_of(q),
      .sequences = count_of(ends ? ends.size(0) - 1 : q.size(0)),
      .heads = count_of(q.size(1)),
      .kv_heads = count_of(k.size(1)),
      .head_dim = count_of(q.size(-1)),
      .queries = queries,
      .keys = keys,
      .scale = call.number("scale"),
      .bottom_right = call.text("causal") == "bottom_right",
      .left = reach("window_left"),
      .right = call.text("causal") == "none" ? reach("window_right") : 0};
}

}  // namespace

bool add_attention(const char* name, decltype(attention_forward)* forward,
                   decltype(attention_backward)* backward) {
  return add(name, attention_declaration(), [=](const KernelCall& call, cudaStream_t stream) {
    Attention a = attention_of(call);
    const int rows = count_of(call.input("q").count() / a.head_dim);
    if (a.lse == nullptr) a.lse = call.scratch<float>(rows);
    forward(a, stream);
    if (!call.backward()) return;
    const AttentionGradients grad{.out = heads_of(call.input("grad_out")),
                                  .q = heads_of(call.output("grad_q")),
                                  .k = heads_of(call.output("grad_k")),
                                  .v = heads_of(call.output("grad_v")),
                                  .delta = call.scratch<float>(rows)};
    backward(a, grad, stream);
  });
}

bool add_hopper_attention(const char* name, decltype(hopper_attention_forward)* forward) {
  const std::string declaration = R"({"op": "attention", "architectures": ["sm_90"],
    "takes": ["inference", "key_mask", "mask", "batched_mask", "causal_top_left",
              "causal_bottom_right", "window", "scale", "gqa", "unequal_lengths"],
    "dtypes": ["fp16", "bf16"], "sizes": {"head_dim": [64, 128]}, "lse": true,
    "promises": ["repeatable", "batch_invariant"], "conventions": {"masked_nan": "may_spread"}})";
  return add(name, declaration, [=](const KernelCall& call, cudaStream_t stream) {
    Attention a = attention_of(call);
    if (a.lse == nullptr) a.lse = call.scratch<float>(call.input("q").count() / a.head_dim);
    forward(a, stream);
  });
}

bool add_softmax(const char* name, decltype(softmax_forward)* forward,
                 decltype(softmax_backward)* backward) {
  const std::string declaration =
      declare_rows("softmax", R"("mask", "log", "axis")", R"("backward": true)");
  return add(name, declaration, [=](const KernelCall& call, cudaStream_t stream) {
    const TensorView x = call.input("x");
    const SoftmaxDims dims(x, call.integer("axis"));
    for (int64_t launch = 0; launch < dims.launches(); ++launch) {
      const auto stack = [&](const TensorView& view) { return dims.stack_of(view, launch); };
      const Softmax p{.x = stack(x),
                      .out = stack(call.output("out")),
                      .mask = stack(call.input("mask")),
                      .groups = dims.sizes[1],
                      .rows = dims.sizes[0],
                      .width = count_of(x.size(dims.axis)),
                      .log = call.flag("log")};
      forward(p, stream);
      if (!call.backward()) continue;
      backward(p, {.out = stack(call.input("grad_out")), .x = stack(call.output("grad_x"))},
               stream);
    }
  });
}

bool add_layer_norm(const char* name, decltype(norm_forward)* forward,
                    decltype(norm_backward)* backward) {
  return add_norm(name, true, forward, backward);
}

bool add_rms_norm(const char* name, decltype(norm_forward)* forward,
                  decltype(norm_backward)* backward) {
  return add_norm(name, false, forward, backward);
}

bool add_layer_norm_5120(const char* name, decltype(norm_5120_forward)* forward) {
  const std::string declaration =
      declare_rows("layer_norm", R"("weight", "bias", "mod_scale", "mod_shift")",
                   R"("sizes": {"width": )" + std::to_string(kFixedWidth) + "}");
  return add(name, declaration, [=](const KernelCall& call, cudaStream_t stream) {
    forward(norm_of(call, true), stream);
  });
}

bool add_hopper_rms_norm(const char* name, decltype(hopper_rms_norm_forward)* forward) {
  const std::string declaration = declare_plain_rows("rms_norm", R"("architectures": ["sm_90"],
    "takes": ["inference", "mixed_dtypes", "weight", "weight_offset"],
    "sizes": {"width": {"multiple_of": 8}})");
  return add(name, declaration, [=](const KernelCall& call, cudaStream_t stream) {
    forward(norm_of(call, false), stream);
  });
}

bool add_nvfp4_norm(const char* name, const std::string& op,
                    decltype(nvfp4_norm_forward)* forward) {
  const std::string declaration = declare_plain_rows(op, R"(
    "takes": ["inference", "mixed_dtypes", "weight", "bias", "weight_offset", "mod_scale",
              "mod_shift", "global_scale"],
    "quantize": [{"format": "nvfp4"}, {"format": "nvfp4", "scale_layout": "128x4"}])");
  const bool centred = op == "layer_norm";
  return add(name, declaration, [=](const KernelCall& call, cudaStream_t stream) {
    const Nvfp4 q{.codes = reinterpret_cast<uint32_t*>(data_of(call.output("out"))),
                  .scales = call.output("out_scale").data<uint8_t>(),
                  .global_scale = call.input("global_scale"),
                  .tiled = call.text("quantize_layout") == "128x4"};
    forward(norm_of(call, centred), q, stream);
  });
}

bool add_split_softmax(const char* name, decltype(split_softmax_forward)* forward) {
  const std::string declaration = declare_plain_rows("softmax", R"("takes": ["inference"])");
  return add(name, declaration, [=](const KernelCall& call, cudaStream_t stream) {
    const TensorView x = call.input("x");
    const int width = count_of(x.size(-1));
    const int rows = count_of(x.count()) / width;
    const int64_t splits = int64_t{rows} * ((width + kSplitColumns - 1) / kSplitColumns);
    const auto all_rows = [&](const TensorView& view) {
      const int64_t step = view.dl().dtype.bits / 8;
      return Matrix{data_of(view), width * step, step, dtype_of(view)};
    };
    forward({.x = all_rows(x),
             .out = all_rows(call.output("out")),
             .rows = rows,
             .width = width,
             .weights = call.scratch<float>(splits * kSplitColumns),
             .totals = call.scratch<SplitTotals>(splits),
             .factors = call.scratch<float>(splits),
             .arrivals = call.scratch<int>(rows)},
            stream);
  });
}

}  // namespace kernfuzz::cuda
