#include "core/base/error.hpp"
#include "core/cases/fill.hpp"
#include "core/cases/safetensors.hpp"
#include "tests/support/fixtures.hpp"

namespace kernfuzz {
namespace {

using CaseFiles = EveryOp;

TEST_P(CaseFiles, GeneratedCasesComeBackExactly) {
  const TemporaryFolder folder;
  const std::vector<Case> originals = sample(12, 60);
  size_t next = 0;
  for (Case c : sample(120, 10)) {
    c.note = "quotes \", a new\nline, \xc3\xa9 and \\";
    CaseFile file{c};
    if (next < originals.size()) {
      file.finding = {"my.kernel",    "mismatch",       "out", "it is wrong", {"16_bit"},
                      {{"lib", "1"}}, originals[next++]};
    }
    write_case_file(folder.path() / "case.json", file);
    ASSERT_TRUE(read_case_file(folder.path() / "case.json") == file) << case_text(c);
  }
  EXPECT_TRUE(exists(folder.path() / "case.safetensors"));
}

RUN_FOR_EVERY_OP(CaseFiles);

template <typename Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "no error";
}

#define EXPECT_ERROR(expression, part) \
  EXPECT_PRED_FORMAT2(testing::IsSubstring, part, error_of([&] { expression; }))

std::string norm_with(const std::string& x, const std::string& more = "") {
  return R"("op": "layer_norm", "dtype": "fp16", "tensors": {"x": )" + x + "}" + more;
}

std::string packed_with(const std::string& params) {
  return R"("op": "attention", "dtype": "fp32", "params": )" + params +
         R"(, "tensors": {"q": {"shape": [4, 2, 1]}, "k": {"shape": [4, 1, 1]}, "v": {"shape": [4, 1, 1]}})";
}

std::string paged_with(const std::string& params) {
  return R"("op": "attention", "dtype": "fp32", "params": )" + params + R"(, "tensors": {
      "q": {"shape": [1, 1, 1, 1]}, "k": {"shape": [2, 1, 2, 1]}, "v": {"shape": [2, 1, 2, 1]}})";
}

