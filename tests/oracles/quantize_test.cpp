// Which codes and scales pass. The right ones here are worked out by hand from each format's rule.
#include "core/cases/quantize.hpp"
#include "core/base/error.hpp"
#include "properties/check/examine.hpp"
#include "tests/support/fixtures.hpp"

namespace kernfuzz {
namespace {

/// With x all ones and no eps, the result is the weight.
Case quantized(const std::string& way, std::vector<float> weight, int64_t rows = 1,
               const std::string& more = "") {
  Case c = case_from(fmt::format(R"("op": "rms_norm", "dtype": "fp32", "call": {{"gradients": []}},
      "params": {{"eps": 0, "quantize": {0}}},
      "tensors": {{"x": {{"shape": [{1}, {2}], "runs": [[{3}, 1]]}}, "weight": {{"shape": [{2}]}}{4}}})",
                                 way, rows, weight.size(), rows * std::ssize(weight), more));
  c.at("weight").values = std::move(weight);
  return c;
}

std::vector<float> padded(std::vector<float> values, size_t size) {
  values.resize(size);
  return values;
}

/// The outputs that fail.
Names failing(const Case& c, const std::vector<float>& codes, const std::vector<float>& scales = {},
              Precision precision = {}) {
  Declaration declaration{.op = c.op, .outputs = {"out_scale"}, .precision = precision};
  Results results;
  for (const OutputSpec& spec : output_specs(c, declaration))
    results.outputs[spec.name] = {spec.dtype, spec.shape, spec.name == "out" ? codes : scales};
  Names outputs;
  for (const Failure& failure : judge(c, declaration, results).failures)
    outputs.push_back(failure.symptom.output);
  return outputs;
}

TEST(QuantizedOutput, ACodeMayFallEitherWayOnlyOnATie) {
  const Case c = quantized(R"({"format": "fp8_e4m3", "scale": "row"})", {896, 34, -34.1, 0.007});
  EXPECT_EQ(failing(c, {448, 16, -18, 0x1p-8}, {2}), Names{});
  EXPECT_EQ(failing(c, {448, 18, -18, 0x1p-8}, {2}), Names{});
  EXPECT_EQ(failing(c, {448, 15, -18, 0x1p-8}, {2}), Names{"out"});
  EXPECT_EQ(failing(c, {448, 16, -16, 0x1p-8}, {2}), Names{"out"});
  EXPECT_EQ(failing(c, {448, 16, -18, 0x1p-9}, {2}), Names{"out"});
  EXPECT_EQ(failing(c, {448, 16, -18, 0x1p-8}, {2.001}), Names{"out_scale"});
}

TEST(QuantizedOutput, AResultThatIsRoundedFirstMustBeDeclared) {
  Case c = quantized(R"({"format": "int8", "scale": "given"})", {100.5, -300}, 1,
                     R"(, "given_scale": {"shape": [1], "values": [0.999]})");
  change_dtype(c, DType::bf16);
  EXPECT_EQ(failing(c, {101, -128}), Names{});
  EXPECT_EQ(failing(c, {101, -127}), Names{});
  EXPECT_EQ(failing(c, {100, -128}), Names{"out"});
  EXPECT_EQ(failing(c, {100, -128}, {}, {.narrow_products = true}), Names{});
  EXPECT_EQ(failing(c, {97, -128}, {}, {.narrow_products = true}), Names{"out"});
}

TEST(QuantizedOutput, Nvfp4CodesFollowTheScaleThatWasStored) {
  // 4 x 25.5 / 6 is 17, a tie of E4M3. 19.9 x 4 is 4.975 of 16, and 4.42 of 18; 10.4 x 4 is 2.6
  // and 2.31.
  const Case c = quantized(R"({"format": "nvfp4"})", padded({25.5, 19.9, 10.4}, 16), 1,
                           R"(, "global_scale": {"shape": [1], "values": [4]})");
  EXPECT_EQ(failing(c, padded({6, 4, 3}, 16), {16}), Names{});
  EXPECT_EQ(failing(c, padded({6, 4, 2}, 16), {18}), Names{});
  EXPECT_EQ(failing(c, padded({6, 4, 2}, 16), {16}), Names{"out"});
  EXPECT_EQ(failing(c, padded({6, 4, 2}, 16), {20}), Names{"out_scale"});
}

TEST(QuantizedOutput, AnMxScaleFollowsItsRounding) {
  const std::vector<float> y = padded({7, 1.1}, 32);
  const Case up = quantized(R"({"format": "mxfp4"})", y);
  const Case down = quantized(R"({"format": "mxfp4", "scale_rounding": "down"})", y);
  EXPECT_EQ(failing(up, padded({4, 0.5}, 32), {2}), Names{});
  EXPECT_EQ(failing(down, padded({6, 1}, 32), {1}), Names{});
  EXPECT_EQ(failing(up, padded({6, 1}, 32), {1}), Names{"out_scale"});
}

TEST(QuantizedOutput, ABlockOfZerosMayHaveAnyFiniteScale) {
  const Case c = quantized(R"({"format": "fp8_e4m3", "scale": 2})", {0, 0, 448, 1});
  EXPECT_EQ(failing(c, {0, 0, 448, 1}, {0, 1}), Names{});
  EXPECT_EQ(failing(c, {0, 0, 448, 1}, {123, 1}), Names{});
  EXPECT_EQ(failing(c, {0, 1, 448, 1}, {123, 1}), Names{"out"});
  EXPECT_EQ(failing(c, {0, NAN, 448, 1}, {0, 1}), Names{"out"});
  EXPECT_EQ(failing(c, {0, 0, 448, 1}, {INFINITY, 1}), Names{"out_scale"});
}

TEST(QuantizedOutput, ScalesLieInPaddedTiles) {
  const Case c =
      quantized(R"({"format": "nvfp4", "scale_layout": "128x4"})", std::vector<float>(80, 6), 130);
  const Reference scales = run_oracle(c, {}).outputs.at("out_scale");
  ASSERT_EQ(scales.shape, (Shape{256, 8}));
  EXPECT_EQ(std::ranges::count(scales.value, 1), 130 * 5);
  EXPECT_EQ(scales.spare.size(), 256 * 8 - 130 * 5);
  const ScaleGrid grid(c.params.quantize, 130, 80);
  EXPECT_EQ((Shape{grid.at(0, 3), grid.at(32, 0), grid.at(1, 0), grid.at(0, 4), grid.at(129, 4)}),
            (Shape{3, 4, 16, 512, 1024 + 512 + 16}));
}

TEST(QuantizedOutput, EveryCodeThatIsOneStepOffIsFoundAwayFromATie) {
  Declaration declaration = full_declaration(op_named("rms_norm"));
  declaration.required = {"quantize"};
  declaration.gradients = {};
  const Domain domain(declaration);
  int64_t tried = 0;
  int64_t found = 0;
  for (int number = 0; number < 600; ++number) {
    const Case c = domain.as_called(cases(domain)(rc::Random(number), 10).value());
    Results results = ideal_results(c);
    Tensor& codes = results.outputs.at("out");
    if (codes.values.empty()) continue;
    ASSERT_TRUE(judge(c, declaration, results).failures.empty()) << case_text(c);
    float& code = codes.values[number % codes.values.size()];
    code = code > 0 ? round_to(codes.dtype, code - ulp(codes.dtype, code * 0.999))
                    : static_cast<float>(code + ulp(codes.dtype, code * 0.999));
    ++tried;
    found += judge(c, declaration, results).failures.empty() ? 0 : 1;
  }
  // The generator puts some results on ties, and some in blocks whose scale is 0.
  EXPECT_GT(found, tried * 9 / 10);
}

TEST(QuantizedOutput, ACodeIsUnwrittenOnlyIfItHoldsBothPoisons) {
  // The upper half of each odd byte is 6 in both poisons, and that is the right code here.
  const Case c = quantized(R"({"format": "nvfp4"})", std::vector<float>(16, 6));
  const Domain domain(full_declaration(c.op));
  const auto checks_with = [&](bool skips) {
    const auto call = [&](const Case& called, MemorySetup setup) {
      Reply reply{.results = ideal_results(called)};
      reply.results.outputs.at("out").values[0] = skips ? (setup.finite_poison ? -0.5 : 3) : 1;
      reply.results.outputs.at("out").values[1] = skips ? (setup.finite_poison ? 2 : -4) : 1;
      return reply;
    };
    Checks checks;
    for (const Failure& failure : examine(domain, {call}, c, {}).failures)
      checks.push_back(failure.symptom.check);
    return checks;
  };
  EXPECT_EQ(checks_with(true), Checks{Check::unwritten});
  EXPECT_EQ(checks_with(false), Checks{Check::mismatch});
}

TEST(QuantizedOutput, BadInputNamesItsCause) {
  const auto error = [](const std::string& way, const std::string& more = "") -> std::string {
    try {
      quantized(way, std::vector<float>(24), 1, more);
    } catch (const InputError& thrown) {
      return thrown.what();
    }
    return "";
  };
  EXPECT_EQ(error(R"({"format": "nvfp4"})"),
            "params.quantize: its blocks of 16 do not divide the width, 24");
  EXPECT_EQ(error(R"({"format": "mxfp8", "scale": 8})"),
            "params.quantize.scale: mxfp8 has a scale for each 32 elements");
  const std::string given = R"({"format": "int8", "scale": "given"})";
  EXPECT_NE(error(given).find(R"(needs the tensor "given_scale")"), std::string::npos);
  EXPECT_NE(error(given, R"(, "given_scale": {"shape": [2]})").find("one number"),
            std::string::npos);
}

}  // namespace
}  // namespace kernfuzz
