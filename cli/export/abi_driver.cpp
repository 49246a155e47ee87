#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "cli/export/build_command.hpp"
#include "cli/report/text.hpp"
#include "core/cases/input_views.hpp"
#include "core/cases/kernel_inputs.hpp"

namespace kernfuzz {
namespace {

class AbiDriver : public Driver {
 public:
  AbiDriver(Source& source, const ExportRequest& request, const ExportPlan& plan)
      : source_(source), request_(request), only_watched_(has_device_fault(plan)) {}

  std::string instructions() const override {
    const std::string file = path_word(request_.file_name);
    std::string text = "It loads the kernel's shared library. ";
    if (built_from_source()) {
      text =
          fmt::format("It builds the kernel's source each time, with ${} and the headers in {}. ",
                      on_cpu() ? "CXX" : "NVCC", kHeadersFolder);
    }
    text +=
        "To test another build, set KERNFUZZ_LIBRARY to its shared library; and to test another "
        "target in that, set KERNFUZZ_TARGET to its name.\n";
    std::string preload;
    if (const Path note = sanitizer_note(plugin()); exists(note))
      preload = "LD_PRELOAD=" + shell_word(read_bytes(note)) + " ";
    if (source_.python())
      return text + commands_on_device(request_.target, preload + "pytest " + file, only_watched_);
    // Given by its whole path, the program finds its kernel from any folder.
    return fmt::format(
        "{}    c++ -std=c++17 \"$PWD\"/{} -o kernel_test -I{} -lgtest -lgtest_main -ldl\n{}", text,
        file, kHeadersFolder,
        commands_on_device(request_.target, preload + "./kernel_test", only_watched_));
  }

  bool needs_headers() const override { return built_from_source() || !source_.python(); }

  Names settings() override {
    source_.use("small_formats");
    source_.use(on_cpu() ? "host_memory" : "cuda_memory");
    source_.use("plugin_host");
    source_.use(built_from_source() ? "built_library" : "shared_library");
    const double seconds = std::clamp(std::ceil(request_.timeout.count()), 1.0, 1e9);
    return {
        source_.constant("TARGET", "const char* kTarget", source_.string(request_.target.name)) +
        source_.constant("TIMEOUT_SECONDS", "unsigned kTimeoutSeconds",
                         fmt::format("{:.0f}", seconds)) +
        (built_from_source() ? source_.constant("BUILD", "const char* kBuild",
                                                source_.string(build_command(request_)))
                             : source_.constant("LIBRARY", "const char* kLibrary",
                                                source_.string(library_path())))};
  }

  bool isolated() const override { return true; }

  CallCode call(const Case& called, MemorySetup setup, const std::string& suffix) override {
    Names outputs;
    Names in_place;
    for (const OutputSpec& spec : output_specs(called, request_.target.domain.declaration())) {
      if (spec.over.empty()) {
        outputs.push_back(buffer(spec.name, {type_name(spec.dtype), source_.integers(spec.shape)}));
      } else {
        in_place.push_back(entry(spec.name, source_.string(spec.over)));
      }
    }
    Names arguments{source_.enclosed(source_.pick("inputs={", "{"), inputs_of(called), "}"),
                    source_.enclosed(source_.pick("outputs={", "{"), outputs, "}")};
    add_params(arguments, called);
    // The tool that watches a device knows only the bounds of allocations.
    setup.guard_after = setup.guard_after || only_watched_;
    // C++ cannot skip an argument.
    const Names views = views_of(called);
    const bool has_poison = setup.finite_poison || (!views.empty() && !source_.python());
    const bool has_setup = setup.guard_after || has_poison;
    if (!in_place.empty() || (has_setup && !source_.python()))
      arguments.push_back(source_.keyword("in_place", source_.enclosed("{", in_place, "}")));
    if (has_setup)
      arguments.push_back(source_.keyword("guard_after", source_.boolean(setup.guard_after)));
    const uint16_t poison = setup.finite_poison ? kFinitePoison : kGapPoison;
    if (has_poison) arguments.push_back(source_.keyword("poison", fmt::format("{:#x}", poison)));
    if (!views.empty()) arguments.push_back(source_.keyword("views", source_.list(views)));
    const std::string run =
        source_.enclosed(source_.pick("run(", "run({"), arguments, source_.pick(")", "})"));
    return {{}, {source_.define("results" + suffix, run)}, source_.statement(run)};
  }

