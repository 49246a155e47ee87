// A test that calls a Python function. Its worker writes the statements, in
// python/kernfuzz/_export, and this fills in the values and adds the helpers.
#include <fmt/format.h>

#include <regex>

#include "cli/export/plugin_snippet.hpp"
#include "cli/report/text.hpp"
#include "core/cases/input_views.hpp"
#include "core/cases/kernel_inputs.hpp"

namespace kernfuzz {
namespace {

// A first call may import a framework and compile a kernel.
constexpr double kStartSeconds = 120;

/// By the address of a call in the plan.
using PythonSnippets = std::map<const Case*, PluginSnippet>;

class PythonDriver : public Driver {
 public:
  PythonDriver(Source& source, const ExportRequest& request, const ExportPlan& plan,
               PythonSnippets snippets)
      : source_(source), request_(request), plan_(plan), snippets_(std::move(snippets)) {}

  std::string instructions() const override {
    const std::string how = file_of(request_.target).empty()
                                ? "The first function below calls the library. "
                                : "It imports the function from its file. To test another with the "
                                  "same parameters, set KERNFUZZ_TARGET to its FILE.py:name. ";
    const Target& target = request_.target;
    return fmt::format("{}It needs no kernfuzz{}.\n{}", how,
                       target.emulated() ? ", but a PyTorch that has CUDA" : "",
                       commands_on_device(target, "pytest " + path_word(request_.file_name),
                                          has_device_fault(plan_)));
  }

  Names settings() override {
    Names parts = any_snippet().definitions;
    for (std::string& definition : parts) definition += '\n';
    std::string constants;
    if (const std::string file = file_of(request_.target); !file.empty()) {
      const std::string label = path_from(request_.folder, file) + ":" + request_.target.name;
      constants += source_.constant("TARGET", "", source_.string(label));
    }
    const bool on_cpu = request_.target.device.kind == DeviceKind::cpu;
    if (const std::string& framework = any_snippet().framework; framework != "numpy") {
      const char* gpu = framework == "jax" ? "gpu" : "cuda";
      constants += source_.constant("DEVICE", "", source_.string(on_cpu ? "cpu" : gpu));
    }
    if (!constants.empty()) parts.push_back(constants);
    return parts;
  }

  // Only where it is needed, since a process that has used a GPU cannot fork.
  bool isolated() const override {
    return std::ranges::any_of(
        std::array{Check::crash, Check::timeout, Check::history_independence},
        [&](Check check) { return contains(plan_.checks, check); });
  }

  CallCode call(const Case& called, MemorySetup /*setup*/, const std::string& suffix) override {
    const PluginSnippet& snippet = snippets_.at(&called);
    latest_[suffix] = &snippet;
    CallCode code;
    for (const std::string& statement : snippet.setup)
      code.setup.push_back(finished(with_values(statement, called), suffix));
    if (contains(plan_.checks, Check::timeout)) {
      source_.import("signal");
      code.setup.push_back(fmt::format("signal.alarm({:.0f})",
                                       std::min(kStartSeconds + request_.timeout.count(), 1e9)));
    }
    for (const std::string& statement : snippet.statements)
      code.action.push_back(finished(statement, suffix));
    return code;
  }

  std::string values_of(const std::string& output, const std::string& suffix) override {
    const std::map<std::string, std::string>& outputs = latest_.at(suffix)->extras;
    if (outputs.contains(output)) return finished(outputs.at(output), suffix);
    // The test does not know the names that the harness gave to parameters.
    const bool may_be_parameter =
        output.starts_with("grad_") && any_snippet().framework == "torch" &&
        std::ranges::any_of(outputs,
                            [](const auto& entry) { return entry.first.starts_with("grad_"); });
    use_helper("values_of");
    return fmt::format(
        fmt::runtime(may_be_parameter
                         ? R"(values_of(results{0}.get({1}, results{0}["parameters"])))"
                         : "values_of(results{0}[{1}])"),
        suffix, source_.string(output));
  }

  /// To the harness too, any exception refuses a malformed call.
  std::string refusal() const override { return "Exception"; }

 private:
  const PluginSnippet& any_snippet() const { return snippets_.begin()->second; }

  std::string with_values(const std::string& statement, const Case& called) {
    std::smatch match;
    if (!std::regex_search(statement, match, std::regex(R"(\$values_(\w+))"))) return statement;
    std::string values;
    if (const std::string name = match[1]; called.has(name)) {
      const Tensor& tensor = called.at(name);
      values = source_.values(tensor.dtype == DType::boolean
                                  ? encoded_mask(tensor, *called.call.mask_encoding, called.dtype)
                                  : tensor);
    }
    for (const IntegerInput& input : integer_inputs(called)) {
      if (input.name == match[1])
        values = source_.integers(Shape(input.values.begin(), input.values.end()));
    }
    return match.prefix().str() + values + match.suffix().str();
  }

  /// Each framework has its own helper of a name, but JAX reads its results as NumPy does.
  void use_helper(const std::string& name) {
    const std::string& framework = any_snippet().framework;
    source_.use(name);
    source_.use(framework + "." + name);
    if (framework == "torch" || (name != "values_of" && name != "code_values")) return;
    source_.use("numpy." + name);
    source_.use("numpy.dtype_named");
  }

  std::string finished(const std::string& code, const std::string& suffix) {
    for (const char* helper :
         {"load_target", "use_configuration", "by_name", "make_input", "view_of", "Overwritable",
          "poisoned_memory", "add_gradients", "with_gradients", "values_of", "code_values"}) {
      if (std::regex_search(code, std::regex(fmt::format(R"(\b{}[(.])", helper))))
        use_helper(helper);
    }
    if (code.starts_with("code_values")) {
      use_helper("values_of");
      source_.use("small_formats");
    }
    if (any_snippet().framework == "numpy") source_.use("numpy.dtype_named");
    return with_variables(code, suffix);
  }

  Source& source_;
  const ExportRequest& request_;
  const ExportPlan& plan_;
  PythonSnippets snippets_;
  std::map<std::string, const PluginSnippet*> latest_;  ///< The last call written, by its suffix.
};

/// The inputs of the harness lie between guards, and it compares them after the call.
bool needs_guarded_memory(const ExportPlan& plan) {
  return contains(plan.checks, Check::input_modified) ||
         contains(plan.checks, Check::buffer_independence) ||
         (contains(plan.checks, Check::out_of_bounds) && !has_device_fault(plan));
}

}  // namespace

std::unique_ptr<Driver> python_driver(Source& source, const ExportRequest& request,
                                      const ExportPlan& plan, std::string& obstacle) {
  obstacle = "the fault shows only in the harness's guarded memory";
  if (needs_guarded_memory(plan)) return nullptr;
  PythonSnippets snippets;
  for (const PlannedTest& test : plan.tests) {
    for (const Case* called : {test.first ? &*test.first : nullptr, &test.call}) {
      if (called == nullptr) continue;
      std::optional<PluginSnippet> snippet = snippet_of(request, *called, true, &obstacle);
      if (!snippet) return nullptr;
      snippets[called] = *std::move(snippet);
    }
  }
  return std::make_unique<PythonDriver>(source, request, plan, std::move(snippets));
}

}  // namespace kernfuzz
