// The stages that kernels fuse around a norm, in their order:
//   before:  dropout of x;  the add of the residual;  with gate_first, times act(gate)
//   after:   otherwise, times act(gate);  SiLU of the result itself;  rotation
#pragma once

#include <optional>
#include <vector>

#include "oracles/dropout.hpp"
#include "oracles/norm/oracle.hpp"

namespace kernfuzz {

inline bool has_activation(const Case& c) { return c.params.activation != 0; }
inline bool has_stages(const Case& c) {
  return has_dropout(c) || has_activation(c) || c.has("gate") || c.has("cos");
}

/// The pairs of a row that are rotated; 0 if none are.
inline int64_t rotated_pairs(const Case& c) { return c.has("cos") ? c.at("cos").shape[1] : 0; }

/// A value, a bound on a kernel's error in it, and the sum of its terms' magnitudes.
struct Bounded {
  double value = 0;
  double error = 0;
  double size = 0;
};

/// Takes one row at a time, through these functions in their order. Each `i` is an index in x. A
/// stage that the case lacks changes nothing.
class NormStages {
 public:
  NormStages(const Case& c, const Precision& precision, const OracleRequest& request,
             Expected& expected);

  /// x, after dropout.
  Bounded dropped(int64_t i);
  /// From the sum with the residual to what is normalised.
  Bounded gated_sum(int64_t i, Bounded sum);
  /// Takes a row of `out` through the stages after the norm, and its gradient back through them.
  void finish_row(int64_t row, Reference& out);

  /// The gradient of the norm's own result.
  Bounded upstream(int64_t i) const { return upstream_[i % width_]; }
  /// From the gradient of what is normalised to that of the sum.
  Bounded back_to_sum(int64_t i, Bounded gradient);
  /// From that to the gradient of x.
  Bounded back_to_x(int64_t i, Bounded gradient);

 private:
  /// An activation and its derivative.
  struct Activated {
    Bounded value;
    Bounded slope;
    double argument;
  };

  Bounded rounded(Bounded a);
  Bounded times(Bounded a, Bounded b);
  Bounded times(Bounded a, const Activated& by, Bounded Activated::* part);
  Activated activate(double argument, bool is_silu);
  Activated gate_at(int64_t i);
  Activated silu_of(Bounded y);
  Bounded dropout_factor(int64_t i);
  void rotate(int64_t row, double direction, std::vector<Bounded>& values);
  void backward(int64_t row);

  const Case& case_;
  Expected& expected_;
  const Tensor& x_ = case_.at("x");
  const Tensor* gate_ = case_.find("gate");
  const Tensor* grad_out_ = case_.find("grad_out");
  const bool gate_before_ = gate_ != nullptr && case_.params.gate_first;
  const bool gate_after_ = gate_ != nullptr && !gate_before_;
  const int64_t width_ = norm_rows(case_).width;
  DType mid_;  ///< What products are rounded to.
  double exp_error_;
  Reference* grad_gate_;
  std::optional<Dropout> dropout_;

  // Of the current row.
  std::vector<Bounded> ungated_;  ///< What the gate multiplies.
  std::vector<Activated> activated_;
  std::vector<Bounded> results_;
  std::vector<Bounded> upstream_;
};

/// What is normalised, in the order of x.
std::vector<double> normalised_input(const Case& c);

}  // namespace kernfuzz
