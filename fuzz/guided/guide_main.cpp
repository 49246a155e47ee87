// kernfuzz-guide: libFuzzer, with a mutator and a crossover on cases. See engine.hpp.
#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <nlohmann/json.hpp>

#include "core/base/json_reader.hpp"
#include "fuzz/guided/case_bytes.hpp"
#include "fuzz/guided/features.hpp"
#include "fuzz/guided/hints.hpp"
#include "properties/generate/generators.hpp"
#include "properties/generate/mutate.hpp"

namespace kernfuzz {
namespace {

// libFuzzer clears these before each input, and reads them after it as it does coverage counters.
[[gnu::used, gnu::section("__libfuzzer_extra_counters")]] alignas(
    64) std::array<uint8_t, kFeatureCount> extra_counters;

// Fresh cases bring what no small step would, and cover the sizes that are too large to keep.
constexpr double kFreshShare = 0.2;
constexpr double kHintShare = 0.35;
// libFuzzer asks for a crossover as often as for a mutation, and asks again if it gets none.
constexpr double kCrossoverShare = 0.25;

// The harness has gone, or is done. `exit` would make libFuzzer report a crash.
std::string next_frame() {
  std::optional<std::string> frame = receive_frame(kSocketFd);
  if (!frame) _exit(0);
  return std::move(*frame);
}

std::string_view view_of(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

class Mutator {
 public:
  explicit Mutator(const Json& start)
      : domain_(parse_declaration(start.at("declaration").get<std::string>())),
        generator_(cases(domain_, start.at("extreme") ? Inputs::extreme : Inputs::ordinary)),
        seed_(start.at("seed")) {}

  void add_hints(const Json& hints) {
    for (const Json& hint : hints) hints_.push_back({hint.at(0), hint.at(1)});
  }

  Case mutated(std::string_view bytes, Draw& draw) {
    const std::optional<Case> c = draw.chance(kFreshShare) ? std::nullopt : parent_in(bytes);
    if (!c) return case_number(generator_, seed_, fresh_cases_++);
    return affordable(draw, [&] {
      std::optional<Case> hinted = !hints_.empty() && draw.chance(kHintShare)
                                       ? with_hint(domain_, *c, draw.one_of(hints_), draw)
                                       : std::nullopt;
      return hinted ? std::move(*hinted) : mutate(domain_, *c, draw);
    });
  }

  std::optional<Case> crossed(std::string_view bytes, std::string_view other_bytes,
                              Draw& draw) const {
    if (!draw.chance(kCrossoverShare)) return std::nullopt;
    const std::optional<Case> c = parent_in(bytes);
    const std::optional<Case> other = parent_in(other_bytes);
    if (!c || !other) return std::nullopt;
    return affordable(draw, [&] { return crossover(domain_, *c, *other, draw); });
  }

 private:
  // libFuzzer goes on from a mutant that it did not keep, and a large one is slow.
  std::optional<Case> parent_in(std::string_view bytes) const {
    return bytes.size() > 2 * kMaxKeptBytes ? std::nullopt : case_of_bytes(domain_, bytes);
  }

  /// One large case costs as much as hundreds of small ones, so most are drawn again.
  template <typename Make>
  static Case affordable(Draw& draw, Make make) {
    for (;;) {
      Case c = make();
      if (value_bytes(c) <= kMaxKeptBytes || draw.chance(0.2)) return c;
    }
  }

  Domain domain_;
  rc::Gen<Case> generator_;
  uint64_t seed_;
  int64_t fresh_cases_ = 0;
  std::vector<Hint> hints_;
};

std::optional<Mutator> mutator;

/// 0 tells libFuzzer to try again.
size_t hand_over(Case c, uint8_t* out, size_t room) {
  const std::string bytes = bytes_of_case(std::move(c));
  return bytes.size() <= room ? bytes.copy(reinterpret_cast<char*>(out), room) : 0;
}

void try_input(std::string_view bytes) {
  // Old versions give up if their first input has no feature at all.
  extra_counters.back() = 1;
  if (!send_frame(kSocketFd, bytes)) _exit(0);
  const std::string answer = next_frame();
  const size_t line_end = answer.find('\n');
  mutator->add_hints(Json::parse(answer.substr(0, line_end)));
  for (size_t i = line_end + 1; i < answer.size(); i += sizeof(Feature)) {
    Feature feature = 0;
    std::memcpy(&feature, &answer[i], sizeof feature);
    extra_counters.at(feature) = 1;
  }
}

}  // namespace
}  // namespace kernfuzz

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  if (fcntl(kernfuzz::kArenaFd, F_GETFD) < 0) {
    static_cast<void>(
        std::fputs("kernfuzz starts this program itself; run kernfuzz --help\n", stderr));
    _exit(2);
  }
  kernfuzz::mutator.emplace(kernfuzz::Json::parse(kernfuzz::next_frame()));
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  kernfuzz::try_input(kernfuzz::view_of(data, size));
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  kernfuzz::Draw draw{rc::Random(seed)};
  return kernfuzz::hand_over(kernfuzz::mutator->mutated(kernfuzz::view_of(data, size), draw), data,
                             room);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* data, size_t size, const uint8_t* other,
                                            size_t other_size, uint8_t* out, size_t room,
                                            unsigned seed) {
  kernfuzz::Draw draw{rc::Random(seed)};
  std::optional<kernfuzz::Case> c = kernfuzz::mutator->crossed(
      kernfuzz::view_of(data, size), kernfuzz::view_of(other, other_size), draw);
  return c ? kernfuzz::hand_over(std::move(*c), out, room) : 0;
}
