#include "fuzz/verify/accuracy.hpp"

#include <algorithm>
#include <cmath>

#include "oracles/dropout.hpp"

namespace kernfuzz {
namespace {

ErrorShares shares_of(const Tensor& seen, Reference reference, const Conventions& conventions) {
  const std::vector<bool> undefined = apply_conventions(conventions, reference);
  ErrorShares shares;
  double count = 0;
  for (size_t i = 0; i < seen.values.size(); ++i) {
    const double right = reference.value[i];
    const double share = (seen.values[i] - right) / reference.bound[i];
    if (undefined[i] || !std::isfinite(share) || std::isinf(reference.bound[i])) continue;
    ++count;
    shares.size += std::abs(share);
    shares.worst = std::max(shares.worst, std::abs(share));
    shares.bias += share;
    if (right != 0) shares.outward += right > 0 ? share : -share;
  }
  for (double* sum : {&shares.size, &shares.bias, &shares.outward}) *sum /= std::max(count, 1.0);
  return shares;
}

void add_shares(ErrorShares& total, const ErrorShares& more) {
  total.size += more.size;
  total.worst = std::max(total.worst, more.worst);
  total.bias += more.bias;
  total.outward += more.outward;
}

}  // namespace

Accuracy measure_accuracy(const Pair& pair, const Case& c, const PairVerdict& both) {
  if (has_dropout(c)) return {};  // each kernel may draw its own mask
  const Declaration& old = pair.before.domain().declaration();
  const Case called = pair.before.domain().as_called(c);
  // Where conventions leave an output undefined for only one, their gradients differ by right.
  const Case other = pair.after.domain().as_called(c);
  for (const Output& output : c.op->outputs) {
    const Tensor* gradient = called.find(output.gradient);
    if (gradient != nullptr && other.has(output.gradient) &&
        !same_bits(*gradient, *other.find(output.gradient)))
      return {};
  }
  const Expected expected = run_oracle(called, old.precision);
  Accuracy accuracy;
  for (const OutputSpec& spec : output_specs(called, old)) {
    if (!both.after_results.outputs.contains(spec.name)) continue;
    const Tensor& before = both.before_results.outputs.at(spec.name);
    const Tensor& after = both.after_results.outputs.at(spec.name);
    if (before.values.empty()) continue;
    OutputAccuracy& own = accuracy.emplace_back(OutputAccuracy{spec.name, 1});
    own.elements = std::ssize(before.values);
    for (int64_t i = 0; i < own.elements; ++i) {
      if (std::bit_cast<uint32_t>(before.values[i]) == std::bit_cast<uint32_t>(after.values[i]))
        ++own.identical_elements;
    }
    own.identical_cases = own.identical_elements == own.elements ? 1 : 0;
    const Reference& reference = expected.outputs.at(spec.name);
    own.before = shares_of(before, reference, old.conventions);
    own.after = shares_of(after, reference, pair.after.domain().declaration().conventions);
  }
  return accuracy;
}

void add_accuracy(Accuracy& total, const Accuracy& more) {
  for (const OutputAccuracy& own : more) {
    auto sum = std::ranges::find(total, own.output, &OutputAccuracy::output);
    if (sum == total.end()) sum = total.insert(sum, {own.output});
    sum->cases += own.cases;
    sum->identical_cases += own.identical_cases;
    sum->elements += own.elements;
    sum->identical_elements += own.identical_elements;
    add_shares(sum->before, own.before);
    add_shares(sum->after, own.after);
  }
}

}  // namespace kernfuzz
