// Chunks, block masks, the diagonal, and the limits that "excludes" can put on a call's form.
#include "core/base/error.hpp"
#include "oracles/attention/mask.hpp"
#include "tests/support/fixtures.hpp"

namespace kernfuzz {
namespace {

Case attention_of_sizes(int queries, int keys, const std::string& params,
                        const std::string& more = "") {
  return parse_case_file(
             fmt::format(
                 R"({{"format": 1, "op": "attention", "dtype": "fp32", "params": {{{2}}}, "tensors": {{
          "q": {{"shape": [1, 1, {0}, 1]}}, "k": {{"shape": [1, 1, {1}, 1]}},
          "v": {{"shape": [1, 1, {1}, 1]}}{3}}}}})",
                 queries, keys, params, more))
      .content;
}

/// A word of 0 and 1 for each query.
std::string keys_seen(const Case& c) {
  const AttentionMask mask(c);
  std::string text;
  mask.for_each_query([&](const Query& query) {
    const KeyRange band = mask.band(query);
    text += text.empty() ? "" : " ";
    for (int64_t key = 0; key < query.sequence.keys; ++key)
      text += key >= band.first && key < band.last && mask.unmasked(query, key) ? '1' : '0';
  });
  return text;
}

constexpr const char* kBlockSizes = R"("block_rows": 2, "block_columns": 3)";
constexpr const char* kFourBlocks =
    R"(, "block_mask": {"shape": [1, 1, 2, 2], "values": [0, 1, 1, 0]})";

TEST(AttentionForms, AQuerySeesItsChunkWhichCountsFromTheFirstKey) {
  EXPECT_EQ(keys_seen(attention_of_sizes(3, 5, R"("chunk": 2)")), "11000 11000 00110");
  EXPECT_EQ(keys_seen(attention_of_sizes(3, 6, R"("chunk": 2, "causal": "bottom_right")")),
            "001100 000010 000011");
  EXPECT_EQ(keys_seen(attention_of_sizes(3, 2, R"("chunk": 2, "diagonal": "bottom_right")")),
            "00 11 11");
}

TEST(AttentionForms, AWindowCanCountFromTheBottomRightWithNoCausalMask) {
  EXPECT_EQ(keys_seen(attention_of_sizes(2, 5, R"("window": [0, 1], "diagonal": "bottom_right")")),
            "00011 00001");
}

TEST(AttentionForms, ABlockMaskFollowsACutOfTheKeysOrOfItsBlocks) {
  const Case c = attention_of_sizes(3, 5, kBlockSizes, kFourBlocks);
  EXPECT_EQ(keys_seen(c), "00011 00011 11100");
  EXPECT_EQ(keys_seen(keep(c, "keys", {3, 4})), "11 11 00");
  EXPECT_EQ(keys_seen(resized(c, "block_columns", 1)), "01 01 10");
}

TEST(AttentionForms, ABadMaskIsRejectedWithItsCause) {
  const auto error_for = [](const std::string& params,
                            const std::string& more = "") -> std::string {
    try {
      attention_of_sizes(3, 7, params, more);
    } catch (const InputError& error) {
      return error.what();
    }
    return "";
  };
  for (const auto& [error, cause] : std::vector<std::pair<std::string, std::string>>{
           {error_for(R"("chunk": -1)"), "0 for no chunks"},
           {error_for(R"("diagonal": "bottom_right", "causal": "top_left")"), "the causal mask is"},
           {error_for("", kFourBlocks), "needs block_rows and block_columns"},
           {error_for(kBlockSizes), "block_mask"},
           {error_for(kBlockSizes, kFourBlocks), "must be [1, 1, 2, 3]"}})
    EXPECT_NE(error.find(cause), std::string::npos) << error;
}

Domain attention_excluding(const std::string& excludes) {
  return Domain(parse_declaration(R"({"op": "attention", "dtypes": ["fp16"], "takes": ["window",
      "scale", "unequal_lengths", "packed", "paged", "seqused_k", "diagonal"], "excludes": [)" +
                                  excludes + "]}"));
}

TEST(AttentionForms, ALimitChangesTheCasesThatBreakItAndKeepsTheirFeatures) {
  const Domain free = attention_excluding("");
  const Domain limited = attention_excluding(
      R"(["right_window"], ["fewer_keys"], ["nonpositive_scale"], ["top_left_diagonal"])");
  EXPECT_EQ(free.condition("fewer_keys"), nullptr);
  int broke_a_limit = 0;
  int drawn_again = 0;
  for (int i = 0; i < 200; ++i) {
    const Case before = case_of(free, Inputs::ordinary, 1, {i});
    const Case c = case_of(limited, Inputs::ordinary, 1, {i});
    broke_a_limit += limited.admits(before) ? 0 : 1;
    drawn_again += c.at("v").values == before.at("v").values ? 0 : 1;
    EXPECT_EQ(c.params.window.right, -1);
    EXPECT_GT(scale_of(c), 0);
    const AttentionMask mask(c);
    for (const Sequence& s : mask.sequences()) EXPECT_GE(s.keys, s.queries);
  }
  EXPECT_GT(broke_a_limit, 50);
  EXPECT_LT(drawn_again, 20);
}

}  // namespace
}  // namespace kernfuzz
