#include "fuzz/findings/finding.hpp"

#include <algorithm>
#include <tuple>

namespace kernfuzz {
namespace {

auto repro_rank(const Finding& finding) {
  size_t elements = 0;
  for (const auto& [name, tensor] : finding.smallest.tensors) elements += tensor.values.size();
  return std::tuple(finding.cut_short, -info_of(finding.failure.symptom.check).severity,
                    -std::min(finding.failure.excess, kConvincingExcess), elements);
}

/// `kept` gives the repro. What it needs and `other` does without was not needed after all; but one
/// matter of degree stands in for another, and to drop both would leave too little.
Finding merged(const Domain& domain, Finding kept, const Finding& other, const Waived& waived) {
  Needs& needs = kept.analysis.needs;
  for (const Need& need : waived) {
    if (const Need* smaller = find_cure(other, need)) {
      std::ranges::replace(needs, need, *smaller);
    } else if (!is_of_degree(domain, need)) {
      std::erase(needs, need);
    }
  }
  for (const Symptom& symptom : other.symptoms) {
    if (!lists(kept, symptom)) kept.symptoms.push_back(symptom);
  }
  for (const Signature* variant : other.signatures()) {
    const auto is_same = [&](const Signature* own) {
      return own->symptoms.front() == variant->symptoms.front() && own->flaky == variant->flaky &&
             own->analysis.needs == variant->analysis.needs;
    };
    if (std::ranges::none_of(kept.signatures(), is_same)) kept.variants.push_back(*variant);
  }
  if (!waived.empty()) kept.behaviour.reset();  // it was measured under other needs
  kept.first_case = std::min(kept.first_case, other.first_case);
  if (other.found_at > 0 && (kept.found_at == 0 || other.found_at < kept.found_at))
    kept.found_at = other.found_at;
  kept.failures += other.failures;
  kept.shrinks += other.shrinks;
  kept.established = kept.established || other.established;
  return kept;
}

std::optional<Finding> try_to_merge(const Domain& domain, const Finding& old,
                                    const Finding& fresh) {
  if (old.known || old.has_grown()) return std::nullopt;
  const std::optional<Waived> of_old = as_case_of(domain, old, fresh);
  const std::optional<Waived> of_fresh = as_case_of(domain, fresh, old);
  if (!of_old && !of_fresh) {
    const std::optional<Waived> waived = as_one_device_fault(domain, old, fresh);
    return waived ? std::optional(merged(domain, old, fresh, *waived)) : std::nullopt;
  }
  // Of two magnitudes, the one that the other's case needs too is the broader.
  const auto rank = [&](const Finding& finding, const Waived& waived) {
    const auto is_magnitude = [&](const Need& need) { return is_of_degree(domain, need); };
    return std::pair(std::ranges::count_if(waived, is_magnitude), repro_rank(finding));
  };
  const bool keep_old = of_old && (!of_fresh || rank(old, *of_old) <= rank(fresh, *of_fresh));
  return keep_old ? merged(domain, old, fresh, *of_old) : merged(domain, fresh, old, *of_fresh);
}

}  // namespace

std::vector<const Signature*> Finding::signatures() const {
  std::vector<const Signature*> all{this};
  for (const Signature& variant : variants) all.push_back(&variant);
  return all;
}

Finding finding_of(const Case& c, const Verdict& verdict, const Failure& failure) {
  return {{.symptoms = {failure.symptom}}, c, failure, verdict.extreme};
}

Finding describe_failure(const Case& c, const Verdict& verdict, const Failure& failure) {
  Finding finding = finding_of(c, verdict, failure);
  for (const Symptom& symptom : verdict.symptoms()) {
    if (symptom != failure.symptom) finding.symptoms.push_back(symptom);
  }
  return finding;
}

void add_finding(const Domain& domain, std::vector<Finding>& findings, Finding finding) {
  // A merge can widen a finding, which may then cover one that it did not before.
  for (auto old = findings.begin(); old != findings.end();) {
    if (std::optional<Finding> both = try_to_merge(domain, *old, finding)) {
      finding = std::move(*both);
      findings.erase(old);
      old = findings.begin();
    } else {
      ++old;
    }
  }
  findings.push_back(std::move(finding));
}

bool is_worse(const Finding& a, const Finding& b) {
  const auto rank = [](const Finding& f) {
    return std::tuple(!f.extreme.empty(), -info_of(f.failure.symptom.check).severity,
                      -f.failure.excess);
  };
  return rank(a) < rank(b);
}

}  // namespace kernfuzz
