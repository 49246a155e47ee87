#include <fmt/format.h>

#include "cli/export/driver.hpp"
#include "cli/report/text.hpp"
#include "core/cases/parameters.hpp"

namespace kernfuzz {
namespace {

// A first call may import a framework and compile a kernel.
constexpr double kStartSeconds = 120;

class PythonDriver : public Driver {
 public:
  PythonDriver(Source& source, const ExportRequest& request, const ExportPlan& plan)
      : source_(source), request_(request), checks_(plan.checks) {}

  std::string instructions() const override {
    return fmt::format(
        "It calls the function in this process. To test another, set KERNFUZZ_TARGET to its "
        "FILE.py:name. "
        "PYTHONPATH is needed only if the kernfuzz package is not installed.\n    PYTHONPATH={} "
        "pytest {}",
        shell_word(request_.target.python->package.parent_path().string()),
        path_word(request_.file_name));
  }

  Names settings() override {
    source_.import("kernfuzz");
    source_.import("os");
    return {fmt::format("TARGET = os.environ.get(\"KERNFUZZ_TARGET\", {})\n",
                        source_.string(request_.target.label))};
  }

  // Only where it is needed, since a process that has used a GPU cannot fork.
  bool isolated() const override {
    return std::ranges::any_of(
        std::array{Check::crash, Check::timeout, Check::history_independence},
        [&](Check check) { return contains(checks_, check); });
  }

  CallCode call(const Case& called, MemorySetup /*setup*/, const std::string& suffix) override {
    Names members{member("op", source_.string(name_of(called.op))),
                  member("dtype", source_.string(name_of(called.dtype)))};
    Names params;
    for (const auto& [name, json] : stated_params(called))
      params.push_back(member(name, json == "true" ? "True" : json));
    if (!params.empty()) members.push_back(dict("params", params));
    members.push_back(dict("tensors", tensors_of(called)));
    members.push_back(dict("call", how_called(called)));

    CallCode code{{source_.define("case" + suffix, source_.enclosed("{", members, "}"))}};
    if (contains(checks_, Check::timeout)) {
      source_.import("signal");
      code.setup.push_back(fmt::format("signal.alarm({:.0f})",
                                       std::min(kStartSeconds + request_.timeout.count(), 1e9)));
    }
    const std::string& device = request_.target.python->options.device;
    std::string place = device.empty() ? "" : ", device=" + source_.string(device);
    if (request_.target.arch_was_chosen)
      place += ", arch=" + source_.string(request_.target.device.arch);
    code.bare_action = fmt::format("kernfuzz.call(TARGET, case{}{})", suffix, place);
    code.action = {source_.define("results" + suffix, code.bare_action)};
    return code;
  }

  std::string values_of(const std::string& output, const std::string& suffix) override {
    return fmt::format("results{}[{}].ravel().tolist()", suffix, source_.string(output));
  }

  std::string refusal() const override { return "kernfuzz.Refusal"; }

 private:
  std::string member(std::string_view key, const std::string& value) const {
    return source_.string(key) + ": " + value;
  }
  std::string dict(std::string_view key, const Names& members) const {
    return source_.enclosed(member(key, "{"), members, "}");
  }

  Names tensors_of(const Case& called) {
    Names tensors;
    for (const auto& [name, tensor] : called.tensors) {
      Names members{member("shape", source_.integers(tensor.shape)),
                    member("values", source_.values(tensor))};
      if (tensor.dtype != called.dtype && tensor.dtype != DType::boolean)
        members.push_back(member("dtype", source_.string(name_of(tensor.dtype))));
      if (!tensor.strides.empty())
        members.push_back(member("strides", source_.integers(tensor.strides)));
      tensors.push_back(dict(name, members));
    }
    return tensors;
  }

  Names how_called(const Case& called) const {
    Names gradients;
    for (const std::string& name : *called.call.gradients)
      gradients.push_back(source_.string(name));
    Names members{member("gradients", source_.list(gradients))};
    if (called.call.inference) members.push_back(member("inference", "True"));
    const auto is_mask = [](const auto& entry) { return entry.second.dtype == DType::boolean; };
    if (std::ranges::any_of(called.tensors, is_mask)) {
      members.push_back(
          member("mask_encoding", source_.string(name_of(*called.call.mask_encoding))));
    }
    Names options;
    for (const auto& [name, value] : called.call.options)
      options.push_back(member(name, source_.string(value)));
    if (!options.empty()) members.push_back(dict("options", options));
    Names offsets;
    for (const auto& [name, tensor] : called.tensors) {
      if (tensor.offset != 0) offsets.push_back(member(name, std::to_string(tensor.offset)));
    }
    if (!offsets.empty()) members.push_back(dict("offsets", offsets));
    return members;
  }

  Source& source_;
  const ExportRequest& request_;
  Checks checks_;
};

}  // namespace

std::unique_ptr<Driver> python_driver(Source& source, const ExportRequest& request,
                                      const ExportPlan& plan) {
  return std::make_unique<PythonDriver>(source, request, plan);
}

}  // namespace kernfuzz
