#include <set>

#include "core/cases/input_views.hpp"
#include "core/cases/kernel_inputs.hpp"
#include "ops/attention/cache.hpp"
#include "tests/support/fixtures.hpp"

namespace kernfuzz {
namespace {

Domain cache_domain(const std::string& keys) {
  return Domain(parse_declaration(R"({"op": "attention", )" + keys + "}"));
}

TEST(CacheGenerator, ReachesTheEdgesOfAnEnginesBatch) {
  const rc::Gen<Case> generator = cases(cache_domain(
      R"("dtypes": ["fp16"], "requires": ["paged_prefill"], "kv_dtypes": ["fp8_e4m3"],
         "takes": ["gqa", "unequal_dims", "shared_kv", "k_scale", "leftpad_k"])"));
  std::set<std::string> seen;
  const auto note = [&](const char* what, bool holds) { seen.insert(holds ? what : "(other)"); };
  for (int i = 0; i < 400; ++i) {
    const Case c = generator(rc::Random(i), 35).value();
    const AttentionMask mask(c);
    const AttentionShape& shape = mask.shape();
    std::set<int64_t> queries;
    for (const Sequence& s : mask.sequences()) {
      queries.insert(s.queries);
      note("a page of padding", s.first_key >= shape.page_size && s.keys > 0);
    }
    note("no new token", queries.contains(0));
    note("prefill and decode", queries.contains(1) && *queries.rbegin() > 1);
    const std::vector<Indices>& table = c.params.page_table;
    note("shared pages", table.size() > 1 && table[0].size() > 1 && table[0][1] == table[1][1]);
    note("a large scale", peak_scale(c, "k") > 4);
    note("a tiny scale", peak_scale(c, "k") < 0x1p-10);
    note("DeepSeek", c.params.shared_kv && shape.head_dim == 576 && shape.value_dim == 512 &&
                         shape.heads == 128 && shape.kv_heads == 1);
  }
  EXPECT_EQ(seen, (std::set<std::string>{"(other)", "DeepSeek", "a large scale",
                                         "a page of padding", "a tiny scale", "no new token",
                                         "prefill and decode", "shared pages"}));
}

TEST(CacheViews, AHugePoolIsContiguousAndItsTableListsTheCasesPages) {
  const Case c = case_from(R"("op": "attention", "dtype": "fp16",
      "params": {"page_table": [[2, 1]], "seqused_k": [20], "huge_pool": true},
      "tensors": {"q": {"shape": [1, 2, 1, 64]}, "k": {"shape": [3, 2, 16, 64]},
                  "v": {"shape": [3, 2, 16, 64]}})");
  const InputView k = input_views(c).at(0);
  EXPECT_EQ(k.shape, (Shape{(1 << 21) + 1, 2, 16, 64}));
  EXPECT_EQ(k.first_stride, 2 * 16 * 64);
  EXPECT_EQ(integer_inputs(c).back().values, (std::vector<int32_t>{1 << 21, 1 << 20}));
}

/// In how many cases the exact answer, after `round` has changed the input, is out of bounds.
int misjudged_cases(const Domain& domain, const Precision& precision, const Change& round) {
  int misjudged = 0;
  for (int i = 0; i < 300; ++i) {
    const Case c = cases(domain)(rc::Random(i), 10).value();
    const Expected expected = run_oracle(c, precision);
    const Expected rounded = run_oracle(changed(c, round), {});
    bool is_wrong = false;
    for (const auto& [name, right] : expected.outputs) {
      for (size_t j = 0; j < right.value.size(); ++j) {
        const double error = std::abs(rounded.outputs.at(name).value[j] - right.value[j]);
        is_wrong = is_wrong || error > right.bound[j];
      }
    }
    misjudged += is_wrong && expected.extreme.empty() ? 1 : 0;
  }
  return misjudged;
}

TEST(CacheBounds, AllowCodesToBeDequantisedInSixteenBitsOnlyIfThatIsDeclared) {
  const Domain domain = cache_domain(
      R"("dtypes": ["fp16", "bf16"], "kv_dtypes": ["int8", "fp8_e5m2"], "q_dtypes": ["fp8_e4m3"],
         "takes": ["q_scale", "k_scale", "v_scale", "head_scales", "gqa", "scale"])");
  const auto dequantise_all = [](Case& c) {
    dequantise_queries(c);
    dequantise_cache(c);
  };
  EXPECT_EQ(misjudged_cases(domain, {.narrow_dequantized = true}, dequantise_all), 0);
  EXPECT_GT(misjudged_cases(domain, {}, dequantise_all), 30);
}

TEST(CacheBounds, AllowQToBeRoundedToTheDTypeOfKOnlyIfThatIsDeclared) {
  const Domain domain =
      cache_domain(R"("dtypes": ["fp32"], "kv_dtypes": ["fp16", "bf16"], "takes": ["scale"])");
  const auto round_q = [](Case& c) { convert(c.at("q"), c.at("k").dtype); };
  EXPECT_EQ(misjudged_cases(domain, {.narrow_products = true}, round_q), 0);
  EXPECT_GT(misjudged_cases(domain, {}, round_q), 30);
}

}  // namespace
}  // namespace kernfuzz
