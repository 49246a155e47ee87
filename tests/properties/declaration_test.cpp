#include "properties/declare/declaration.hpp"

#include "core/base/error.hpp"
#include "oracles/attention/shape.hpp"
#include "properties/declare/aim.hpp"
#include "tests/support/fixtures.hpp"

namespace kernfuzz {
namespace {

Domain declared(const std::string& op, const std::string& keys) {
  return Domain(parse_declaration(R"({"dtypes": ["fp16"], "op": ")" + op + "\", " + keys + "}"));
}

std::vector<Case> cases_of(const Domain& domain) {
  std::vector<Case> result;
  for (int i = 0; i < 40; ++i) {
    result.push_back(case_of(domain, Inputs::ordinary, 1, {i}));
    EXPECT_TRUE(domain.admits(result.back()));
  }
  return result;
}

std::string error_of(const std::string& op, const std::string& keys) {
  try {
    cases_of(declared(op, keys));
  } catch (const InputError& error) {
    return error.what();
  }
  return "";
}

TEST(Declarations, MayRequireAFeatureThatAnotherImplies) {
  for (const Case& c : cases_of(declared("attention", R"("requires": ["paged", "seqused_k"])")))
    EXPECT_FALSE(c.params.page_table.empty() || c.params.seqused_k.empty());
}

TEST(Declarations, APagedTargetCanBeAimedAtLongContexts) {
  const Domain decode = declared("attention", R"("requires": ["paged"],
      "takes": ["unequal_lengths"], "sizes": {"queries": 1, "page_size": 16})");
  const Aim aim{.sizes = {{"keys", {.values = {1024}}}}};
  for (const Case& c : cases_of(aimed_domains(decode, aim).at(0)))
    EXPECT_EQ(attention_shape(c).keys, 1024);
}

TEST(Declarations, ALimitOnOneOfTwoEqualAxesLimitsBoth) {
  for (const Case& c :
       cases_of(declared("attention", R"("sizes": {"queries": {"min": 64, "max": 200}})"))) {
    EXPECT_GE(attention_shape(c).keys, 64);
    EXPECT_LE(attention_shape(c).keys, 200);
  }
}

TEST(Declarations, WhenNoCaseFitsTheThingsThatConflictAreNamed) {
  const std::string start = "no case fits the target's declaration: ";
  EXPECT_EQ(error_of("attention", R"("takes": ["gqa"], "requires": ["packed", "key_mask"])"),
            start + "it requires packed sequences (packed), and it requires a key mask (key_mask)");
  EXPECT_EQ(
      error_of("attention", R"("sizes": {"head_dim": 64, "head_group": 4})"),
      start + "it takes only head_group 4, and it does not take fewer KV heads than Q heads (gqa)");
  EXPECT_EQ(error_of("rms_norm", R"("requires": ["weight", "bias"], "excludes": [["bias"]])"),
            start + "it requires a bias (bias), and it excludes a bias (bias)");
}

TEST(Declarations, AnLseInBase2CannotTakeTheGradientOfTheNaturalOne) {
  const std::string keys = R"("backward": true, "conventions": {"lse_base": "2"})";
  EXPECT_NE(error_of("merge_states", keys).find(R"("excludes": [["grad_lse"]])"),
            std::string::npos);
  EXPECT_EQ(error_of("merge_states", keys + R"(, "excludes": [["grad_lse"]])"), "");
}

}  // namespace
}  // namespace kernfuzz
