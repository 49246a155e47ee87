// Dropout. Any mask is right, so results are judged given the one that the kernel returns, and the
// mask itself only by its statistics.
#pragma once

#include <optional>
#include <string>

#include "oracles/oracle.hpp"

namespace kernfuzz {

inline constexpr std::string_view kKeptOutput = "dropout_mask";

inline bool has_dropout(const Case& c) { return c.params.dropout_p > 0; }

/// What an oracle multiplies each element by: 0, or 1 / (1 - p).
class Dropout {
 public:
  /// The mask is the kernel's, if the request or the case has it, and otherwise a fixed example.
  /// It is added to the outputs.
  Dropout(const Case& c, const OracleRequest& request, const Shape& shape, Expected& expected);

  double scale() const { return scale_; }
  double factor(int64_t i) const { return kept_.value[i] * scale_; }

  /// The relative error of multiplying by that in FP32, with an approximate reciprocal.
  static constexpr double kError = 6 * 0x1p-24;

 private:
  const Reference& kept_;
  double scale_;
};

/// The case with the kernel's mask among its tensors, for code that hands an oracle only a case.
/// It is then not valid, until `without_kernel_mask` takes that out again.
Case with_kernel_mask(Case called, const Tensors& outputs);
Case without_kernel_mask(Case c);
/// Whether two calls drew the same mask, or drew none.
bool same_kernel_mask(const Tensors& a, const Tensors& b);

/// A sum of some elements of a mask, which lies this near to `expected` if they are drawn fairly.
struct KeptCount {
  std::vector<int64_t> elements;
  double expected;
  double tolerance;
};

struct MaskFlaw {
  enum class Kind : uint8_t { share, repeats };

  Kind kind;
  std::string detail;
  double excess;    ///< The evidence, over the least that fails.
  KeptCount count;  ///< The flaw, as an exported test can assert it.
};

/// What a fair draw cannot explain. `reference` is the oracle's, in which an element that has no
/// effect, such as that of a masked key, has an infinite bound and does not count.
std::optional<MaskFlaw> mask_flaw(const Reference& reference, const Tensor& seen, double p,
                                  const Precision& precision);
/// Of all the elements that count.
KeptCount kept_count(const Reference& reference, double p, const Precision& precision);

}  // namespace kernfuzz
