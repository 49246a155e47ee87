#include "oracles/shared_terms.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "oracles/rounding.hpp"

namespace kernfuzz {
namespace {

using std::abs;

/// Each element is an equation in c, and so is the range of each c. Gauss-Jordan elimination writes
/// every equation as a weighted sum of a few, the pivots. Any choice of pivots gives true bounds,
/// and those with the least error for their factor give the narrowest.
class Elimination {
 public:
  explicit Elimination(const SharedRow& row) : row_(row) {
    for (int64_t k = 0; k < terms_; ++k) {
      const SharedTerm& term = row.terms[k];
      std::ranges::copy(term.factor, column(k).begin());
      column(k)[width_ + k] = 1;
      most_[k] = std::max(abs(term.low), abs(term.high));
    }
    choose_pivots();
    narrow_coefficients();
  }

  /// Where the pivots put an equation's right side: within `slack` for the ranges of c, and
  /// `noise` for rounding. Both include the margin.
  struct Prediction {
    double centre = 0;
    double slack = 0;
    double noise = 0;
  };

  /// For an element, given the others. Its own rounding is part of the noise.
  Prediction predict(int64_t j) const {
    Prediction result{row_.base[j], 0, own_error(j, most_)};
    const int64_t own = pivot_number(j);
    if (own < terms_ && weight(width_ + own, own) == 0) return {0, INFINITY, result.noise};
    for_each_source(j, [&](int64_t i, double weight) { add(result, i, weight); });
    return result;
  }

  Relation relation_of(int64_t j, int64_t first) const {
    const Prediction p = predict(j);
    Relation relation{first + j, p.centre - p.slack - p.noise, p.centre + p.slack + p.noise};
    for_each_source(j, [&](int64_t i, double weight) {
      if (i >= width_ || weight == 0) return;
      relation.given.push_back(first + i);
      relation.weights.push_back(weight);
    });
    relation.is_of_range = pivot_number(j) < terms_;
    return relation;
  }

 private:
  std::span<double> column(int64_t k) { return std::span(weights_).subspan(k * count_, count_); }
  double weight(int64_t i, int64_t k) const { return weights_[k * count_ + i]; }

  /// `terms_` if it is no pivot.
  int64_t pivot_number(int64_t j) const { return std::ranges::find(pivots_, j) - pivots_.begin(); }

  double own_error(int64_t j, std::span<const double> coefficients) const {
    double error = row_.error[j];
    for (int64_t k = 0; k < terms_; ++k) {
      const std::vector<double>& e_factor = row_.terms[k].e_factor;
      if (!e_factor.empty()) error += coefficients[k] * e_factor[j];
    }
    return kMargin * error;
  }

  Prediction right_side(int64_t i, std::span<const double> coefficients) const {
    if (i < width_) {
      return {row_.seen[i] - row_.base[i], 0,
              own_error(i, coefficients) + (row_.e_seen.empty() ? 0 : row_.e_seen[i])};
    }
    const SharedTerm& term = row_.terms[i - width_];
    return {(term.low + term.high) / 2, (term.high - term.low) / 2, 0};
  }

  void add(Prediction& sum, int64_t i, double weight) const {
    if (weight == 0) return;
    const Prediction side = right_side(i, most_);
    sum.centre += weight * side.centre;
    sum.slack += abs(weight) * side.slack;
    // The second term is for the rounding of this sum, whose terms may be huge and cancel.
    sum.noise += abs(weight) * (side.noise + 0x1p-48 * (abs(side.centre) + side.slack));
  }

  /// A pivot follows from the range of its own c, and the other pivots.
  template <typename Visit>
  void for_each_source(int64_t j, Visit visit) const {
    const int64_t own = pivot_number(j);
    const double lever = own < terms_ ? weight(width_ + own, own) : 0;
    for (int64_t k = 0; k < terms_; ++k) {
      if (own == terms_) {
        visit(pivots_[k], weight(j, k));
      } else if (k == own) {
        visit(width_ + k, 1 / lever);
      } else {
        visit(pivots_[k], -weight(width_ + own, k) / lever);
      }
    }
  }

