// Which replies of an emulated worker are left out as computed on the host.
#include "core/runner/call_response.hpp"
#include "tests/support/fixtures.hpp"

namespace kernfuzz {
namespace {

/// The worker says that the operator under test ran on the host, after a helper's kernel.
Reply stated_substitute(const std::string& status, bool is_malformed, const Shape& out) {
  CallResponse response = read_response(R"({"status": ")" + status +
                                        R"(", "message": "bad shape", )"
                                        R"("extras": [], "substitute": "no PTX", )"
                                        R"("emulator": {"counts": {"launches": 1}}})");
  Case called;
  called.expect_error = is_malformed;
  leave_out_substitute(response, {&called, {{"out", DType::fp32, out}}});
  return response.reply;
}

TEST(AStatedSubstitute, IsLeftOutThoughAKernelRan) {
  for (const bool is_malformed : {false, true}) {
    const Reply reply = stated_substitute("ok", is_malformed, {2, 3});
    EXPECT_TRUE(reply.is_substitute);
    EXPECT_EQ(reply.refusal, "no PTX");
  }
  EXPECT_TRUE(stated_substitute("refused", false, {2, 3}).is_substitute);
}

TEST(AStatedSubstitute, LeavesTheRefusalOfAMalformedCall) {
  const Reply reply = stated_substitute("refused", true, {2, 3});
  EXPECT_FALSE(reply.is_substitute);
  EXPECT_EQ(reply.refusal, "bad shape");
}

TEST(AStatedSubstitute, IsJudgedIfItsOutputIsEmpty) {
  EXPECT_TRUE(stated_substitute("ok", false, {0, 3}).has_results());
}

TEST(ACallOnTheHostAlone, IsLeftOutUnlessItWasRefused) {
  const auto substitute = [](const std::string& status) {
    return read_response(R"({"status": ")" + status +
                         R"(", "message": "too tall", "extras": [], )"
                         R"("emulator": {"host_only": "no kernel"}})")
        .substitute;
  };
  EXPECT_EQ(substitute("ok"), "no kernel");
  EXPECT_EQ(substitute("refused"), "");
}

}  // namespace
}  // namespace kernfuzz
