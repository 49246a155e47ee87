// The calls of kernels/libtorch, as a person would write them for one case.
#include <fmt/format.h>

#include <algorithm>

#include "cli/export/driver.hpp"
#include "cli/report/text.hpp"
#include "core/cases/attention_shape.hpp"
#include "core/cases/kernel_inputs.hpp"
#include "core/cases/row_shape.hpp"

namespace kernfuzz {
namespace {

constexpr std::array<std::string_view, 7> kTorchTargets{
    "torch.sdpa",       "torch.sdpa.math", "torch.mha",       "torch.softmax",
    "torch.layer_norm", "torch.rms_norm",  "torch.group_norm"};

/// An expression for a mask, empty if there is none.
struct MaskCode {
  std::string text;
  size_t rank = 0;
};

/// Writes one call.
class TorchCallWriter {
 public:
  TorchCallWriter(Source& source, std::string_view target, const Case& called, std::string suffix)
      : source_(source), target_(target), case_(called), suffix_(std::move(suffix)) {}

  CallCode write() {
    for (const std::string name : {"q", "k", "v", "x"}) define_input(name);
    for (const auto& [name, tensor] : case_.tensors) {
      if (name.size() > 1 && name != "grad_out") define_input(name);
    }
    define_input("grad_out");
    if (target_ == "torch.mha") {
      write_mha();
    } else if (case_.op == Op::attention) {
      act("out", case_.packed() ? packed_sdpa()
                                : sdpa(var("q"), var("k"), var("v"), case_.at("q").shape[2],
                                       case_.at("k").shape[2]));
    } else {
      act("out", case_.op == Op::softmax ? softmax() : norm());
    }
    if (case_.has("grad_out")) write_backward();
    if (case_.call.inference) enter_inference_mode();
    return code_;
  }

 private:
  std::string var(const std::string& name) const { return name + suffix_; }
  std::string torch(const std::string& name) const {
    return source_.pick("torch.", "torch::") + name;
  }
  std::string functional(const std::string& name) const {
    return source_.pick("F.", "torch::") + name;
  }
  std::string none() const { return source_.pick("None", "{}"); }
  std::string optional(const std::string& name) const {
    return case_.has(name) ? var(name) : none();
  }
  std::string keyword(const std::string& name, const std::string& value) const {
    return source_.pick(name + "=", "/*" + name + "=*/") + value;
  }
  std::string dtype(DType type) const {
    constexpr std::array kPython{"float32", "float16", "bfloat16", "bool"};
    constexpr std::array kCpp{"kFloat", "kHalf", "kBFloat16", "kBool"};
    const auto index = static_cast<size_t>(type);
    return source_.pick(std::string("dtype=torch.") + kPython[index], torch(kCpp[index]));
  }
  std::string act(const std::string& name, const std::string& value) {
    code_.action.push_back(source_.define(var(name), value));
    return var(name);
  }

  void define_input(const std::string& name) {
    if (!case_.has(name)) return;
    // Each mask is written as the function that takes it wants it.
    const bool blocks = case_.op == Op::softmax || (target_ == "torch.mha" && name == "key_mask");
    Tensor tensor = case_.at(name);
    const bool is_mask = tensor.dtype == DType::boolean;
    if (is_mask && blocks) tensor = encoded_mask(tensor, MaskEncoding::blocked, case_.dtype);
    if (is_mask)
      code_.setup.push_back(source_.pick("# ", "// ") +
                            (blocks ? "True is blocked." : "True is allowed."));

    std::string values = source_.values(tensor);
    if (values.starts_with('{')) values.insert(0, "Values");
    std::string text = source_.call(torch("tensor"), {values, dtype(tensor.dtype)});
    if (tensor.shape.size() != 1) text += ".view(" + source_.integers(tensor.shape) + ")";
    if (!tensor.strides.empty() || tensor.offset != 0) {
      source_.use("strided");
      text =
          source_.call("strided", {text, keyword("strides", source_.integers(strides_of(tensor))),
                                   keyword("offset", std::to_string(tensor.offset))});
    }
    if (contains(*case_.call.gradients, name)) text += ".requires_grad_()";
    code_.setup.push_back(source_.define(var(name), text));
  }

