#include "kernels/libtorch/bridge.hpp"

#include <ATen/ops/arange.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/ones.h>
#include <c10/core/InferenceMode.h>
#include <c10/util/Flags.h>
#include <torch/version.h>

#include <cstring>

#include "kernels/libtorch/snippet.hpp"

#ifdef KERNFUZZ_TORCH_CUDA
#include <ATen/Context.h>
#include <c10/core/StreamGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/csrc/cuda/CUDAPluggableAllocator.h>

#include <cstdlib>

#include "core/worker/gpu_allocator.h"
#endif

C10_DECLARE_bool(caffe2_cpu_allocator_do_junk_fill);

namespace kernfuzz::libtorch {
namespace {

at::Device device_of(DLDevice device) {
  if (device.device_type != kDLCUDA) return at::kCPU;
  return {at::kCUDA, static_cast<at::DeviceIndex>(device.device_id)};
}

at::ScalarType type_of(const TensorView& view) {
  static const std::map<std::string_view, at::ScalarType> types{{"fp32", at::kFloat},
                                                                {"fp16", at::kHalf},
                                                                {"bf16", at::kBFloat16},
                                                                {"bool", at::kBool},
                                                                {"int32", at::kInt}};
  return types.at(view.dtype());
}

at::Tensor as_tensor(const TensorView& view) {
  const DLTensor& dl = view.dl();
  // Without a target device, LibTorch asks CUDA about the address, which an empty tensor lacks.
  return at::for_blob(dl.data, at::IntArrayRef(dl.shape, dl.ndim))
      .strides(at::IntArrayRef(dl.strides, dl.ndim))
      .options(at::dtype(type_of(view)).device(device_of(dl.device)))
      .target_device(device_of(dl.device))
      .make_tensor();
}

void store(const TensorView& view, const at::Tensor& result, const std::string& name) {
  const at::IntArrayRef shape(view.dl().shape, view.dl().ndim);
  if (result.sizes() != shape)
    throw std::runtime_error(c10::str(name, " has shape ", result.sizes(), ", not ", shape));
  // For a small case, the dispatcher's copy costs as much as the kernel.
  if (result.is_cpu() && view.dl().device.device_type == kDLCPU && result.is_contiguous() &&
      result.scalar_type() == type_of(view) && result.const_data_ptr() != nullptr) {
    std::memcpy(view.dl().data, result.const_data_ptr(), result.nbytes());
  } else {
    as_tensor(view).copy_(result.detach());
  }
}

using TorchKernel = std::function<void(TorchCall&)>;

void run_kernel(const TorchKernel& kernel, const KernelCall& call) {
  // Fresh memory holds NaNs, so that an element that LibTorch never writes shows every time.
  FLAGS_caffe2_cpu_allocator_do_junk_fill = true;
  const c10::InferenceMode mode(call.flag("inference"));
  try {
    TorchCall torch_call(call);
    kernel(torch_call);
#ifdef KERNFUZZ_TORCH_CUDA
  } catch (const c10::AcceleratorError& error) {
    throw std::runtime_error(error.what_without_backtrace());
#endif
  } catch (const c10::Error& error) {
    throw Refusal(error.what_without_backtrace());
  }
}

#ifdef KERNFUZZ_TORCH_CUDA
// What the harness takes for an element that was never written.
constexpr uint16_t kUnwritten = 0x7fe5;

void run_kernel_on_gpu(const TorchKernel& kernel, const KernelCall& call) {
  // LibTorch takes another allocator only before it first uses CUDA.
  [[maybe_unused]] static const bool installed = [] {
    using namespace torch::cuda::CUDAPluggableAllocator;
    changeCurrentAllocator(createCustomAllocator(kernfuzz_gpu_allocate, kernfuzz_gpu_free));
    at::globalContext().lazyInitDevice(at::kCUDA);
    return true;
  }();
  kernfuzz_gpu_begin_call(std::getenv("KERNFUZZ_NO_POISON") == nullptr ? kUnwritten : 0);
  const c10::StreamGuard guard(c10::cuda::getStreamFromExternal(
      static_cast<cudaStream_t>(call.raw().stream), device_of(call.raw().device).index()));
  run_kernel(kernel, call);
}
#else
// The first product loads a BLAS, and the first backward pass sets up the engine. Done now, that is
// not done again in each worker that is forked from this one.
[[maybe_unused]] const bool warmed_up = [] {
  const at::Tensor x = at::ones({1, 32, 32}).requires_grad_();
  x.bmm(x).softmax(-1).sum().backward();
  return true;
}();
#endif

std::string declaration_for(const std::string& device, const std::string& members) {
  return "{" + members + R"(, "devices": [")" + device +
         R"("], "versions": {"libtorch": ")" TORCH_VERSION "\"}}";
}

}  // namespace

