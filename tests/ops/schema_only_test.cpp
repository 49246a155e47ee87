// What the core derives for an op that has a schema and no hook.
#include <nlohmann/json.hpp>
#include <set>

#include "core/cases/kernel_inputs.hpp"
#include "core/cases/parameters.hpp"
#include "properties/generate/mutate.hpp"
#include "properties/relations.hpp"
#include "properties/shrink/shrink.hpp"
#include "tests/support/fixtures.hpp"

namespace kernfuzz {
namespace {

class SchemaOnlyOp : public testing::Test {
 protected:
  Case generated(int number) const { return cases(domain)(rc::Random(number), 10).value(); }

  const Op op{
      .name = "toy",
      .inputs = {{.name = "signal", .dims = {"lines", "samples"}},
                 {.name = "gain", .role = Role::parameter, .dims = {"samples"}, .phrase = "a gain"},
                 {.name = "codes",
                  .role = Role::constant,
                  .dtype = always(DType::fp4_e2m1),
                  .dims = {"lines", "samples"},
                  .phrase = "codes"},
                 {.name = "slots",
                  .role = Role::constant,
                  .dtype = always(DType::int32),
                  .dims = {"lines"},
                  .phrase = "slots"}},
      .outputs = {{.name = "out", .dims = {"lines", "samples"}, .gradient = "grad_out"},
                  {.name = "total",
                   .dtype = always(DType::fp32),
                   .dims = {"lines"},
                   .gradient = "grad_total",
                   .presence = Presence::if_declared}},
      .parameters = {{.name = "ceiling",
                      .field = &Params::softcap,
                      .phrase = "a ceiling",
                      .interesting = {0.5, 30}}},
      .axes = {{.name = "lines", .noun = "line", .is_independent = true},
               {.name = "samples", .noun = "sample", .is_tiled = true}}};
  const Domain domain{full_declaration(&op)};
};

TEST_F(SchemaOnlyOp, IsGeneratedWithEveryInputParameterAndGradient) {
  std::set<std::string> held;
  std::set<float> ceilings;
  for (int i = 0; i < 300; ++i) {
    const Case c = generated(i);
    ASSERT_TRUE(domain.admits(c)) << case_text(c);
    for (const std::string& name : domain.held(c)) held.insert(name);
    ceilings.insert(c.params.softcap);
  }
  for (const char* name : {"gain", "codes", "slots", "ceiling", "grad_total", "strides"})
    EXPECT_TRUE(held.contains(name)) << name;
  EXPECT_EQ(ceilings, (std::set<float>{0, 0.5, 30}));
}

TEST_F(SchemaOnlyOp, ItsParameterIsWrittenReadMutatedAndShrunk) {
  Draw draw{rc::Random(1)};
  Case c = generated(0);
  c.params = {};
  for (int i = 0; i < 500 && c.params.softcap != 30; ++i) c = mutate(domain, generated(i), draw);
  ASSERT_EQ(c.params.softcap, 30);
  EXPECT_NE(case_text(c).find(R"("params": {"ceiling": 30})"), std::string::npos);
  const Json stated = Json::parse(R"({"ceiling": 30})");
  EXPECT_EQ(read_params(Node(stated, "params"), &op), c.params);

  const auto never = [] { return false; };
  const Case plain = shrink(domain, c, [](const Case&) { return true; }, never);
  EXPECT_EQ(plain.params, Params{});
  EXPECT_EQ(plain.tensors.size(), 1);
  EXPECT_LE(main_input(plain).values.size(), 1);
  const Case needed = shrink(domain, c, domain.condition("ceiling")->holds, never);
  EXPECT_NE(needed.params.softcap, 0);
}

TEST_F(SchemaOnlyOp, EachOutputHasItsOwnDTypeAndUpstreamGradient) {
  Case c{.op = &op, .dtype = DType::bf16};
  c.tensors["signal"] = {DType::bf16, {2, 3}, std::vector<float>(6)};
  c.tensors["grad_out"] = c.at("signal");
  const Case called = domain.as_called(c);
  EXPECT_EQ(called.at("grad_total").dtype, DType::fp32);
  EXPECT_EQ(called.at("grad_total").shape, Shape{2});
  Names outputs;
  for (const OutputSpec& spec : output_specs(called, domain.declaration()))
    outputs.push_back(
        fmt::format("{} {} {}", spec.name, name_of(spec.dtype), shape_text(spec.shape)));
  EXPECT_EQ(outputs, (Names{"out bf16 2x3", "total fp32 2", "grad_signal bf16 2x3"}));

  c.tensors["gain"] = {DType::bf16, {2}, std::vector<float>(2)};
  EXPECT_FALSE(is_valid(c));
}

TEST_F(SchemaOnlyOp, ThePropertiesThatNeedAHookAreListedAsUnchecked) {
  Declaration declaration = domain.declaration();
  declaration.promises = {"validates"};
  EXPECT_EQ(unchecked_properties(declaration), (Checks{Check::nan_propagates, Check::validates}));
  for (const Op& real : all_ops()) {
    declaration.op = &real;
    EXPECT_EQ(unchecked_properties(declaration), Checks{}) << real.name;
  }
}

}  // namespace
}  // namespace kernfuzz
