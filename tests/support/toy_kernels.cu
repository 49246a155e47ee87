// RMSNorm in CUDA, right and wrong in each way that a device can notice. A test finds the line of a
// fault by the comment on it.
#include <cstdlib>
#include <kernfuzz/target.hpp>

namespace {

enum class Flaw {
  none,
  two_overruns,
  write_past_end,
  far_write,
  scratch_overrun,
  misaligned,
  race,
  uninitialised,
  unused_taint,
  endless,
  fused
};

template <Flaw kFlaw>
__global__ void norm(float* out, const float* x, float* rstds, int64_t stride, int64_t out_stride,
                     int width, float eps, int zero) {
  __shared__ float sums[3];
  x += blockIdx.x * stride;
  out += blockIdx.x * out_stride;
  float sum = 0;
  for (int i = threadIdx.x; i < width; i += 64) sum += x[i] * x[i];
  for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(0xffffffff, sum, step);
  if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = sum;  // race
  if (kFlaw != Flaw::race) __syncthreads();
  sum = sums[0] + sums[1];  // race

  if (kFlaw == Flaw::uninitialised) sum += sums[2 + zero];  // uninitialised
  if (kFlaw == Flaw::unused_taint) sum += __int_as_float(__float_as_int(sums[2 + zero]) & zero);
  if (kFlaw == Flaw::two_overruns && width % 2 == 0) sum += x[width];                 // overrun
  if (kFlaw == Flaw::two_overruns && width % 2 == 1) sum *= __ldg(x + width + zero);  // overrun
  const bool last = blockIdx.x == gridDim.x - 1 && threadIdx.x == 0;
  if (kFlaw == Flaw::write_past_end && last) out[width] = 0;
  if (kFlaw == Flaw::far_write) out[-300'000] = 0;  // far
  if (kFlaw == Flaw::scratch_overrun && last) rstds[gridDim.x] = 0;
  if (kFlaw == Flaw::misaligned && width > 2)
    sum += reinterpret_cast<const float2*>(x + 1)->x * reinterpret_cast<const float2*>(x + 1)->y;
  while (kFlaw == Flaw::endless && *static_cast<volatile float*>(sums) != -1) {  // endless
  }
  // Zero, unless the first product is fused into the subtraction.
  if (kFlaw == Flaw::fused) sum += 1e9F * fabsf(x[0] * x[0] - __fmul_rn(x[zero], x[0]));
  if (zero != 0) {
    out[1] = sum;  // never reached
  }

  const float rstd = rsqrtf(sum / width + eps);
  if (threadIdx.x == 0) rstds[blockIdx.x] = rstd;
  for (int i = threadIdx.x; i < width; i += 64) out[i] = x[i] * rstd;
}

// Which of the two accesses comes second depends on the width.
__global__ void trade(float* out, int width) {
  __shared__ float slot;
  if (threadIdx.x == 0) slot = 0;
  __syncthreads();
  if (threadIdx.x == width % 2 * 32) slot = 1;            // traded
  if (threadIdx.x == 32 - width % 2 * 32) out[0] = slot;  // traded
}

template <Flaw kFlaw>
void launch(const kernfuzz::KernelCall& call, int threads) {
  const auto x = call.input("x");
  int64_t rows = x.size(0);
  float* rstds = call.scratch<float>(rows);
  norm<kFlaw><<<rows, threads, 0, call.stream<cudaStream_t>()>>>(
      call.output("out"), x, rstds, x.stride(0), call.output("out").stride(0), x.size(1),
      call.number("eps"), 0);
  if (kFlaw == Flaw::none && threads == 64)
    call.report("rstd", {rstds, call.raw().device, 1, {kDLFloat, 32, 1}, &rows, nullptr, 0});
}

template <Flaw kFlaw>
void plain(const kernfuzz::KernelCall& call) {
  launch<kFlaw>(call, 64);
}

template <void (*kEnd)()>
void end_on_error(const kernfuzz::KernelCall& call) {
  plain<Flaw::far_write>(call);
  if (cudaDeviceSynchronize() != cudaSuccess) kEnd();
}

void race_either_way(const kernfuzz::KernelCall& call) {
  trade<<<1, 64>>>(call.output("out"), call.input("x").size(1));
}

void fail() { std::exit(1); }

void refuse_on_error(const kernfuzz::KernelCall& call) {
  launch<Flaw::none>(call, call.input("x").size(1) % 2 == 0 ? 64 : 2048);
  if (cudaGetLastError() != cudaSuccess) throw kernfuzz::Refusal("too many threads");
}

void unsupported_at_last(const kernfuzz::KernelCall& call) {
  cudaArray_t array = nullptr;
  const cudaChannelFormatDesc format{32, 0, 0, 0, cudaChannelFormatKindFloat};
  if (call.input("x").size(1) == 7 && cudaMallocArray(&array, &format, 8) != cudaSuccess) fail();
  plain<Flaw::none>(call);
}

template <bool kExits>
void allocate_too_much(const kernfuzz::KernelCall& call) {
  float* room = nullptr;
  if (cudaMalloc(&room, size_t{1} << 50) != cudaSuccess && kExits) fail();
  trade<<<1, 64>>>(room, call.input("x").size(1));
}

bool add(const char* name, kernfuzz::Kernel kernel, const std::string& more = "") {
  return kernfuzz::add_target(name,
                              R"({"op": "rms_norm", "dtypes": ["fp32"],
                                  "sizes": {"rows": {"max": 8}, "width": {"max": 300}})" +
                                  more + "}",
                              std::move(kernel));
}

const std::string kInPlace = R"(, "in_place": {"out": "x"})";

[[maybe_unused]] const bool added =
    add("in_place", plain<Flaw::none>, kInPlace + R"(, "takes": ["huge_strides", "offsets"])") &&
    add("in_place_past_end", plain<Flaw::write_past_end>, kInPlace) &&
    add("in_place_uninitialised", plain<Flaw::uninitialised>, kInPlace) &&
    add("in_place_race", plain<Flaw::race>, kInPlace) &&
    add("right", plain<Flaw::none>, R"(, "takes": ["huge_strides", "offsets"])") &&
    add("two_overruns", plain<Flaw::two_overruns>) &&
    add("write_past_end", plain<Flaw::write_past_end>) && add("far", plain<Flaw::far_write>) &&
    add("scratch_overrun", plain<Flaw::scratch_overrun>) &&
    add("misaligned", plain<Flaw::misaligned>) && add("race", plain<Flaw::race>) &&
    add("uninitialised", plain<Flaw::uninitialised>) &&
    add("unused_taint", plain<Flaw::unused_taint>) && add("endless", plain<Flaw::endless>) &&
    add("fused", plain<Flaw::fused>) && add("exits", end_on_error<fail>) &&
    add("aborts", end_on_error<std::abort>) && add("checked_launch", refuse_on_error) &&
    add("unchecked_launch", [](const auto& call) { launch<Flaw::none>(call, 2048); }) &&
    add("two_sided_race", race_either_way) && add("unsupported", unsupported_at_last) &&
    add("idle", [](const auto&) {}) && add("greedy", allocate_too_much<false>) &&
    add("greedy_exit", allocate_too_much<true>);

}  // namespace
