#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <regex>

#include "cli/export/export.hpp"
#include "cli/export/replay_code.hpp"
#include "cli/report/text.hpp"
#include "core/base/error.hpp"
#include "core/cases/fill.hpp"

namespace kernfuzz {
namespace {

constexpr const char* kFirstSuffix = "_first";

/// Folders are of this machine, and would mean nothing in another repository.
std::string without_folders(const std::string& text) {
  return std::regex_replace(text, std::regex(R"((^|[\s"'(])/([^\s"'/]{1,255}/){1,64})"), "$1");
}

/// What the test is about. Its first two lines, where Python looks for an encoding, are fixed.
std::string head_of(const ExportRequest& request, const ExportPlan& plan,
                    const std::string& instructions) {
  std::string versions;
  for (const auto& [name, version] : request.target.domain.declaration().versions) {
    versions += fmt::format("{}{} {}", versions.empty() ? " (" : ", ", name, version);
  }
  const std::string target =
      without_folders(request.target.label) + versions + (versions.empty() ? "" : ")");
  std::string head = fmt::format("{} {}.\n\n", kExportSignature, KERNFUZZ_VERSION);
  head += fmt::format(
      fmt::runtime(plan.failures.empty() ? "It passes on {}.\n" : "It fails on {}:\n"), target);
  for (const Failure& failure : plan.failures) {
    head += indented(without_folders(failure.detail), 4);
    if (failure.site) head += indented(without_folders(site_text(*failure.site)), 4);
  }
  if (!plan.original.note.empty()) head += fmt::format("\n{}\n", plan.original.note);
  const auto has_values = [](const Assertion& assertion) { return !assertion.expected.empty(); };
  if (std::ranges::any_of(plan.tests.front().assertions, has_values)) {
    head +=
        "\nExpected values are computed in FP64. Tolerances are twice a bound on the rounding "
        "error of a kernel that accumulates in FP32.\n";
  }
  return head + "\n" + instructions;
}

/// The case's hash keeps the names of two exported files apart in one program.
std::string test_name(const ExportPlan& plan, size_t index) {
  std::string name = fmt::format("{}_{:06x}", plan.check ? name_of(*plan.check) : "matches_fp64",
                                 hash_text(case_text(plan.tests[index].call)) & 0xffffffU);
  std::ranges::replace_if(
      name, [](uint8_t byte) { return byte > 0x7f || std::isalnum(byte) == 0; }, '_');
  if (std::isalpha(static_cast<uint8_t>(name[0])) == 0) name.insert(0, "case");
  return index == 0 ? name : fmt::format("{}_{}", name, index + 1);
}

/// Indented, but for its blank lines.
std::string as_block(const Source& source, std::string_view text) {
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    if ((i == 0 || text[i - 1] == '\n') && text[i] != '\n') result += source.pick("    ", "  ");
    result += text[i];
  }
  return result;
}

std::string test_function(const Source& source, const Case& c, const std::string& name,
                          const std::string& body) {
  return fmt::format(fmt::runtime(source.pick("def test_{}_{}():\n{}", "TEST({}, {}) {{\n{}}}\n")),
                     name_of(c.op), name, as_block(source, body));
}

class TestWriter {
 public:
  TestWriter(Source& source, Driver& driver) : source_(source), driver_(driver) {}

  std::string test(const std::string& name, const PlannedTest& planned) {
    const std::string body = statements(planned);
    if (!driver_.isolated()) return test_function(source_, planned.call, name, body);
    source_.use("in_own_process");
    if (source_.python())
      return "@in_own_process\n" + test_function(source_, planned.call, name, body);
    return test_function(source_, planned.call, name,
                         fmt::format("in_own_process([] {{\n{}}});\n", block(body)));
  }

 private:
  static std::string lines_of(const Names& statements) {
    return statements.empty() ? "" : fmt::format("{}\n", fmt::join(statements, "\n"));
  }

