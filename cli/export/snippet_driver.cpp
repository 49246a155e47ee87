// A test in plain PyTorch or LibTorch. The target writes its forward pass, and this writes the
// rest.
#include <fmt/format.h>

#include <algorithm>

#include "cli/export/plugin_snippet.hpp"
#include "cli/report/text.hpp"
#include "core/cases/kernel_inputs.hpp"
#include "core/cases/schema.hpp"

namespace kernfuzz {
namespace {

/// By the address of a call in the plan.
using Snippets = std::map<const Case*, PluginSnippet>;

constexpr std::string_view kGradient = "grad_";
constexpr const char* kLeaf = "_leaf";

/// In the op's own order, and then the upstream gradients.
Names tensor_names_of(const Case& called) {
  Names names;
  for (const auto& [name, tensor] : called.tensors) names.push_back(name);
  std::ranges::stable_sort(names, {}, [&](const std::string& name) {
    const Input* input = find_input(called.op, name);
    return std::pair(input == nullptr, input);
  });
  return names;
}

class SnippetDriver : public Driver {
 public:
  SnippetDriver(Source& source, const ExportRequest& request, const ExportPlan& plan,
                Snippets snippets)
      : source_(source), request_(request), snippets_(std::move(snippets)) {
    for (const PlannedTest& test : plan.tests) {
      if (test.first) add_shared_parts(snippets_.at(&*test.first));
      add_shared_parts(snippets_.at(&test.call));
    }
  }

  std::string instructions() const override {
    const std::string file = path_word(request_.file_name);
    if (source_.python()) return fmt::format("It needs PyTorch:\n    pytest {}", file);
    return fmt::format(
        "It needs LibTorch and GoogleTest. With TORCH as LibTorch's folder:\n"
        "    c++ -std=c++20 {} -o kernel_test -I$TORCH/include"
        " -I$TORCH/include/torch/csrc/api/include -L$TORCH/lib -Wl,-rpath,$TORCH/lib"
        " -ltorch_cpu -lc10 -lgtest -lgtest_main\n    ./kernel_test",
        file);
  }

  Names notes() const override { return notes_; }

  Names settings() override {
    source_.import(source_.pick("torch", "torch/torch.h"));
    return definitions_;
  }

  bool isolated() const override { return false; }

  CallCode call(const Case& called, MemorySetup /*setup*/, const std::string& suffix) override {
    const PluginSnippet& snippet = snippets_.at(&called);
    latest_[suffix] = &called;
    CallCode code;
    // With more threads, a long sum is split in other places.
    if (!std::exchange(follows_first_, !suffix.empty()))
      code.setup.push_back(source_.statement(torch("set_num_threads(1)")));
    if (called.call.inference && !source_.python())
      code.setup.push_back(fmt::format("const c10::InferenceMode inference{};", suffix));
    for (const std::string& name : tensor_names_of(called)) add_input(called, name, suffix, code);
    for (const IntegerInput& input : integer_inputs(called)) {
      if (snippet.mentions(input.name))
        code.setup.push_back(source_.define(input.name + suffix, integer_tensor(input)));
    }
    for (const std::string& statement : snippet.statements)
      code.action.push_back(with_variables(statement, suffix));
    for (const OutputSpec& spec : specs_of(called)) {
      if (is_forward_in_place(spec) && !snippet.mentions(spec.name))
        code.action.push_back(source_.define(spec.name + suffix, spec.over + suffix));
    }
    add_backward(called, suffix, code);
    if (called.call.inference && source_.python()) {
      std::string block = "with torch.inference_mode():\n";
      for (const std::string& statement : code.action) block += indented(statement, 4);
      block.pop_back();
      code.action = {block};
    }
    return code;
  }

  std::string values_of(const std::string& output, const std::string& suffix) override {
    const std::string tensor = tensor_of(output, suffix);
    source_.use("values_of");
    return source_.pick(tensor + ".flatten().tolist()", "values_of(" + tensor + ")");
  }

  std::string refusal() const override {
    const std::string& own = snippets_.at(latest_.at("")).refusal;
    return own.empty() ? source_.pick("(RuntimeError, ValueError, IndexError)", "c10::Error") : own;
  }

 private:
  std::vector<OutputSpec> specs_of(const Case& called) const {
    return output_specs(called, request_.target.domain.declaration());
  }

  /// Where a backward pass leaves a gradient is autograd's affair.
  static bool is_forward_in_place(const OutputSpec& spec) {
    return !spec.over.empty() && !spec.name.starts_with(kGradient);
  }

  /// Autograd lets nothing overwrite a leaf, so the kernel is given a copy of such an input.
  bool has_own_leaf(const Case& called, const std::string& input) const {
    return contains(*called.call.gradients, input) &&
           std::ranges::any_of(specs_of(called), [&](const OutputSpec& spec) {
             return is_forward_in_place(spec) && spec.over == input;
           });
  }

  std::string torch(const std::string& name) const {
    return source_.pick("torch.", "torch::") + name;
  }

  std::string dtype(const char* in_python, const char* in_cpp) const {
    return source_.pick("dtype=" + torch(in_python), torch(in_cpp));
  }

  void add_shared_parts(const PluginSnippet& snippet) {
    for (const std::string& module : snippet.imports) source_.import(module);
    for (std::string definition : snippet.definitions) {
      if (!definition.ends_with('\n')) definition += '\n';
      if (!contains(definitions_, definition)) definitions_.push_back(definition);
    }
    for (const std::string& note : snippet.notes) {
      if (!contains(notes_, note)) notes_.push_back(note);
    }
  }

