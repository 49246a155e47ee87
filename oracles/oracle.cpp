#include "oracles/oracle.hpp"

#include "oracles/ops.hpp"

namespace kernfuzz {
namespace {

template <auto kPlain, auto kTuned>
Expected tuned_or_plain(const Case& c, const Precision& precision, const OracleRequest& request) {
  if (request.method == Method::fastest) {
    if (std::optional<Expected> expected = kTuned(c, precision)) return std::move(*expected);
  }
  return kPlain(c, precision, request.kernel_out);
}

}  // namespace

Expected run_oracle(const Case& c, const Precision& precision, const OracleRequest& request) {
  using Oracle = Expected (*)(const Case&, const Precision&, const OracleRequest&);
  constexpr Oracle kSoftmax = tuned_or_plain<softmax_oracle, tuned_softmax_oracle>;
  constexpr Oracle kNorm = tuned_or_plain<norm_oracle, tuned_norm_oracle>;
  constexpr std::array<Oracle, kOpNames.size()> kOracles{attention_oracle, kSoftmax, kNorm, kNorm,
                                                         kNorm};
  return kOracles[static_cast<size_t>(c.op)](c, precision, request);
}

Expected run_oracle(const Case& c, const Precision& precision, const Tensor* kernel_out) {
  return run_oracle(c, precision, OracleRequest{kernel_out});
}

}  // namespace kernfuzz
