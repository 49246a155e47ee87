// result_hashes PLUGIN SEED CASES: a line for each case of a campaign, with a hash of all that the
// plugin's one target did on it. No oracle runs.
#include <fmt/format.h>

#include "core/cases/fill.hpp"
#include "fuzz/campaign/catalog.hpp"
#include "properties/generate/generators.hpp"

namespace kernfuzz {
namespace {

uint64_t hash_of(const Reply& reply) {
  uint64_t hash = reply.faults.size() * 4 + (reply.fatal ? 2 : 0) + (reply.refusal.empty() ? 0 : 1);
  for (const auto& [name, tensor] : reply.results.outputs) {
    const std::string_view bytes(reinterpret_cast<const char*>(tensor.values.data()),
                                 tensor.values.size() * sizeof(float));
    hash = split_mix(hash, std::hash<std::string_view>()(bytes));
  }
  return hash;
}

void run(const std::string& plugin, uint64_t seed, int64_t cases) {
  Job job;
  const bool is_cuda = Path(plugin).filename().string().starts_with("cuda_");
  const Catalog catalog(KERNFUZZ_BUILD_DIR, {}, {.device = is_cuda ? "emulated" : "cpu"});
  const Target target = catalog.resolve({plugin}, job).front();
  const Subject subject = job.subject(target, Seconds(30));
  for (int64_t number = 0; number < cases; ++number) {
    const Case c = case_of(target.domain, Inputs::ordinary, seed, campaign_case(number));
    fmt::print("{:x}\n", hash_of(subject.call(target.domain.as_called(c), {})));
    static_cast<void>(std::fflush(stdout));
  }
}

}  // namespace
}  // namespace kernfuzz

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): only if stderr is broken
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  try {
    kernfuzz::run(arguments.at(0), std::stoull(arguments.at(1)), std::stoll(arguments.at(2)));
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "result_hashes: {}\nusage: result_hashes PLUGIN SEED CASES\n", error.what());
    return 2;
  }
}
