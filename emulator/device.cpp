#include "emulator/device.hpp"

#include <algorithm>
#include <cstring>

#include "emulator/device_state.hpp"
#include "emulator/machine/run_grid.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

constexpr size_t kWorkspaceBytes = 64;

std::string host_only_reason(const Report& report) {
  if (report.on_host.empty() || report.counts.launches > 0) return "";
  const size_t others = report.on_host.size() - 1;
  return text("it launched no kernel, and the host computed ", report.on_host.front(),
              others > 0 ? text(" and ", others, " more") : "", " in place of a GPU");
}

// A GPU cannot run later PTX, so it would take other code, where `#if __CUDA_ARCH__` left a body.
void require_body(const Kernel& kernel, int arch, const DeviceModel& model) {
  const auto is_idle = [](const Instruction& one) {
    return one.flow == Flow::enter || one.flow == Flow::exit;
  };
  if (arch <= model.capability || !std::ranges::all_of(kernel.code, is_idle)) return;
  throw Unsupported(text("the kernel ", kernel.name, ", whose only PTX is for sm_", arch,
                         " and is empty; build it with PTX for ", model.target));
}

}  // namespace

Device::Device() : state_(std::make_unique<State>()) {}
Device::~Device() = default;

const DeviceModel& Device::model() const { return *state_->model; }
void Device::set_model(const DeviceModel& model) { state_->model = &model; }

void Device::begin(Options options) {
  state_->options = std::move(options);
  state_->report = {};
  state_->stopped = false;
  state_->uninitialised_reads = {};
  state_->memory.forget_added();
}

Report Device::end() {
  Report report = state_->report;
  if (const auto tainted = state_->memory.tainted_output()) {
    report.uninitialised = state_->uninitialised_reads.faults.at(tainted->origin - 1);
    report.uninitialised->memory = tainted->output;
    report.uninitialised->message += text(", and that reached ", tainted->output);
  }
  report.host_only = host_only_reason(report);
  report.lines = state_->coverage[state_->options.scope].take_news();
  return report;
}

const Report& Device::report() const { return state_->report; }
bool Device::stopped() const { return state_->stopped; }

void Device::stop(Fault fault) {
  if (!state_->stopped && !state_->report.fault) state_->report.fault = std::move(fault);
  state_->stopped = true;
}

void Device::stop(const Unsupported& error) {
  if (!state_->stopped) state_->report.unsupported = error.what();
  state_->stopped = true;
}

void Device::forget_rejected_launch() {
  if (!state_->stopped) state_->report.fault.reset();
}

int Device::load(std::string ptx) {
  state_->modules.emplace_back(std::move(ptx), state_->memory);
  return static_cast<int>(state_->modules.size()) - 1;
}

void Device::list_idle(int module) {
  state_->report.modules.push_back(entry_of(state_->modules.at(module), false));
  if (state_->options.heartbeat != nullptr) state_->options.heartbeat();
}

std::optional<KernelInfo> Device::kernel(int module, std::string_view name) {
  Module& owner = state_->modules.at(module);
  const Kernel* kernel = owner.kernel(name, state_->options.fuse);
  if (kernel == nullptr) return std::nullopt;
  const Dim3 most = kernel->required_threads.value_or(
      kernel->max_threads.value_or(Dim3{kMaxThreadsPerBlock, 1, 1}));
  KernelInfo info{{},
                  {},
                  kernel->declared_shared_bytes(),
                  kernel->local_bytes,
                  most[0] * most[1] * most[2],
                  owner.syntax().arch,
                  kernel->cluster.required};
  for (const auto [start, bytes] : kernel->parameters) {
    info.parameter_bytes.push_back(bytes);
    info.parameter_offsets.push_back(start);
  }
  return info;
}

std::vector<std::string> Device::kernels(int module) const {
  std::vector<std::string> symbols;
  for (const auto& [symbol, function] : state_->modules.at(module).syntax().functions) {
    if (function.is_kernel && !function.body.empty()) symbols.emplace_back(symbol);
  }
  return symbols;
}

std::span<std::byte> Device::variable(int module, std::string_view name) {
  return state_->modules.at(module).variable(name);
}

void Device::State::run(Module& module, const Kernel& kernel, const Launch& launch) {
  Grid grid{*model,        kernel,       launch,
            options,       memory,       uninitialised_reads,
            report.counts, report.races, report.harmless_races};
  grid.visits.resize(kernel.block_sites.size());
  if (launch.cooperative) {
    if (workspace == nullptr)
      workspace = module.allocate(kWorkspaceBytes, "the grid's barrier", false).data();
    std::memset(workspace, 0, kWorkspaceBytes);
    grid.workspace = reinterpret_cast<uint64_t>(workspace);
  }
  ++report.counts.launches;
  const auto [x, y, z] = launch.block;
  report.counts.launch_hash = report.counts.launch_hash * 31 + kernel.hash + (x * y * z);
  report.counts.fused += kernel.fused;
  const auto record = [&] {
    count_visits(grid);
    coverage[options.scope].add(module, grid);
  };
  try {
    run_grid(grid, launch_memory);
  } catch (...) {
    record();
    throw;
  }
  record();
}

Outcome Device::launch(int module, std::string_view name, Launch launch, void* const* arguments) {
  if (stopped()) return Outcome::stopped;
  try {
    Module& owner = state_->modules.at(module);
    const Kernel* kernel = owner.kernel(name, state_->options.fuse);
    if (kernel == nullptr) throw Unsupported(text("PTX for the kernel ", kernel_name(name)));
    require_body(*kernel, owner.syntax().arch, model());
    if (!launch.cluster) launch.cluster = kernel->cluster.required;
    state_->report.arch = owner.syntax().arch;
    if (const std::string reason = why_invalid(model(), *kernel, launch); !reason.empty()) {
      if (!state_->report.fault) {
        state_->report.fault = {FaultKind::invalid_launch, "its launch is invalid: " + reason, "",
                                kernel->name};
      }
      return Outcome::rejected;
    }
    for (size_t i = 0; i < kernel->parameters.size(); ++i) {
      const auto [start, bytes] = kernel->parameters[i];
      std::memcpy(kernel->arguments + start, arguments[i], bytes);
    }
    state_->inventories[state_->options.scope].note_launch(owner, name, state_->report);
    state_->run(owner, *kernel, launch);
  } catch (Stop& stopping) {
    stop(std::move(stopping.fault));
  } catch (const Unsupported& error) {
    stop(error);
  }
  return stopped() ? Outcome::stopped : Outcome::done;
}

const Options& Device::options() const { return state_->options; }

void Device::note_on_host(std::string_view name) {
  std::vector<std::string>& names = state_->report.on_host;
  if (std::ranges::find(names, name) == names.end()) names.emplace_back(name);
}

}  // namespace kernfuzz::emulator