  void write_backward() {
    const std::string backward =
        source_.statement(fmt::format("{}.backward({})", var("out"), var("grad_out")));
    // With nothing to compute, the result may not depend on the inputs.
    const bool empty = std::ranges::any_of(
        case_.tensors, [](const auto& entry) { return entry.second.values.empty(); });
    const std::string guard = source_.pick(fmt::format("if {}.requires_grad:\n    ", var("out")),
                                           fmt::format("if ({}.requires_grad()) ", var("out")));
    code_.action.push_back((empty ? guard : "") + backward);
  }

  void enter_inference_mode() {
    if (!source_.python()) {
      code_.setup.insert(code_.setup.begin(),
                         fmt::format("const c10::InferenceMode {};", var("inference")));
      return;
    }
    std::string block = "with torch.inference_mode():\n";
    for (const std::string& statement : code_.action) block += indented(statement, 4);
    block.pop_back();
    code_.action = {block};
  }

  std::string softmax() {
    const std::string x = case_.has("mask") ? fmt::format("{}.masked_fill({}, {})", var("x"),
                                                          var("mask"), source_.number(-INFINITY))
                                            : var("x");
    return source_.call(functional(case_.params.log ? "log_softmax" : "softmax"),
                        {x, keyword("dim", std::to_string(softmax_dim(case_)))});
  }

  std::string norm() {
    Names arguments{var("x"),
                    case_.op == Op::group_norm ? std::to_string(case_.params.groups)
                                               : source_.integers({case_.at("x").shape[1]}),
                    optional("weight")};
    if (case_.op != Op::rms_norm) arguments.push_back(optional("bias"));
    arguments.push_back(keyword("eps", number_text(case_.params.eps)));
    return source_.call(functional(std::string(name_of(case_.op))), arguments);
  }

  /// Where every mask allows. `causal` and `window` count only if `with_band`.
  MaskCode allowed(int64_t queries, int64_t keys, bool with_band, bool with_key_mask) {
    MaskCode mask;
    const auto require = [&](const std::string& rule, size_t rank) {
      mask = {mask.text.empty() ? rule : mask.text + " & " + rule, std::max(mask.rank, rank)};
    };
    if (case_.has("mask")) require(var("mask"), case_.at("mask").shape.size());
    if (with_key_mask && case_.has("key_mask"))
      require(var("key_mask") + ".unsqueeze(1).unsqueeze(1)", 4);
    const Params& p = case_.params;
    const int64_t right = p.causal != Causal::none ? 0 : p.window.right;
    if (!with_band || (p.window.left < 0 && right < 0)) return mask;
    const int64_t shift = p.causal == Causal::bottom_right ? keys - queries : 0;
    std::string band =
        source_.call(torch("ones"), {source_.integers({queries, keys}), dtype(DType::boolean)});
    if (right >= 0) band += fmt::format(".tril({})", shift + right);
    if (p.window.left >= 0) band += fmt::format(".triu({})", shift - p.window.left);
    require(band, 2);
    return mask;
  }

  /// The bias, and -inf where `mask` does not allow.
  MaskCode additive(const MaskCode& mask) {
    MaskCode bias =
        case_.has("bias") ? MaskCode{var("bias"), case_.at("bias").shape.size()} : MaskCode{};
    if (mask.text.empty()) return bias;
    const std::string zero = var("q") + ".new_zeros(" + source_.integers({}) + ")";
    return {source_.call(torch("where"), {mask.text, case_.has("bias") ? bias.text : zero,
                                          source_.number(-INFINITY)}),
            std::max(mask.rank, bias.rank)};
  }

