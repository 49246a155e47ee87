#include "fuzz/findings/signature.hpp"

#include <sstream>

#include "core/base/words.hpp"
#include "fuzz/findings/finding.hpp"
#include "fuzz/findings/growth.hpp"
#include "fuzz/findings/known_list.hpp"
#include "tests/support/fixtures.hpp"

namespace kernfuzz {
namespace {

/// From "mismatch out, non_finite grad_q: causal keys>=5".
Signature signature_from(const std::string& text) {
  const size_t colon = text.find(':');
  FindingRecord record{.needs = split_words("", text.substr(colon + 1))};
  std::istringstream symptoms(text.substr(0, colon));
  for (std::string symptom; std::getline(symptoms, symptom, ',');) {
    const Names words = split_words("", symptom);
    record.also.emplace_back(words[0], words.size() > 1 ? words[1] : "");
  }
  std::tie(record.check, record.output) = record.also.front();
  record.also.erase(record.also.begin());
  return {symptoms_in(record), {needs_in(record)}};
}

Signature in_kernel(const std::string& text, const char* kind, const char* kernel) {
  Signature signature = signature_from(text);
  signature.symptoms.front().kind = kind;
  signature.symptoms.front().kernel = kernel;
  return signature;
}

TEST(Signatures, AFaultThatTheDevicePlacesIsOneWhateverLeadsToItsKernel) {
  const Domain domain(full_declaration(op_named("attention")));
  const auto waived = [&](const Signature& a, const Signature& b) -> std::optional<Names> {
    const std::optional<Waived> needs = as_one_device_fault(domain, a, b);
    if (!needs) return std::nullopt;
    Names names;
    for (const Need& need : *needs) names.push_back(need.name);
    return names;
  };
  const Signature race = in_kernel("race tile: backward head_dim>=72", "race", "bwd_f16_k128_sm80");
  const char* other = "race tile: backward value_dim>=72";
  EXPECT_EQ(waived(race, in_kernel(other, "race", "bwd_f32_64x64_k64_sm80")), Names{});
  EXPECT_EQ(waived(in_kernel("race tile: causal head_dim>=72", "race", "bwd"),
                   in_kernel("race tile: causal value_dim>=72", "race", "bwd")),
            Names{"head_dim"});
  EXPECT_FALSE(waived(race, in_kernel(other, "race", "fwd_f16_k128_sm80")));
  EXPECT_FALSE(waived(race, in_kernel("race tile: empty_row", "race", "bwd_f16_k128_sm80")));
  EXPECT_FALSE(waived(in_kernel(other, "race", "bwd_v1"), in_kernel(other, "race", "bwd_v2")));

  const auto overrun = [](const std::string& needs) {
    return in_kernel("out_of_bounds lse: " + needs, "out_of_bounds", "combine");
  };
  EXPECT_EQ(waived(overrun("keys>=257"), overrun("keys>=65 head_dim>=129")), Names{"keys"});
  EXPECT_FALSE(waived(overrun("causal keys>=65"), overrun("window keys>=65")));
  EXPECT_FALSE(waived(overrun("backward causal"), overrun("backward window")));
  EXPECT_FALSE(waived(signature_from("crash: causal"), signature_from("crash: causal window")));
}

TEST(Signatures, TwoRacesWithNoNeedInCommonMergeWithoutLosingTheirNeeds) {
  const Domain domain(full_declaration(op_named("attention")));
  const Signature first = in_kernel("race tile: head_dim>=72", "race", "fwd");
  const Signature second = in_kernel("race tile: keys>=129", "race", "fwd");
  std::vector<Finding> findings;
  for (const Signature& race : {first, second}) add_finding(domain, findings, {race});
  ASSERT_EQ(findings.size(), 1);
  EXPECT_EQ(findings[0].analysis.needs, first.analysis.needs);
  ASSERT_EQ(findings[0].variants.size(), 1);
  EXPECT_EQ(findings[0].variants[0].analysis.needs, second.analysis.needs);
  const Signature later = in_kernel("race tile: window", "race", "fwd");
  EXPECT_FALSE(as_case_of(domain, findings[0], later));
}

TEST(Signatures, AMisalignedAccessIsOneFaultForEachLineAndKeepsItsNeeds) {
  const Domain domain(full_declaration(op_named("rms_norm")));
  const auto at = [](const char* place, const std::string& needs) {
    Signature signature = in_kernel("crash x: " + needs, "misaligned", "norm");
    signature.symptoms.front().place = place;
    return signature;
  };
  EXPECT_EQ(as_one_device_fault(domain, at("k.cu:1", "strides"), at("k.cu:1", "offsets")),
            Waived{});
  EXPECT_FALSE(as_one_device_fault(domain, at("k.cu:1", "strides"), at("k.cu:2", "offsets")));
}

TEST(Signatures, TellWhichFindingIsACaseOfWhich) {
  struct Row {
    const char* general;
    const char* special;
    bool is_case;
    const char* why;
  };
  const std::vector<Row> rows{
      {"mismatch out: causal", "mismatch out: causal", true, "the same"},
      {"mismatch out: causal", "mismatch out: causal window keys>=99", true, "it may need more"},
      {"mismatch out: causal window", "mismatch out: causal", false, "it lacks a firm need"},
      {"mismatch out: causal", "mismatch out: window", false, "other needs"},
      {"mismatch out: causal", "weights_sum_to_one out: causal", true, "one kind of wrong number"},
      {"non_finite out: causal", "mismatch out: causal", false, "no experiment tied them"},
      {"non_finite out: causal", "mismatch out, non_finite out: causal", true, "one did"},
      {"non_finite out: causal", "mismatch out, non_finite out: causal window", false,
       "a rarer fault whose case shows a frequent one too"},
      {"crash: causal", "timeout: causal", false, "other checks"},
      {"mismatch out: causal bf16 keys>=3", "mismatch out: causal fp16", true, "by chance"},
      {"mismatch out: gqa keys>=40", "mismatch out: gqa keys>=12", true, "a close size"},
      {"mismatch out: 16_bit keys>=40", "mismatch out: 16_bit keys>=12", true, "a narrow sum"},
      {"mismatch out: keys>=40", "mismatch out: keys>=12", false, "a size alone"},
      {"mismatch out: gqa keys>=40", "mismatch out: gqa keys>=9", false, "a far smaller size"},
      {"mismatch out: 16_bit", "mismatch out:", false, "16 bits is not chance"},
      {"mismatch out: causal large_scores", "mismatch out: causal", true, "a magnitude, anchored"},
      {"mismatch out: large_scores", "mismatch out:", false, "a magnitude alone"},
      {"mismatch out: causal large_scores", "mismatch out: causal window", false,
       "it lacks one need and has a firm one of its own"},
      {"mismatch grad_v: gqa backward", "mismatch grad_k: gqa backward keys>=2", true, "sisters"},
      {"mismatch grad_v: backward", "mismatch grad_k: backward", false, "nothing in common"},
      {"mismatch out: window", "mismatch grad_q: window backward", true, "an error spreads"},
      {"mismatch out: window", "mismatch grad_q: window gqa backward", false,
       "a gradient that is wrong alone, and needs more"},
      {"non_finite out, non_finite grad_q: empty_row", "non_finite grad_q: empty_row backward",
       false, "a NaN in the backward pass alone"},
      {"mismatch grad_q: window backward", "mismatch out: window", false, "errors do not go back"},
      {"repeatable out: gqa", "repeatable grad_q: gqa backward", true, "one property"},
      {"validates v:", "validates k:", false, "two missing checks"},
      {"mismatch grad_v, mismatch grad_[qk]: 16_bit", "mismatch grad_k: 16_bit", true, "a glob"},
  };
  const Domain domain(full_declaration(op_named("attention")));
  for (const auto& [general, special, is_case, why] : rows) {
    EXPECT_EQ(as_case_of(domain, signature_from(general), signature_from(special)).has_value(),
              is_case)
        << general << " | " << special << " | " << why;
  }
}

TEST(Signatures, AFlakyOrFarLargerFailureIsAnotherFault) {
  const Domain domain(full_declaration(op_named("attention")));
  const Signature steady = signature_from("mismatch out: causal");
  Signature flaky = steady;
  flaky.flaky = true;
  Signature larger = steady;
  larger.least_error = 1;
  for (const Signature& other : {flaky, larger}) {
    EXPECT_TRUE(as_case_of(domain, other, other));
    EXPECT_FALSE(as_case_of(domain, steady, other));
    EXPECT_FALSE(as_case_of(domain, other, steady));
  }
}

TEST(Symptoms, EqualityIsAnEquivalence) {
  Symptoms all;
  for (const Check check : {Check::mismatch, Check::weights_sum_to_one, Check::race}) {
    for (const char* output : {"out", "tile"}) {
      for (const char* kind : {"", "race", "out_of_bounds"}) {
        for (const char* place : {"", "k.cu:1", "k.cu:2"}) {
          for (const auto during : {std::optional<Check>(), std::optional(Check::repeatable)})
            all.push_back({check, output, during, kind, *kind != 0 ? "kernel" : "", place});
        }
      }
    }
  }
  for (const Symptom& a : all) {
    ASSERT_EQ(a, a);
    for (const Symptom& b : all) {
      for (const Symptom& c : a == b ? all : Symptoms{}) ASSERT_EQ(a == c, b == c);
    }
  }
}

TEST(Symptoms, ARaceIsKnownByItsKernelAndVariable) {
  const Symptom race{Check::race, "tile", {}, "race", "narrow", "k.cu:1"};
  EXPECT_EQ(race, (Symptom{Check::race, "tile", {}, "race", "narrow", "k.cu:2"}));
  EXPECT_NE(race, (Symptom{Check::race, "tile", {}, "race", "wide", "k.cu:1"}));
  EXPECT_NE(race, (Symptom{Check::race, "sums", {}, "race", "narrow", "k.cu:1"}));
}

TEST(Growth, TakesAChangeThatIsBothLargeAndBeyondChance) {
  EXPECT_TRUE(is_clearly_more(60, 256, 10, 256));
  EXPECT_TRUE(is_clearly_more(256, 256, 200, 256));
  EXPECT_FALSE(is_clearly_more(4, 256, 0, 256));
  EXPECT_FALSE(is_clearly_more(12'000, 100'000, 10'000, 100'000));
  EXPECT_FALSE(is_clearly_more(256, 256, 256, 256));
  EXPECT_FALSE(is_clearly_more(10, 256, 60, 256));
}

}  // namespace
}  // namespace kernfuzz
