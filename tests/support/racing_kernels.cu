// RMSNorms whose racy values reach their outputs and leave them right, some with a second fault.
#include <kernfuzz/target.hpp>

namespace {

// Every warp writes the flag, and any of their values will do.
__device__ void normalise(float* out, const float* x, int width, float eps, float gain, int* flag) {
  if (threadIdx.x % 32 == 0) *flag = threadIdx.x + 1;
  __syncthreads();
  x += blockIdx.x * width;
  out += blockIdx.x * width;
  double squares = 0;
  for (int i = 0; i < width; ++i) squares += double{x[i]} * x[i];
  const double factor = (*flag > 0 ? gain : 0) / sqrt(squares / width + eps);
  for (int i = threadIdx.x; i < width; i += blockDim.x) out[i] = x[i] * factor;
}

__global__ void narrow(float* out, const float* x, int width, float eps, float gain) {
  __shared__ int flag;
  normalise(out, x, width, eps, gain, &flag);
}

__global__ void wide(float* out, const float* x, int width, float eps, float gain) {
  __shared__ int flag;
  normalise(out, x, width, eps, gain, &flag);
}

__global__ void write_out_of_bounds(float* out) { out[-1] = 0; }

__global__ void race_and_deadlock() {
  __shared__ int barrier;
  barrier = threadIdx.x / 32;
  __syncthreads();
  asm volatile("bar.sync %0, 64;" ::"r"(barrier + 1 + threadIdx.x / 32));
}

template <typename Kernel>
void launch(const kernfuzz::KernelCall& call, Kernel kernel, float gain = 1) {
  const auto x = call.input("x");
  kernel<<<x.size(0), 64>>>(call.output("out"), x, x.size(1), call.number("eps"), gain);
}

constexpr const char* kDeclaration = R"({"op": "rms_norm", "dtypes": ["fp32"],
    "sizes": {"rows": {"max": 4}, "width": {"max": 100}}})";

}  // namespace

KERNFUZZ_TARGET("harmless", kDeclaration, call) { launch(call, narrow); }

KERNFUZZ_TARGET("doubled", kDeclaration, call) { launch(call, narrow, 2); }

KERNFUZZ_TARGET("by_width", kDeclaration, call) {
  launch(call, call.input("x").size(1) < 40 ? narrow : wide);
}

KERNFUZZ_TARGET("both_then_out_of_bounds", kDeclaration, call) {
  for (const auto kernel : {narrow, wide, narrow}) launch(call, kernel);
  write_out_of_bounds<<<1, 1>>>(call.output("out"));
}

KERNFUZZ_TARGET("then_deadlock", kDeclaration, call) { race_and_deadlock<<<1, 64>>>(); }