  std::string sdpa(const std::string& q, const std::string& k, const std::string& v,
                   int64_t queries, int64_t keys) {
    const bool math = target_ == "torch.sdpa.math";
    const bool is_causal = case_.params.causal == Causal::top_left &&
                           case_.params.window.left < 0 && !case_.has("bias") &&
                           !case_.has("mask") && !case_.has("key_mask");
    MaskCode mask = allowed(queries, keys, !is_causal, true);
    if (math || case_.has("bias")) mask = additive(mask);
    if (!mask.text.empty() && mask.rank < 2) mask.text = "(" + mask.text + ").unsqueeze(0)";
    const bool gqa = case_.at("q").shape[1] != case_.at("k").shape[1];

    // C++ has no keywords, so it gives every argument.
    Names arguments{q, k, v};
    const auto add = [&](bool unusual, const std::string& name, const std::string& value) {
      if (unusual || !source_.python()) arguments.push_back(keyword(name, value));
    };
    add(!mask.text.empty(), "attn_mask", mask.text.empty() ? none() : mask.text);
    add(false, "dropout_p", "0");
    add(is_causal, "is_causal", source_.boolean(is_causal));
    if (math) add(false, "dropout_mask", none());
    add(case_.params.scale.has_value(), "scale",
        case_.params.scale ? number_text(scale_of(case_)) : none());
    add(gqa, "enable_gqa", source_.boolean(gqa));
    if (!math) return source_.call(functional("scaled_dot_product_attention"), arguments);
    return first_of(source_.call(torch("_scaled_dot_product_attention_math"), arguments));
  }

  std::string first_of(const std::string& pair) const {
    return source_.pick(pair + "[0]", "std::get<0>(" + pair + ")");
  }

  /// The CPU has no packed kernel, so each segment is a call on a view.
  std::string packed_sdpa() {
    const Indices& q_ends = case_.params.cu_seqlens_q;
    const Indices& k_ends = case_.params.cu_seqlens_k;
    Names parts;
    for (size_t i = 0; i + 1 < q_ends.size(); ++i) {
      const auto segment = [&](const char* name, const Indices& ends) {
        return fmt::format("{}.narrow(0, {}, {}).transpose(0, 1).unsqueeze(0)", var(name), ends[i],
                           ends[i + 1] - ends[i]);
      };
      const std::string out = sdpa(segment("q", q_ends), segment("k", k_ends), segment("v", k_ends),
                                   q_ends[i + 1] - q_ends[i], k_ends[i + 1] - k_ends[i]);
      parts.push_back(act(fmt::format("segment{}", i), out) + ".squeeze(0).transpose(0, 1)");
    }
    Shape spare = attention_out_shape(case_);
    spare[0] -= q_ends.back();
    if (spare[0] > 0 || parts.empty())
      parts.push_back(var("q") + ".new_zeros(" + source_.integers(spare) + ")");
    return source_.call(torch("cat"), {source_.list(parts)});
  }

  void write_mha() {
    const Shape& shape = case_.at("q").shape;
    const int64_t keys = case_.at("k").shape[2];
    source_.use("identity_attention");
    act("mha", fmt::format("identity_attention({}, {})",
                           keyword("width", std::to_string(shape[1] * shape[3])),
                           keyword("heads", std::to_string(shape[1]))));
    Names arguments;
    for (const char* name : {"q", "k", "v"}) {
      arguments.push_back(
          fmt::format("{}.permute({}).flatten(2)", var(name), source_.integers({2, 0, 1, 3})));
    }
    MaskCode mask = additive(allowed(shape[2], keys, true, false));
    std::string padding = optional("key_mask");
    // Python's module wants both masks of one type.
    if (source_.python() && case_.has("key_mask") && !mask.text.empty())
      padding = fmt::format("torch.where({}, {}, 0.0)", padding, source_.number(-INFINITY));
    arguments.push_back(keyword("key_padding_mask", padding));
    arguments.push_back(
        keyword("need_weights", source_.boolean(case_.call.options.at("need_weights") == "true")));
    if (!mask.text.empty()) {
      // The module takes a 2-D mask, which is not broadcast.
      if (case_.has("mask") || case_.has("bias"))
        mask.text += ".expand(" + source_.integers({1, 1, shape[2], keys}) + ")[0][0]";
      arguments.push_back(keyword("attn_mask", act("attn_mask", mask.text)));
    }
    const std::string tokens = act(
        "tokens", first_of(source_.call(var("mha") + source_.pick("", "->forward"), arguments)));
    act("out", fmt::format("{}.unflatten(2, {}).permute({})", tokens,
                           source_.integers({shape[1], shape[3]}), source_.integers({1, 2, 0, 3})));
  }

