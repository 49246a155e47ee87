#pragma once

#include <functional>

#include "oracles/attention/frame.hpp"

namespace kernfuzz {

/// The type in which errors and sizes are multiplied. Values are always FP64.
enum class BoundType : uint8_t { fp32, fp64 };

/// Computes the queries of a group in blocks. False if a bound did not fit FP32, which leaves the
/// frame spoiled.
using BlockAttention = std::function<bool(HeadGroup&)>;

/// The frame's inputs must be finite, but for a bias or sink of -inf.
BlockAttention attention_in_blocks(AttentionFrame& frame, BoundType type);

}  // namespace kernfuzz
