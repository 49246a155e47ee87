// What release 001398d saved opens whole: written again, it says the same.
#include <nlohmann/json.hpp>

#include "core/base/files.hpp"
#include "fuzz/guided/case_bytes.hpp"
#include "tests/support/fixtures.hpp"

namespace kernfuzz {
namespace {

std::vector<Path> saved_in_format_1(const Path& folder) {
  std::vector<Path> files;
  const Path root = Path(KERNFUZZ_CORPUS_DIR) / "../tests/inputs/format-1" / folder;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(root)) {
    if (entry.is_regular_file() && entry.path().filename() != "known.json") files.push_back(entry);
  }
  return files;
}

TEST(Format1, ASavedFindingLosesNothing) {
  const std::vector<Path> files = saved_in_format_1("corpus");
  ASSERT_EQ(files.size(), 13);
  const TemporaryFolder folder;
  for (const Path& file : files) {
    write_case_file(folder.path() / "again.json", read_case_file(file));
    EXPECT_EQ(nlohmann::json::parse(read_bytes(folder.path() / "again.json")),
              nlohmann::json::parse(read_bytes(file)))
        << file;
  }
}

TEST(Format1, AnInputOfAPoolLosesNothing) {
  const std::vector<Path> files = saved_in_format_1("pool");
  ASSERT_EQ(files.size(), 15);
  for (const Path& file : files) {
    const Domain domain(
        full_declaration(op_named(file.parent_path().parent_path().filename().string())));
    const std::optional<Case> c = case_of_bytes(domain, read_bytes(file));
    ASSERT_TRUE(c.has_value()) << file;
    EXPECT_EQ(bytes_of_case(*c), read_bytes(file)) << file;
  }
}

}  // namespace
}  // namespace kernfuzz