  std::string literal(std::string values, const std::string& type, const Shape& shape) const {
    if (values.starts_with('{')) values.insert(0, "Values");
    const std::string flat = source_.call(torch("tensor"), {values, type});
    return shape.size() == 1 ? flat : flat + ".view(" + source_.integers(shape) + ")";
  }

  std::string integer_tensor(const IntegerInput& input) const {
    return literal(source_.integers(Shape(input.values.begin(), input.values.end())),
                   dtype("int32", "kInt"), input.shape);
  }

  void add_input(const Case& called, const std::string& name, const std::string& suffix,
                 CallCode& code) {
    constexpr std::array kPython{"float32",     "float16",          "bfloat16", "bool",
                                 "int32",       "float4_e2m1fn_x2", "int8",     "float8_e4m3fn",
                                 "float8_e5m2", "float8_e8m0fnu"};
    constexpr std::array kCpp{
        "kFloat", "kHalf",          "kBFloat16",    "kBool",          "kInt", "kFloat4_e2m1fn_x2",
        "kChar",  "kFloat8_e4m3fn", "kFloat8_e5m2", "kFloat8_e8m0fnu"};
    Tensor tensor = called.at(name);
    if (tensor.dtype == DType::boolean) {
      const MaskEncoding encoding = *called.call.mask_encoding;
      tensor = encoded_mask(tensor, encoding, called.dtype);
      if (encoding != MaskEncoding::additive)
        code.setup.push_back(
            fmt::format("{} True is {}.", source_.pick("#", "//"), name_of(encoding)));
    }
    const auto type = static_cast<size_t>(tensor.dtype);
    std::string text =
        literal(source_.values(tensor), dtype(kPython.at(type), kCpp.at(type)), tensor.shape);
    const bool is_strided = !tensor.strides.empty() || tensor.offset != 0;
    const bool is_copy = has_own_leaf(called, name);
    if (is_copy) {
      code.setup.push_back(source_.define(name + kLeaf + suffix, text + ".requires_grad_()"));
      text = name + kLeaf + suffix + (is_strided ? "" : ".clone()");
    }
    if (is_strided) {
      source_.use("strided");
      text = source_.call("strided",
                          {text, source_.keyword("strides", source_.integers(strides_of(tensor))),
                           source_.keyword("offset", std::to_string(tensor.offset))});
    }
    if (!is_copy && contains(*called.call.gradients, name)) text += ".requires_grad_()";
    code.setup.push_back(source_.define(name + suffix, text));
  }

  /// From each output that has an upstream gradient.
  void add_backward(const Case& called, const std::string& suffix, CallCode& code) const {
    Names outputs;
    Names gradients;
    for (const Output& output : called.op->outputs) {
      if (!called.has(output.gradient)) continue;
      outputs.push_back(std::string(output.name) + suffix);
      gradients.push_back(std::string(output.gradient) + suffix);
    }
    if (outputs.empty()) return;
    if (outputs.size() > 1) {
      source_.use("backward_from");
      code.action.push_back(source_.statement(
          source_.call("backward_from", {source_.list(outputs), source_.list(gradients)})));
      return;
    }
    std::string backward =
        source_.statement(fmt::format("{}.backward({})", outputs[0], gradients[0]));
    // With nothing to compute, the result may not depend on the inputs.
    if (std::ranges::any_of(called.tensors,
                            [](const auto& entry) { return entry.second.values.empty(); })) {
      backward =
          source_.pick(fmt::format("if {}.requires_grad:\n{}", outputs[0], indented(backward, 4)),
                       fmt::format("if ({}.requires_grad()) {}\n", outputs[0], backward));
      backward.pop_back();
    }
    code.action.push_back(backward);
  }

  /// An output, the gradient of an input, or an extra.
  std::string tensor_of(const std::string& result, const std::string& suffix) {
    const Case& called = *latest_.at(suffix);
    const std::map<std::string, std::string>& extras = snippets_.at(&called).extras;
    if (extras.contains(result)) return with_variables(extras.at(result), suffix);
    const std::vector<OutputSpec> specs = specs_of(called);
    const auto spec = std::ranges::find(specs, result, &OutputSpec::name);
    if (spec == specs.end()) {
      throw TargetError(
          fmt::format("{} reports an extra result, and its export snippet has no part \"extra:{}\"",
                      request_.target.label, result));
    }
    if (!result.starts_with(kGradient)) return (spec->over.empty() ? result : spec->over) + suffix;
    source_.use("grad_of");
    const std::string input = result.substr(kGradient.size());
    return fmt::format("grad_of({}{}{})", input, has_own_leaf(called, input) ? kLeaf : "", suffix);
  }

  Source& source_;
  const ExportRequest& request_;
  Snippets snippets_;
  Names definitions_;
  Names notes_;
  std::map<std::string, const Case*> latest_;  ///< The last call that was written, by its suffix.
  bool follows_first_ = false;
};

}  // namespace

std::unique_ptr<Driver> snippet_driver(Source& source, const ExportRequest& request,
                                       const ExportPlan& plan) {
  if (is_about_memory(plan)) return nullptr;
  Snippets snippets;
  for (const PlannedTest& test : plan.tests) {
    for (const Case* called : {test.first ? &*test.first : nullptr, &test.call}) {
      if (called == nullptr) continue;
      std::optional<PluginSnippet> snippet = snippet_of(request, *called, source.python());
      if (!snippet) return nullptr;
      snippets[called] = *std::move(snippet);
    }
  }
  return std::make_unique<SnippetDriver>(source, request, plan, std::move(snippets));
}

}  // namespace kernfuzz