at::Device TorchCall::device() const { return device_of(call_.raw().device); }

at::Tensor TorchCall::operator[](const char* name) {
  const TensorView view = call_.input(name);
  if (!view) return {};
  at::Tensor& tensor = inputs_[name];
  if (!tensor.defined()) {
    tensor = as_tensor(view);
    if (call_.output(("grad_" + std::string(name)).c_str())) tensor.requires_grad_();
  }
  return tensor;
}

void TorchCall::finish(const at::Tensor& out) {
  store(call_.output("out"), out, "out");
  if (!call_.backward()) return;
  if (out.requires_grad()) out.backward(as_tensor(call_.input("grad_out")));
  for (const auto& [name, input] : inputs_) {
    const TensorView gradient = call_.output(("grad_" + name).c_str());
    if (!gradient) continue;
    // To autograd, no gradient means zero.
    store(gradient, input.grad().defined() ? input.grad() : input.new_zeros(input.sizes()),
          "grad_" + name);
  }
}

void TorchCall::report(const std::string& name, const at::Tensor& tensor) const {
  const at::Tensor values = tensor.to(at::kCPU, at::kFloat).contiguous();
  std::vector<int64_t> shape = values.sizes().vec();
  call_.report(name.c_str(), {values.data_ptr(),
                              {kDLCPU, 0},
                              static_cast<int>(shape.size()),
                              {kDLFloat, 32, 1},
                              shape.data(),
                              nullptr,
                              0});
}

bool add_torch_target(const std::string& name, const Declarations& declarations,
                      const TorchKernel& kernel,
                      const std::function<void(TorchCall&, const TorchSnippet&)>& writer) {
#ifdef KERNFUZZ_TORCH_CUDA
  add_target(name, declaration_for("gpu", declarations.on_gpu),
             [kernel](const KernelCall& call) { run_kernel_on_gpu(kernel, call); });
#endif
  return add_target(
      name, declaration_for("cpu", declarations.on_cpu),
      [kernel](const KernelCall& call) { run_kernel(kernel, call); },
      [writer](const KernelCall& call, const Snippet& snippet) {
        run_kernel([&](TorchCall& torch_call) { writer(torch_call, TorchSnippet(snippet)); }, call);
      });
}

Band band_of(const TorchCall& call, int64_t queries, int64_t keys) {
  const std::string_view causal = call->text("causal");
  const int64_t left = call->integer("window_left");
  const int64_t right = causal != "none" ? 0 : call->integer("window_right");
  const int64_t shift = causal == "bottom_right" ? keys - queries : 0;
  Band band;
  if (left >= 0) band.lowest = shift - left;
  if (right >= 0) band.highest = shift + right;
  return band;
}

at::Tensor allowed_by(TorchCall& call, const char* name) {
  const at::Tensor mask = call[name];
  return mask.defined() && call->text("mask_encoding") == "blocked" ? mask.logical_not() : mask;
}

at::Tensor allowed_keys(TorchCall& call, int64_t queries, int64_t keys, bool with_band,
                        bool with_key_mask) {
  at::Tensor allowed = allowed_by(call, "mask");
  const auto require = [&](const at::Tensor& rule) {
    allowed = allowed.defined() ? allowed.logical_and(rule) : rule;
  };
  if (with_key_mask && call["key_mask"].defined())
    require(allowed_by(call, "key_mask").unsqueeze(1).unsqueeze(1));
  const Band band = band_of(call, queries, keys);
  if (!with_band || (!band.lowest && !band.highest)) return allowed;
  const at::Tensor ahead =
      at::arange(keys, call.device()).sub(at::arange(queries, call.device()).unsqueeze(1));
  if (band.lowest) require(ahead.ge(*band.lowest));
  if (band.highest) require(ahead.le(*band.highest));
  return allowed;
}

}  // namespace kernfuzz::libtorch
