// RMSNorms with faults that show in helpers, and one whose race is dropped.
#include <kernfuzz/target.hpp>
#include <vector>

namespace {

template <int kWay>
__device__ float load(const float* from) {
  if constexpr (kWay == 0) return *static_cast<const volatile float*>(from);  // in a helper
  return __ldg(from);                                                         // in a helper
}

template <int kWay>
__device__ void normalise(float* out, const float* x, int width, float eps, int early, int late) {
  double squares = 0;
  for (int i = 0; i < width; ++i) {
    const double value = load<kWay>(x + i + early);  // first call
    squares += value * value;
  }
  for (int i = 0; i < width; ++i)
    out[i] = load<kWay>(x + i + late) / sqrt(squares / width + eps);  // second call
}

template <int kWay>
__global__ void wrapper(float* out, const float* x, int width, float eps, int early, int late) {
  normalise<kWay>(out, x, width, eps, early, late);
}

// Both warps read the sum, and the first then reuses its place. Only that warp's result is stored.
__global__ void reuses_sum(float* out, const float* x, int width, float eps, int storing_thread) {
  __shared__ double slot;
  double squares = 0;
  for (int i = 0; i < width; ++i) squares += double{x[i]} * x[i];
  if (threadIdx.x == 0) slot = squares;
  __syncthreads();
  const double factor = 1 / sqrt(*static_cast<volatile double*>(&slot) / width + eps);
  if (threadIdx.x == 0) slot = -1;  // reuse
  if (threadIdx.x != storing_thread) return;
  for (int i = 0; i < width; ++i) out[i] = x[i] * factor;
}

template <typename Kernel, typename... More>
void launch(const kernfuzz::KernelCall& call, Kernel kernel, int threads, More... more) {
  const auto x = call.input("x");
  kernel<<<1, threads>>>(call.output("out"), x, x.size(1), call.number("eps"), more...);
}

bool is_odd(const kernfuzz::KernelCall& call) { return call.input("x").size(1) % 2 == 1; }

constexpr const char* kDeclaration = R"({"op": "rms_norm", "dtypes": ["fp32"],
    "sizes": {"rows": 1, "width": {"max": 16}}})";

}  // namespace

KERNFUZZ_TARGET("one_call", kDeclaration, call) {
  launch(call, is_odd(call) ? wrapper<0> : wrapper<1>, 1, 1, 0);
}

KERNFUZZ_TARGET("two_calls", kDeclaration, call) {
  launch(call, wrapper<0>, 1, is_odd(call) ? 1 : 0, 1);
}

KERNFUZZ_TARGET("dropped_race", kDeclaration, call) { launch(call, reuses_sum, 64, 0); }

KERNFUZZ_TARGET("used_race", kDeclaration, call) { launch(call, reuses_sum, 64, 32); }

KERNFUZZ_TARGET("host_pointer", kDeclaration, call) {
  const int width = call.input("x").size(1);
  const std::vector<float> copy(width);
  wrapper<0><<<1, 1>>>(call.output("out"), copy.data(), width, call.number("eps"), 0, 0);
}