  std::string values_of(const std::string& output, const std::string& suffix) override {
    const std::string key = source_.string(output);
    return "results" + suffix + source_.pick("[" + key + "]", ".at(" + key + ")");
  }

  std::string refusal() const override { return "Refusal"; }

 private:
  std::string file() const { return file_of(request_.target); }
  bool built_from_source() const { return is_source_file(file()); }
  Path plugin() const { return request_.target.plugin; }
  bool on_cpu() const { return request_.target.device.kind == DeviceKind::cpu; }
  /// A built-in kernel stays where kernfuzz is.
  std::string library_path() const {
    return file().empty() ? plugin().string() : path_from(request_.folder, file());
  }

  static std::string type_name(DType dtype) {
    std::string name(name_of(dtype));
    for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
    return name;
  }

  /// Of a dict or a map.
  std::string entry(const std::string& name, const std::string& value) const {
    const std::string key = source_.string(name);
    return source_.pick(fmt::format("{}: {}", key, value), fmt::format("{{{}, {}}}", key, value));
  }

  std::string buffer(const std::string& name, Names arguments) const {
    if (source_.python()) return source_.call(source_.string(name) + ": Buffer", arguments);
    arguments.insert(arguments.begin(), source_.string(name));
    return source_.list(arguments);
  }

  Names inputs_of(const Case& called) {
    Names inputs;
    for (const auto& [name, given] : called.tensors) {
      const Tensor tensor = given.dtype == DType::boolean
                                ? encoded_mask(given, *called.call.mask_encoding, called.dtype)
                                : given;
      Names arguments{type_name(tensor.dtype), source_.integers(tensor.shape),
                      source_.values(tensor)};
      if (!tensor.strides.empty() || tensor.offset != 0)
        arguments.push_back(source_.keyword("strides", source_.integers(strides_of(tensor))));
      if (tensor.offset != 0)
        arguments.push_back(source_.keyword("offset", std::to_string(tensor.offset)));
      inputs.push_back(buffer(name, arguments));
    }
    for (const IntegerInput& input : integer_inputs(called)) {
      const Shape values(input.values.begin(), input.values.end());
      inputs.push_back(
          buffer(input.name, {"INT32", source_.integers(input.shape), source_.integers(values)}));
    }
    return inputs;
  }

  Names views_of(const Case& called) const {
    Names views;
    for (const InputView& view : input_views(called)) {
      Shape strides = strides_of(called.at(view.of));
      strides[0] = view.first_stride;
      views.push_back(source_.list({source_.string(view.name), source_.string(view.of),
                                    source_.integers(view.shape), source_.integers(strides)}));
    }
    return views;
  }

  void add_params(Names& arguments, const Case& called) {
    Names numbers;
    Names texts;
    const Json params = kernel_params(called);
    for (const auto& [name, value] : params.items()) {
      const std::string literal = value.is_string()    ? source_.string(value.get<std::string>())
                                  : value.is_boolean() ? source_.boolean(value.get<bool>())
                                                       : source_.number(value.get<double>());
      (value.is_string() && !source_.python() ? texts : numbers).push_back(entry(name, literal));
    }
    arguments.push_back(source_.enclosed(source_.pick("params={", "{"), numbers, "}"));
    if (!source_.python()) arguments.push_back(source_.list(texts));
  }

  Source& source_;
  const ExportRequest& request_;
  bool only_watched_;
};

}  // namespace

std::unique_ptr<Driver> abi_driver(Source& source, const ExportRequest& request,
                                   const ExportPlan& plan) {
  return std::make_unique<AbiDriver>(source, request, plan);
}

}  // namespace kernfuzz
