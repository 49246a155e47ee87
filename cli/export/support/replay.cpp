// For a test that needs the harness's own memory, or its emulator.
#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <vector>

// An exported test has its own definitions of these.
extern const char* const kProgram;
extern const char* const kTarget;

// == replay
// Runs `kernfuzz replay` on the text of a case file.
void expect_replay_passes(const char* case_text, const std::vector<const char*>& options) {
  const std::string file = testing::TempDir() + "kernfuzz-" + std::to_string(getpid()) + ".json";
  std::ofstream(file) << case_text;
  const char* program = getenv("KERNFUZZ_PROGRAM");
  const char* target = getenv("KERNFUZZ_TARGET");
  std::vector<const char*> command{program ? program : kProgram, "replay"};
  command.insert(command.end(), options.begin(), options.end());
  command.insert(command.end(), {"--", target ? target : kTarget, file.c_str(), nullptr});
  pid_t child = 0;
  const int error = posix_spawnp(&child, command[0], nullptr, nullptr,
                                 const_cast<char**>(command.data()), environ);
  int status = -1;
  if (error == 0) waitpid(child, &status, 0);
  std::remove(file.c_str());
  ASSERT_EQ(error, 0) << "cannot run " << command[0];
  EXPECT_EQ(status, 0) << "kernfuzz replay has said why";
}
