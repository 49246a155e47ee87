#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <string>
#include <vector>

#include <algorithm>
#include "core/cases/case_file.hpp"
#include "core/cases/outputs.hpp"
#include "core/cases/quantize.hpp"
#include "core/cases/schema.hpp"
#include "properties/generate/generators.hpp"

namespace kernfuzz {

inline const Op* op_named(std::string_view name) {
  return &*std::ranges::find(all_ops(), name, &Op::name);
}

inline std::vector<const Op*> every_op() {
  std::vector<const Op*> ops;
  for (const Op& op : all_ops()) ops.push_back(&op);
  return ops;
}

/// The common conditions that no case of the op can meet, by its schema.
inline Names impossible_conditions(const Op* op) {
  const auto count = [&](auto test) { return std::ranges::count_if(op->inputs, test); };
  Names names;
  if (count([](const Input& i) { return i.dtype.kind == DTypeRule::Kind::case_or_fp32; }) == 0)
    names.emplace_back("mixed_dtypes");
  if (count([](const Input& i) { return i.is_differentiable(); }) == 1)
    names.emplace_back("some_gradients");
  if (count([](const Input& i) { return i.role == Role::mask; }) == 0)
    names.emplace_back("mask_encoding");
  return names;
}

/// A suite that runs once for each op, on a target that takes everything.
class EveryOp : public testing::TestWithParam<const Op*> {
 protected:
  /// `count` generated cases of one RapidCheck size.
  std::vector<Case> sample(int count, int size) const {
    const rc::Gen<Case> generator = cases(domain);
    std::vector<Case> result;
    result.reserve(count);
    for (int i = 0; i < count; ++i) result.push_back(generator(rc::Random(i), size).value());
    return result;
  }

  Domain domain{full_declaration(GetParam())};
};

#define RUN_FOR_EVERY_OP(suite)                                      \
  INSTANTIATE_TEST_SUITE_P(Op, suite, testing::ValuesIn(every_op()), \
                           [](const auto& op) { return std::string(name_of(op.param)); })

/// Reads the members of a case file that come after "format".
inline Case case_from(const std::string& members) {
  return parse_case_file(R"({"format": 1, )" + members + "}").content;
}

inline Case corpus_case(const std::string& name) {
  return read_case_file(Path(KERNFUZZ_CORPUS_DIR) / name).content;
}

/// The codes and scales of the exact result, by each format's own rule.
inline void quantize_ideally(const Case& called, Tensors& outputs) {
  const Quantize& q = called.params.quantize;
  Case plain = called;
  plain.params.quantize = {};
  const std::vector<double> y = run_oracle(plain, {}).outputs.at("out").value;
  const auto number = [&](const char* name, double absent) {
    return called.has(name) ? called.at(name).values[0] : absent;
  };
  const double global = number("global_scale", 1);
  Tensor& codes = outputs.at("out");
  const ScaleGrid grid(q, std::ssize(y) / codes.shape.back(), codes.shape.back());
  for (int64_t n = 0; n * grid.block < std::ssize(y); ++n) {
    double scale = number("given_scale", 0);
    double amax = 0;
    for (const double value : std::span(y).subspan(n * grid.block, grid.block)) {
      if (std::isnan(value) || std::abs(value) > amax) amax = std::abs(value);
    }
    if (q.block != Quantize::kGiven) {
      scale = std::min(amax, number("amax_limit", INFINITY)) * global / largest(codes.dtype);
      if (q.rounding == ScaleRounding::up)
        scale = std::max(std::exp2(std::ceil(std::log2(scale))), 0x1p-127);
      scale = saturate(scale_dtype(q), scale);
      outputs.at("out_scale").values[grid.at(n / grid.per_row, n % grid.per_row)] =
          static_cast<float>(scale);
    }
    for (int64_t i = n * grid.block; i < (n + 1) * grid.block; ++i)
      codes.values[i] = scale == 0 ? 0 : saturate(codes.dtype, y[i] * global / scale);
  }
}

/// What a perfect kernel would return: the oracle's values, rounded once.
inline Results ideal_results(const Case& called) {
  const Expected expected = run_oracle(called, {});
  Declaration all_outputs{called.op};
  for (const Output& output : called.op->outputs) all_outputs.outputs.emplace_back(output.name);
  Results results;
  for (const OutputSpec& spec : output_specs(called, all_outputs)) {
    Tensor& tensor = results.outputs[spec.name] = {spec.dtype, spec.shape};
    for (const double value : expected.outputs.at(spec.name).value)
      tensor.values.push_back(round_to(spec.dtype, value));
  }
  if (called.params.quantize != Quantize{}) quantize_ideally(called, results.outputs);
  return results;
}

class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::string name = testing::TempDir() + "kernfuzz-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot create " + name);
    path_ = name;
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const Path& path() const { return path_; }

 private:
  Path path_;
};

}  // namespace kernfuzz