  // The choice takes each c to be as small as it may be, since its range can be vast.
  void choose_pivots() {
    std::vector<double> least(terms_);
    for (int64_t k = 0; k < terms_; ++k)
      least[k] = std::max({row_.terms[k].low, -row_.terms[k].high, 0.0});
    std::vector<double> sharpness(count_);
    for (int64_t i = 0; i < count_; ++i) {
      const Prediction side = right_side(i, least);
      sharpness[i] = 1 / (side.slack + side.noise + kFlush * kFlush);
    }
    for (int64_t k = 0; k < terms_; ++k) {
      const std::span<double> own = column(k);
      int64_t pivot = width_ + k;
      double best = abs(own[pivot]) * sharpness[pivot];
      for (int64_t i = 0; i < count_; ++i) {
        const double merit = abs(own[i]) * sharpness[i];
        if (merit > best) std::tie(best, pivot) = std::pair(merit, i);
      }
      pivots_[k] = pivot;
      const double inverse = 1 / own[pivot];
      for (double& entry : own) entry *= inverse;
      own[pivot] = 1;
      for (int64_t other = 0; other < terms_; ++other) {
        if (other == k) continue;
        const std::span<double> rest = column(other);
        const double times = rest[pivot];
        for (int64_t i = 0; i < count_; ++i) rest[i] -= times * own[i];
      }
    }
  }

  // A smaller c means less error in the pivots, and so a narrower range for c in turn.
  void narrow_coefficients() {
    constexpr int kMostPasses = 64;
    bool narrows = true;
    for (int pass = 0; narrows && pass < kMostPasses; ++pass) {
      narrows = false;
      for (int64_t k = 0; k < terms_; ++k) {
        Prediction c;
        for (int64_t p = 0; p < terms_; ++p) add(c, pivots_[p], weight(width_ + k, p));
        const double most = abs(c.centre) + c.slack + c.noise;
        narrows = narrows || most < most_[k] / 2;
        most_[k] = std::min(most_[k], most);
      }
    }
  }

  const SharedRow& row_;
  const int64_t width_ = std::ssize(row_.seen);
  const int64_t terms_ = std::ssize(row_.terms);
  const int64_t count_ = width_ + terms_;  ///< The equations: elements, and then ranges.
  std::vector<double> weights_ =
      std::vector<double>(terms_ * count_);  ///< A column for each pivot.
  std::vector<int64_t> pivots_ = std::vector<int64_t>(terms_);
  std::vector<double> most_ = std::vector<double>(terms_);  ///< The greatest magnitude of each c.
};

}  // namespace

void narrow_row(const SharedRow& row, int64_t first, Reference& output) {
  const int64_t width = std::ssize(row.seen);
  const auto e_seen = [&](int64_t j) { return row.e_seen.empty() ? 0 : row.e_seen[j]; };
  for (int64_t j = 0, i = first; j < width; ++j, ++i) {
    const double error = abs(row.seen[j] - output.value[i]);
    if (!std::isfinite(error) || error > kMargin * output.bound[i] + e_seen(j)) return;
  }
  const Elimination elimination(row);
  int64_t worst = -1;
  double worst_excess = 1;
  for (int64_t j = 0, i = first; j < width; ++j, ++i) {
    const auto [centre, slack, noise] = elimination.predict(j);
    const double nearest = std::clamp(row.seen[j], centre - slack, centre + slack);
    const double excess = abs(row.seen[j] - nearest) / (noise + e_seen(j));
    if (excess > worst_excess) std::tie(worst, worst_excess) = std::pair(j, excess);
    if (excess > 1) {
      std::tie(output.value[i], output.bound[i]) = std::pair(nearest, noise / kMargin);
    } else if (const double bound = slack + noise / kMargin; bound < output.bound[i] / 2) {
      // The slack counts in full, since a right kernel may lie at the very end of a range.
      std::tie(output.value[i], output.bound[i]) = std::pair(centre, bound);
      output.size[i] = std::max(output.size[i], abs(centre));
    }
  }
  if (worst >= 0) output.relations.push_back(elimination.relation_of(worst, first));
}

}  // namespace kernfuzz
