// The oracles of each op. `run_oracle` picks among them.
//
// A plain oracle reads like the formulas, and takes any valid case. A tuned one gives the same
// answer from vectors and matrix products, and leaves to the plain one what it cannot.
#pragma once

#include <optional>

#include "oracles/oracle.hpp"

namespace kernfuzz {

enum class Method : uint8_t { fastest, plain };

/// What a kernel returned, as far as it is known, and how much of a case to compute.
struct OracleRequest {
  const Tensor* kernel_out = nullptr;
  const Tensors* kernel_outputs = nullptr;
  int64_t sample_above = kSampleAbove;
  Method method = Method::fastest;
};

Expected run_oracle(const Case& c, const Precision& precision, const OracleRequest& request);

Expected attention_oracle(const Case& c, const Precision& precision, const Tensor* kernel_out);
Expected attention_oracle(const Case& c, const Precision& precision, const OracleRequest& request);
Expected softmax_oracle(const Case& c, const Precision& precision, const Tensor* kernel_out);
Expected norm_oracle(const Case& c, const Precision& precision, const Tensor* kernel_out);

/// Empty for input that is not finite, or otherwise extreme in a way that they do not follow.
std::optional<Expected> tuned_softmax_oracle(const Case& c, const Precision& precision);
std::optional<Expected> tuned_norm_oracle(const Case& c, const Precision& precision);

}  // namespace kernfuzz