  static std::string action_of(const CallCode& code, bool results_are_read) {
    return lines_of(results_are_read || code.bare_action.empty() ? code.action
                                                                 : Names{code.bare_action});
  }

  std::string block(std::string_view text) const { return as_block(source_, text); }

  std::string statements(const PlannedTest& planned) {
    std::string body;
    if (planned.first) {
      const CallCode first = driver_.call(*planned.first, {}, kFirstSuffix);
      const bool read = std::ranges::any_of(planned.assertions, [](const Assertion& assertion) {
        return assertion.kind == Assertion::Kind::same_as_first;
      });
      body = lines_of(first.setup) + action_of(first, read) + "\n";
    }
    if (std::string how = planned.circumstance; !how.empty()) {
      how[0] = static_cast<char>(std::toupper(how[0]));
      body += source_.comment(how + ":");
    }
    const CallCode code = driver_.call(planned.call, planned.setup, "");
    body += lines_of(code.setup) + (code.setup.empty() ? "" : "\n");
    if (planned.call.expect_error) return body + refused(action_of(code, false));
    body += action_of(code, !planned.assertions.empty());
    if (!planned.assertions.empty()) body += "\n";
    for (const Assertion& assertion : planned.assertions) {
      body += source_.comment(assertion.remark) + source_.statement(asserted(assertion)) + "\n";
    }
    return body;
  }

  std::string refused(const std::string& action) {
    if (!source_.python()) {
      return fmt::format("const auto call = [&] {{\n{}}};\nEXPECT_THROW(call(), {});\n",
                         block(action), driver_.refusal());
    }
    source_.import("pytest");
    return fmt::format("with pytest.raises({}):\n{}", driver_.refusal(), block(action));
  }

  /// These elements of a list, as slices.
  std::string picked(const std::string& all, const std::vector<int64_t>& elements) {
    if (elements.empty()) return all;
    Names slices;
    for (size_t first = 0, last = 0; first < elements.size(); first = ++last) {
      const int64_t step = first + 1 < elements.size()
                               ? std::max<int64_t>(elements[first + 1] - elements[first], 1)
                               : 1;
      while (last + 1 < elements.size() && elements[last + 1] == elements[last] + step) ++last;
      slices.push_back(source_.pick(
          fmt::format("{}[{}:{}{}]", all, elements[first], elements[last] + 1,
                      step == 1 ? "" : fmt::format(":{}", step)),
          fmt::format("slice({}, {}, {}, {})", all, elements[first], elements[last] + 1, step)));
    }
    source_.use("slice");
    if (slices.size() == 1) return slices[0];
    source_.use("join");
    return source_.python() ? source_.call("sum", {source_.list(slices), "[]"})
                            : source_.call("join", {source_.list(slices)});
  }

  std::string asserted(const Assertion& assertion) {
    using Kind = Assertion::Kind;
    const std::string all = driver_.values_of(assertion.output, "");
    if (assertion.kind == Kind::same_as_first) {
      const std::string first =
          picked(driver_.values_of(assertion.output, kFirstSuffix), assertion.elements);
      source_.use("same_bits");
      return source_.pick(fmt::format("assert repr({}) == repr({})", all, first),
                          fmt::format("EXPECT_TRUE(same_bits({}, {}))", all, first));
    }
    const std::string actual = picked(all, assertion.elements);
    if (assertion.kind == Kind::within) return within(assertion, actual);
    if (assertion.kind == Kind::sum_within && !assertion.weights.empty()) {
      source_.use("weighted_sum");
      const std::string sum =
          source_.call("weighted_sum", {actual, source_.values(assertion.weights, {})});
      return within(assertion, source_.list({sum}));
    }
    if (assertion.kind == Kind::sum_within) {
      source_.use("sum");
      return within(assertion, source_.list({"sum(" + actual + ")"}));
    }
    source_.use("all_finite");
    if (source_.python()) source_.import("math");
    const bool finite = assertion.kind == Kind::finite;
    return source_.pick(
        fmt::format("assert {}(map(math.isfinite, {}))", finite ? "all" : "not any", actual),
        fmt::format("{}(all_finite({}))", finite ? "EXPECT_TRUE" : "EXPECT_FALSE", actual));
  }

