// Q, K and V as codes and scales. The oracles compute on the codes, which are exact:
//   s = (scale q_scale k_scale) q.k,  out = v_scale (w V)
#pragma once

#include <functional>

#include "oracles/attention/frame.hpp"

namespace kernfuzz {

/// Whether the case has a scale, or a Q, K or V in a dtype other than its own.
bool has_codes(const Case& c);
/// The tensor whose scale serves `operand`, which is "q", "k" or "v"; null for a scale of 1.
const Tensor* scale_tensor(const Case& c, std::string_view operand);
/// The number by which the codes of this head of an operand are multiplied.
double head_scale(const Case& c, std::string_view operand, int64_t head);

class CodeScales {
 public:
  /// Widens the frame's errors by those of the scales.
  CodeScales(AttentionFrame& frame, const Precision& precision);

  /// Sets the frame's scale to the greatest of the group's heads.
  void open(const HeadGroup& group);
  /// Computes the group's queries with `attend`, unless that returns false, and scales the results.
  bool compute(HeadGroup& group, const std::function<bool(HeadGroup&)>& attend);

 private:
  double score_scale(int64_t head, int64_t kv_head) const;
  double longest_key(const HeadGroup& group) const;
  void scale_row(const Query& query, double longest_key);

  AttentionFrame& f_;
  double plain_scale_;
  double e_value_ = 0;  ///< The relative error of an element of V.
  // What an element of each operand may lose by underflow, once scaled.
  double q_floor_ = 0;
  double k_floor_ = 0;
  double v_floor_ = 0;
};

}  // namespace kernfuzz
