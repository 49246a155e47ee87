// An adapter to start from. Put your kernel in place of this one, and run: kernfuzz fuzz THIS_FILE
// To have more dtypes, options, layouts or the backward pass tested, add them to the declaration.
#include <algorithm>
#include <cmath>
#include <kernfuzz/target.hpp>

// A row is one token and head.
static void merge_states(float* out, float* lse, const float* parts, const float* part_lse,
                         int64_t splits, int64_t rows, int64_t width) {
  for (int64_t row = 0; row < rows; ++row, out += width) {
    float top = -INFINITY;
    for (int64_t part = row; part < splits * rows; part += rows)
      top = std::fmax(top, part_lse[part]);
    float sum = 0;
    std::fill_n(out, width, 0.0F);
    for (int64_t part = row; part < splits * rows; part += rows) {
      if (part_lse[part] == -INFINITY) continue;  // an empty part may hold anything
      const float weight = std::exp(part_lse[part] - top);
      sum += weight;
      for (int64_t i = 0; i < width; ++i) out[i] += weight * parts[part * width + i];
    }
    for (int64_t i = 0; i < width && sum != 0; ++i) out[i] /= sum;
    lse[row] = top + std::log(sum);
  }
}

KERNFUZZ_TARGET("my_merge_states", R"({"op": "merge_states", "dtypes": ["fp32"]})", call) {
  const auto parts = call.input("parts");
  merge_states(call.output("out"), call.output("lse"), parts, call.input("part_lse"), parts.size(0),
               parts.size(1) * parts.size(2), parts.size(3));
}
