#include "bench/usual_test.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/cases/case_file.hpp"

namespace kernfuzz {
namespace {

/// The members of "params" and of "tensors".
using Sketch = std::pair<std::string, std::string>;

std::string qkv(std::string_view q, std::string_view kv) {
  return fmt::format(R"("q": {{"shape": {0}}}, "k": {{"shape": {1}}}, "v": {{"shape": {1}}})", q,
                     kv);
}

std::vector<Sketch> attention_sketches() {
  const std::string square = qkv("[2, 2, 256, 64]", "[2, 2, 256, 64]");
  return {{"", square},
          {R"("causal": "top_left")", square},
          {R"("causal": "bottom_right")", qkv("[1, 2, 128, 128]", "[1, 2, 256, 128]")},
          {R"("causal": "top_left", "window": [64, 0])", square},
          {R"("scale": 0.25)", square},
          {R"("softcap": 30)", square},
          {"", qkv("[1, 4, 128, 64]", "[1, 2, 128, 64]")},
          {"", square + R"(, "key_mask": {"shape": [2, 256], "runs": [[448, 1], [64, 0]]})"},
          {"", square + R"(, "mask": {"shape": [256, 256]})"},
          {"", square + R"(, "bias": {"shape": [2, 2, 256, 256]})"},
          {"", square + R"(, "alibi_slopes": {"shape": [2], "values": [0.25, 0.0625]})"},
          {"", square + R"(, "sinks": {"shape": [2]})"},
          {R"("cu_seqlens_q": [0, 128, 384], "cu_seqlens_k": [0, 128, 384])",
           qkv("[384, 2, 64]", "[384, 2, 64]")},
          {R"("page_table": [[2, 0], [1, 3]], "seqused_k": [256, 192])",
           qkv("[2, 2, 1, 64]", "[4, 2, 128, 64]")},
          {R"("page_table": [[2, 0], [1, 3]], "seqused_k": [256, 192], "cu_seqlens_q": [0, 64, 65],
              "causal": "bottom_right")",
           qkv("[65, 2, 64]", "[4, 2, 128, 64]")},
          {R"("page_table": [[2, 0], [1, 3]], "seqused_k": [256, 192])",
           R"("q": {"shape": [2, 2, 1, 64]}, "k": {"shape": [4, 2, 128, 64], "dtype": "fp8_e4m3"},
              "v": {"shape": [4, 2, 128, 64], "dtype": "fp8_e4m3"},
              "k_scale": {"shape": [1], "values": [0.5]}, "v_scale": {"shape": [1], "values": [0.5]})"},
          {R"("page_table": [[2, 0], [1, 3]], "seqused_k": [128, 96], "shared_kv": true)",
           R"("q": {"shape": [2, 16, 1, 576]}, "k": {"shape": [4, 1, 64, 576]},
              "v": {"shape": [4, 1, 64, 512]})"}};
}

std::vector<Sketch> sketches_of(const Op* op) {
  if (op->name == "attention") return attention_sketches();
  if (op->name == "merge_states")
    return {{"", R"("parts": {"shape": [8, 16, 4, 64]}, "part_lse": {"shape": [8, 16, 4]})"}};
  const std::string x = R"("x": {"shape": [64, 1024]})";
  if (op->name == "softmax") {
    return {{"", x},
            {R"("log": true)", x},
            {R"("axis": 0)", x},
            {"", x + R"(, "mask": {"shape": [64, 1024]})"}};
  }
  if (op->name == "group_norm") {
    return {
        {R"("groups": 8)",
         R"("x": {"shape": [4, 64, 16, 16]}, "weight": {"shape": [64]}, "bias": {"shape": [64]})"}};
  }
  const std::string affine = x + R"(, "weight": {"shape": [1024]}, "bias": {"shape": [1024]})";
  return {
      {"", R"("x": {"shape": [16, 4096]})"},
      {"", affine},
      {R"("weight_offset": 1)", affine},
      {"", affine + R"(, "residual": {"shape": [64, 1024]})"},
      {"",
       affine +
           R"(, "residual": {"shape": [64, 1024]}, "grad_residual_out": {"shape": [64, 1024]})"},
      {"", x + R"(, "mod_scale": {"shape": [4, 1024]}, "mod_shift": {"shape": [4, 1024]})"}};
}

}  // namespace

UsualTest::UsualTest(Job& job, const Target& correct) {
  const Op* op = correct.domain.declaration().op;
  for (const DType dtype : kFloatTypes) {
    double& looseness = looseness_[dtype] = 1;
    for (const auto& [params, tensors] : sketches_of(op)) {
      Case c =
          parse_case_file(
              fmt::format(
                  R"({{"format": 1, "op": "{}", "dtype": "{}", "params": {{{}}}, "tensors": {{{}}}}})",
                  name_of(op), name_of(dtype), params, tensors))
              .content;
      if (const auto& ways = correct.domain.declaration().quantize; !ways.empty())
        c.params.quantize = ways[examples_.size() % ways.size()];
      if (c.params.quantize.format != QuantFormat::none &&
          c.params.quantize.block == Quantize::kGiven)
        c.tensors["given_scale"] = filled(DType::fp32, {1}, 0.0625F);
      if (!correct.domain.admits(c)) drop_backward(c);
      if (!correct.domain.admits(c)) continue;
      const Case called = correct.domain.as_called(c);
      examples_.push_back({called, run_oracle(called, {})});
      const double error = error_of(job, correct, examples_.back());
      if (std::isinf(error)) throw TargetError(correct.label + " fails the usual test");
      while (looseness < error) looseness *= 2;
    }
  }
}

double UsualTest::error_of(Job& job, const Target& target, const Example& example) {
  constexpr std::array kRelative{1.3e-6, 1e-3, 1.6e-2};
  constexpr double kAbsolute = 1e-5;
  const Case& c = example.called;
  const Reply reply = job.subject(target, Seconds(2)).call(c, {});
  // Guard pages and a look at the inputs are no part of a usual test.
  if (const auto fault = reply.any_fault()) return fault->tensor.empty() ? INFINITY : 0;
  double worst = reply.has_results() ? 0 : INFINITY;
  for (const auto& [name, tensor] : reply.results.outputs) {
    const std::vector<double>& right = example.expected.outputs.at(name).value;
    for (size_t i = 0; i < right.size(); ++i) {
      if (tensor.values[i] == right[i]) continue;
      const double error =
          std::abs(tensor.values[i] - right[i]) /
          (kAbsolute + kRelative[static_cast<size_t>(c.dtype)] * std::abs(right[i]));
      worst = std::isnan(error) ? INFINITY : std::max(worst, error);
    }
  }
  return worst;
}

bool UsualTest::fails(Job& job, const Target& target) const {
  return std::ranges::any_of(examples_, [&](const Example& example) {
    return error_of(job, target, example) > looseness_.at(example.called.dtype);
  });
}

}  // namespace kernfuzz