  std::string within(const Assertion& assertion, const std::string& actual) {
    const std::string expected = source_.values(assertion.expected, assertion.shape);
    const bool one_tolerance = assertion.tolerance.size() == 1;
    const std::string tolerance = one_tolerance && source_.python()
                                      ? source_.number(assertion.tolerance[0])
                                      : source_.values(assertion.tolerance, assertion.shape);
    const bool all_defined =
        std::ranges::none_of(assertion.expected, [](double value) { return std::isnan(value); });
    if (source_.python() && one_tolerance && all_defined && std::isfinite(assertion.tolerance[0])) {
      source_.import("pytest");
      return fmt::format("assert {} == {}", actual,
                         source_.call("pytest.approx", {expected, "abs=" + tolerance}));
    }
    source_.use("assert_within");
    const std::string name =
        (assertion.kind == Assertion::Kind::sum_within ? "the sum of " : "") + assertion.output;
    return source_.call(source_.pick("assert_within", "expect_within"),
                        {source_.string(name), actual, source_.keyword("expected", expected),
                         source_.keyword("tolerance", tolerance)});
  }

  Source& source_;
  Driver& driver_;
};

/// The whole file: `parts` are its settings, and `tests` come after the helpers.
std::string assembled(Source& source, const std::string& head, Names parts, const Names& tests) {
  if (!source.python()) source.import("gtest/gtest.h");
  std::ranges::move(source.helpers(), std::back_inserter(parts));
  parts.insert(parts.end(), tests.begin(), tests.end());
  const std::string body = fmt::format("{}", fmt::join(parts, source.pick("\n\n", "\n")));
  const bool starts_with_function = body.starts_with("def ") || body.starts_with('@');
  return source.comment(head) + source.imports() +
         source.pick((starts_with_function ? "\n\n" : "\n") + body,
                     "\nnamespace {\n\n" + body + "\n}  // namespace\n");
}

ExportedTest replaying_test(const ExportRequest& request, const ExportPlan& plan,
                            Language language) {
  Source source(language);
  const ReplayCode code = replay_code(source, request, plan);
  const std::string test = test_function(source, plan.original, test_name(plan, 0), code.body);
  return {assembled(source, head_of(request, plan, code.instructions), {code.settings}, {test})};
}

}  // namespace

bool is_about_memory(const ExportPlan& plan) {
  const Checks checks{Check::out_of_bounds, Check::input_modified, Check::buffer_independence};
  return std::ranges::find_first_of(plan.checks, checks) != plan.checks.end();
}

ExportedTest test_file(const ExportRequest& request, const ExportPlan& plan, Language language) {
  Source source(language);
  if (request.target.python && !source.python())
    reject(request.target.label, "a Python target is exported --as pytest");
  if (request.replay) return replaying_test(request, plan, language);
  std::unique_ptr<Driver> driver;
  if (request.target.python) {
    std::string obstacle;
    driver = python_driver(source, request, plan, obstacle);
    if (!driver) {
      ExportedTest test = replaying_test(request, plan, language);
      test.obstacle = obstacle;
      return test;
    }
  } else if (request.target.device.kind == DeviceKind::cpu) {
    driver = snippet_driver(source, request, plan);
  }
  if (!driver) driver = abi_driver(source, request, plan);

  Names tests;
  for (size_t i = 0; i < plan.tests.size(); ++i)
    tests.push_back(TestWriter(source, *driver).test(test_name(plan, i), plan.tests[i]));
  source.use("Values");
  std::string notes;
  for (const std::string& note : driver->notes()) notes += note + "\n\n";
  const std::string head = head_of(request, plan, notes + driver->instructions());
  return {assembled(source, head, driver->settings(), tests), source.literals(), driver->notes(),
          driver->needs_headers()};
}

}  // namespace kernfuzz