TEST(MalformedCase, NamesThePlaceAndTheCause) {
  const std::string x = R"({"shape": [1, 2]})";
  const std::vector<std::pair<std::string, std::string>> table{
      {norm_with(R"({"shape": [1, 2], "values": [1]})"),
       "tensors.x.values: has 1 values, but shape [1, 2] needs 2"},
      {norm_with(R"({"shape": [1, 2], "runs": [[9e15, 1]]})"),
       "tensors.x.runs: has 9000000000000000 values"},
      {norm_with(R"({"shape": [1, 2], "runs": [[3, 1], [-1, 1]]})"), "tensors.x.runs[1]: a run is"},
      {norm_with(R"({"shape": [1, 2], "values": [1, "x"]})"),
       "tensors.x.values[1]: must be a number"},
      {norm_with(R"({"shape": [1, 2], "values": [1, 1e9]})"), "does not fit fp16"},
      {norm_with(R"({"shape": [1, 1], "values": [1], "runs": [[1, 1]]})"), "only one of"},
      {norm_with(R"({"shape": [1, 2], "rows": ["01"]})"), "only a mask"},
      {norm_with(R"({"shape": [4294967296, 4294967296]})"),
       "tensors.x: shape [4294967296, 4294967296] is too large"},
      {norm_with(R"({"shape": [16384, 16384]})"), "tensors: the shapes are too large"},
      {norm_with(R"({"shape": [-1, 2]})"), "is negative"},
      {norm_with(R"({"shape": [1.5, 2]})"), "tensors.x.shape[0]: must be a whole number"},
      {norm_with(R"({"shape": [2]})"), "must be [rows, width]"},
      {norm_with(R"({"shape": [2, 2], "strides": [1, 1]})"), "overlap"},
      {norm_with(R"({"shape": [2, 2], "strides": [0, 1]})"), "a stride of 0"},
      {norm_with(R"({"shape": [1, 2], "file": "../x.safetensors"})"), "beside the case file"},
      {norm_with(R"({"shap": [1, 2]})"), "tensors.x.shap: unknown key"},
      {norm_with(x + R"(, "weight": {"shape": [3]})"),
       "tensors.weight: shape is [3], but must be [2]"},
      {norm_with(x + ", \"x\": " + x), "tensors.x: this key is given twice"},
      {norm_with(x, R"(, "params": {"causal": "top_left"})"), "params.causal: unknown key"},
      {norm_with(x, R"(, "params": {"eps": -1})"), "params.eps: is negative"},
      {norm_with(x, R"(, "call": {"gradients": ["weight"]})"), "call.gradients"},
      {norm_with(x, R"(, "colour": 1)"), "colour: unknown key"},
      {norm_with(x, ",\n\n  ]"), "line 3, column 3: not valid JSON"},
      {norm_with(x, ", \"note\": " + std::string(100'000, '[')), "note: nested over"},
      {R"("op": "conv", "dtype": "fp32", "tensors": {})", "op: must be one of"},
      {R"("op": "softmax", "dtype": "fp32", "tensors": {})", "needs the tensor \"x\""},
      {packed_with(R"({"cu_seqlens_q": [0, 3, 2], "cu_seqlens_k": [0, 1, 2]})"),
       "params.cu_seqlens_q[2]: decreases from 3 to 2"},
      {packed_with(R"({"cu_seqlens_q": [0, 4], "cu_seqlens_k": [0, 5]})"),
       "params.cu_seqlens_k: ends at 5"},
      {packed_with(R"({"cu_seqlens_q": [1, 4], "cu_seqlens_k": [0, 4]})"), "must start at 0"},
      {packed_with(R"({"cu_seqlens_q": [0, 4]})"), "must be given together"},
      {packed_with(R"({"cu_seqlens_q": [0, 4], "cu_seqlens_k": [0, 4], "seqused_k": [5]})"),
       "params.seqused_k[0]"},
      {packed_with("{}"), "[B,H,L,D]"},
      {paged_with(R"({"page_table": [[0, 2]], "seqused_k": [3]})"),
       "params.page_table[0]: there is no page 2"},
      {paged_with(R"({"page_table": [[0]], "seqused_k": [3]})"), "params.seqused_k[0]: is 3"},
      {paged_with(R"({"page_table": [[0]]})"), "needs seqused_k"},
  };
  for (const auto& entry : table) EXPECT_ERROR(case_from(entry.first), entry.second);
  EXPECT_ERROR(parse_case_file(R"({"format": 2, "novelty": 1})"), "format 2 is newer");
  EXPECT_ERROR(parse_case_file("[]"), "must be an object");
  EXPECT_ERROR(parse_case_file(" \n"), "empty");
  EXPECT_ERROR(read_case_file("no/such.json"), "no/such.json: cannot open it");
}

TEST(CaseFile, ReadsUtf8WithAMarkAndUtf16) {
  const TemporaryFolder folder;
  const std::u16string text =
      u"\ufeff{\"format\": 1,\r\n\"note\": \"\u00e9\u4e2d\U0001f600\", \"op\": \"softmax\", "
      u"\"dtype\": \"fp32\","
      u"\"tensors\": {\"x\": {\"shape\": [1]}}}";
  std::string little;
  std::string big;
  for (const char16_t unit : text) {
    little += {static_cast<char>(unit & 0xffU), static_cast<char>(unit >> 8U)};
    big += {static_cast<char>(unit >> 8U), static_cast<char>(unit & 0xffU)};
  }
  Case expected =
      case_from(R"("op": "softmax", "dtype": "fp32", "tensors": {"x": {"shape": [1]}})");
  expected.note = "\xc3\xa9\xe4\xb8\xad\xf0\x9f\x98\x80";
  for (const std::string& bytes :
       {little, big, little.substr(2), "\xef\xbb\xbf" + case_text(expected)}) {
    write_atomically(folder.path() / "case.json", bytes);
    EXPECT_TRUE(read_case_file(folder.path() / "case.json").content == expected);
  }
}

TEST(CaseFile, LeftOutValuesAreTheFixedFillAndGivenOnesAreRounded) {
  const Case c = case_from(
      norm_with(R"({"shape": [1, 2], "values": [0.1, "-inf"]}, "weight": {"shape": [2]})"));
  EXPECT_EQ(c.at("x").values, (std::vector<float>{0x1.998p-4F, -INFINITY}));
  EXPECT_TRUE(c.at("weight") == fixed_fill("weight", DType::fp16, {2}));
  EXPECT_TRUE(c.at("grad_out") == fixed_fill("grad_out", DType::fp16, {1, 2}));
}

TEST(Safetensors, AFileCutShortAnywhereIsAnError) {
  const Tensor tensor = fixed_fill("x", DType::bf16, {3, 2});
  const std::string bytes = write_safetensors({{"x", tensor}});
  EXPECT_TRUE(read_safetensor(bytes, "x") == tensor);
  for (size_t size = 0; size < bytes.size(); ++size)
    EXPECT_ERROR(read_safetensor(bytes.substr(0, size), "x"), "cut short");
  EXPECT_ERROR(read_safetensor(bytes, "y"), "\"y\" is missing");
}

TEST(Declaration, MistakesAreNamed) {
  const auto parse = [](const std::string& more) {
    parse_declaration(R"({"op": "rms_norm", "dtypes": ["fp32"], )" + more + "}");
  };
  EXPECT_ERROR(parse(R"("takes": ["wieght"])"), "takes[0]: must be one of");
  EXPECT_ERROR(parse(R"("sizes": {"head_dim": 64})"), "sizes.head_dim: unknown key");
  EXPECT_ERROR(parse(R"("sizes": {"width": {"min": 9, "max": 15, "multiple_of": 8}})"),
               "must allow a size");
  EXPECT_ERROR(parse(R"("sizes": {"width": {"multiple_of": 0}})"), "must allow a size");
  EXPECT_ERROR(parse(R"("precision": {"lanes": 0})"), "precision.lanes");
  EXPECT_ERROR(parse(R"("lse": true)"), "has no LSE");
}

}  // namespace
}  // namespace kernfuzz