  Source& source_;
  std::string_view target_;
  const Case& case_;
  std::string suffix_;
  CallCode code_;
};

class TorchDriver : public Driver {
 public:
  TorchDriver(Source& source, const ExportRequest& request) : source_(source), request_(request) {}

  std::string instructions() const override {
    const std::string file = path_word(request_.file_name);
    if (!source_.python()) {
      return "It needs only LibTorch and GoogleTest. With TORCH as LibTorch's folder:\n"
             "    c++ -std=c++20 " +
             file +
             " -o kernel_test -I$TORCH/include -I$TORCH/include/torch/csrc/api/include"
             " -L$TORCH/lib -Wl,-rpath,$TORCH/lib -ltorch_cpu -lc10 -lgtest -lgtest_main\n    "
             "./kernel_test";
    }
    const char* caveat = request_.target.name != "torch.mha"
                             ? ""
                             : "The case was run on the C++ module. Python's nn.MultiheadAttention "
                               "is other code, and may "
                               "not share its fault; `--as gtest` calls the C++ one.\n\n";
    return fmt::format("{}It needs only PyTorch:\n    pytest {}", caveat, file);
  }

  Names settings() override {
    source_.import(source_.pick("torch", "torch/torch.h"));
    const bool functional = source_.python() && request_.target.name != "torch.mha" &&
                            request_.target.name != "torch.sdpa.math";
    return functional ? Names{"F = torch.nn.functional\n"} : Names{};
  }

  bool isolated() const override { return false; }

  CallCode call(const Case& called, MemorySetup /*setup*/, const std::string& suffix) override {
    CallCode code = TorchCallWriter(source_, request_.target.name, called, suffix).write();
    // With more threads, a long sum is split in other places.
    if (!std::exchange(follows_first_, !suffix.empty())) {
      code.setup.insert(code.setup.begin(),
                        source_.pick("torch.set_num_threads(1)", "torch::set_num_threads(1);"));
    }
    return code;
  }

  std::string values_of(const std::string& output, const std::string& suffix) override {
    std::string tensor = output + suffix;
    if (output.starts_with("grad_")) {
      const std::string name = output.substr(5);
      tensor = name + suffix;
      if (name.find("_proj") != std::string::npos) {
        tensor = "mha" + suffix + "." + name;
        for (size_t dot = 0; !source_.python() && (dot = tensor.find('.')) != std::string::npos;)
          tensor.replace(dot, 1, "->");
      }
      source_.use("grad_of");
      tensor = "grad_of(" + tensor + ")";
    }
    source_.use("values_of");
    return source_.pick(tensor + ".flatten().tolist()", "values_of(" + tensor + ")");
  }

  std::string refusal() const override {
    // Python's module checks shapes with `assert`.
    const char* more = request_.target.name == "torch.mha" ? ", AssertionError" : "";
    return source_.pick(fmt::format("(RuntimeError, ValueError, IndexError{})", more),
                        "c10::Error");
  }

 private:
  Source& source_;
  const ExportRequest& request_;
  bool follows_first_ = false;
};

}  // namespace

std::unique_ptr<Driver> torch_driver(Source& source, const ExportRequest& request,
                                     const ExportPlan& plan) {
  const Target& target = request.target;
  // Wrong boundaries never reach LibTorch: the target's own slicing refuses them.
  const bool refused_early =
      std::ranges::any_of(plan.cases, [](const Case& c) { return c.expect_error && c.packed(); });
  if (target.label != target.name || !contains(kTorchTargets, target.name) || refused_early ||
      is_about_memory(plan))
    return nullptr;
  return std::make_unique<TorchDriver>(source, request);
}

}  // namespace kernfuzz
