// Outputs that are written in place, and dtypes with no NaN, on their way to a kernel and back.
#include "core/runner/arena.hpp"
#include "core/base/error.hpp"
#include "fuzz/campaign/catalog.hpp"
#include "tests/support/fixtures.hpp"

namespace kernfuzz {
namespace {

/// The test stands in for the kernel, with a mapping of its own.
class InAnArena : public testing::TestWithParam<bool> {
 protected:
  void load(const Case& c, const std::vector<OutputSpec>& outputs) {
    layout = lay_out(c, outputs, {.guard_after = GetParam()}, 1);
    ASSERT_EQ(arena.reserve(layout.end), MachineFault::none);
    arena.load(layout, c);
    mapping.map(arena.fd(), arena.size());
  }

  template <typename T>
  T* first_of(const Slot& slot) const {
    return reinterpret_cast<T*>(mapping.data() + slot.elements.first);
  }

  Names damage() const {
    Names details;
    for (const CallFault& fault : arena.find_damage(layout)) details.push_back(fault.detail);
    return details;
  }

  Arena arena;
  CallLayout layout;
  Mapping mapping;
};

INSTANTIATE_TEST_SUITE_P(GuardAfter, InAnArena, testing::Bool());

Case strided_rows(int64_t stride) {
  Case c{op_named("rms_norm")};
  c.tensors["weight"] = filled(DType::fp32, {2}, 1);
  c.tensors["x"] = {DType::fp32, {2, 2}, {1, 2, 3, 4}, {1, stride}, 1};
  return c;
}

TEST_P(InAnArena, AnOutputInPlaceIsReadThroughTheStridesOfItsInput) {
  for (const int64_t stride : {int64_t{3}, int64_t{1} << 26}) {
    load(strided_rows(stride), {{"out", DType::fp32, {2, 2}, "x"}});
    const Slot& out = layout.outputs[0];
    EXPECT_EQ(out.sparse, stride > 3);
    EXPECT_EQ(out.elements.first, layout.inputs[1].elements.first);
    first_of<float>(out)[stride] = 7;
    EXPECT_EQ(arena.read(out).values, (std::vector<float>{1, 7, 3, 4}));
    EXPECT_EQ(damage(), Names{});
  }
}

TEST_P(InAnArena, TheRestOfMemoryIsStillWatchedInPlace) {
  load(strided_rows(3), {{"out", DType::fp32, {2, 2}, "x"}});
  first_of<float>(layout.outputs[0])[2] = 0;
  first_of<float>(layout.inputs[0])[0] = 0;
  EXPECT_EQ(damage(),
            (Names{"it changed its input weight", "it wrote in a gap between the strides of x"}));
  load(strided_rows(3), {{"out", DType::fp32, {2, 2}, "x"}});
  first_of<float>(layout.outputs[0])[-1] = 0;
  EXPECT_EQ(damage(), Names{"it wrote 1 element before the start of x"});
}

/// It copies its two inputs.
const Op* codes_op() {
  static const Op op{
      .name = "codes",
      .inputs = {{.name = "codes", .dtype = always(DType::fp4_e2m1), .dims = {"width"}},
                 {.name = "counts", .dtype = always(DType::int32), .dims = {"rows"}}},
      .outputs = {{.name = "out", .dtype = always(DType::fp4_e2m1), .dims = {"width"}},
                  {.name = "out_counts", .dtype = always(DType::int32), .dims = {"rows"}}}};
  return &op;
}

Case codes_case() {
  Case c{codes_op()};
  c.tensors["codes"] = {DType::fp4_e2m1, {5}, {0.5, -6, 3, 1, -1.5}};
  c.tensors["counts"] = {DType::int32, {2}, {-3, 70000}, {2}};
  return c;
}

std::vector<OutputSpec> outputs_of(const Case& c) { return output_specs(c, Declaration{c.op}); }

TEST_P(InAnArena, CodesShareBytesAndTheirPoisonIsAValue) {
  load(codes_case(), outputs_of(codes_case()));
  EXPECT_EQ(std::string(first_of<char>(layout.inputs[0]), 3), "\xf1\x25\x0b");
  EXPECT_EQ(first_of<int32_t>(layout.inputs[1])[2], 70000);
  for (const Slot& slot : layout.outputs) EXPECT_TRUE(all_finite(arena.read(slot)));
  std::copy_n("\x72\x00\xf9", 3, first_of<char>(layout.outputs[0]));
  EXPECT_EQ(arena.read(layout.outputs[0]).values, (std::vector<float>{1, 6, 0, 0, -0.5}));
  EXPECT_EQ(damage(), Names{});

  first_of<char>(layout.inputs[0])[2] = 0;
  first_of<char>(layout.outputs[0])[GetParam() ? -1 : 3] = 0;
  EXPECT_EQ(damage(), (Names{GetParam() ? "it wrote 1 element before the start of out"
                                        : "it wrote 1 element past the end of out",
                             "it changed its input codes"}));
}

TEST(Codes, TakeNoStridesAndNoOffset) {
  Case c = codes_case();
  c.at("codes").offset = 1;
  EXPECT_THROW(lay_out(c, outputs_of(c), {}, 1), InputError);
}

TEST(Codes, ReachAPluginAndComeBack) {
  Job job;
  const Target target =
      Catalog(KERNFUZZ_BUILD_DIR).resolve({KERNFUZZ_TOY_PLUGIN ":copies_codes"}, job).front();
  const Case c = codes_case();
  const std::array requests{CallRequest{&c, outputs_of(c), {}, Seconds(60)},
                            CallRequest{&c, outputs_of(c), {.guard_after = true}, Seconds(60)}};
  for (const Reply& reply : job.worker(target.command).run(target.name, requests, {})) {
    ASSERT_FALSE(reply.any_fault()) << reply.any_fault().value_or(CallFault{}).detail;
    EXPECT_EQ(reply.results.outputs.at("out"), c.at("codes"));
    EXPECT_EQ(reply.results.outputs.at("out_counts").values, c.at("counts").values);
  }
}

}  // namespace
}  // namespace kernfuzz
