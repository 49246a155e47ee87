// An adapter to start from. Put your kernel in place of this one, and run: kernfuzz fuzz THIS_FILE
// It runs on a GPU if there is one, and is emulated if not. Every tensor is in device memory.
// To have more dtypes, options, layouts or the backward pass tested, add them to the declaration.
#include <kernfuzz/target.hpp>

// One block for each token and head. Each thread works out the weights for itself.
__global__ void merge_states(float* out, float* lse, const float* parts, const float* part_lse,
                             int64_t splits, int64_t width) {
  const int64_t row = blockIdx.x;
  const int64_t rows = gridDim.x;
  float top = -INFINITY;
  for (int64_t part = row; part < splits * rows; part += rows) top = fmaxf(top, part_lse[part]);
  for (int64_t i = threadIdx.x; i < width; i += blockDim.x) {
    float sum = 0;
    float merged = 0;
    for (int64_t part = row; part < splits * rows; part += rows) {
      if (part_lse[part] == -INFINITY) continue;  // an empty part may hold anything
      const float weight = expf(part_lse[part] - top);
      sum += weight;
      merged += weight * parts[part * width + i];
    }
    out[row * width + i] = sum == 0 ? 0 : merged / sum;
    if (i == 0) lse[row] = top + logf(sum);
  }
}

KERNFUZZ_TARGET("my_merge_states", R"({"op": "merge_states", "dtypes": ["fp32"]})", call) {
  const auto parts = call.input("parts");
  merge_states<<<parts.size(1) * parts.size(2), 32, 0, call.stream<cudaStream_t>()>>>(
      call.output("out"), call.output("lse"), parts, call.input("part_lse"), parts.size(0),
      parts.size(3));
}
