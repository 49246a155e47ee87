// For a test whose kernel may crash or hang.
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>
#include <functional>

// == in_own_process
// A crash or a hang then fails this test alone, and the kernel remembers no earlier call.
void in_own_process(const std::function<void()>& test) {
  constexpr int kPassed = 77;  // not 0, which a kernel that calls exit might give
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    EXPECT_NO_THROW(test());
    std::fflush(nullptr);
    _exit(testing::Test::HasFailure() ? 1 : kPassed);
  }
  int status = 0;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  ASSERT_FALSE(WIFSIGNALED(status))
      << (WTERMSIG(status) == SIGALRM ? "It did not return in time" : strsignal(WTERMSIG(status)));
  EXPECT_EQ(WEXITSTATUS(status), kPassed);
}
