// The runtime's state, and which errors last.
#include <cstdlib>
#include <utility>

#include "emulator/api.h"
#include "emulator/runtime/runtime.hpp"

namespace kernfuzz::emulator {
namespace {

Error error_of(const Report& report) {
  if (!report.unsupported.empty() || !report.fault) return Error::not_supported;
  switch (report.fault->kind) {
    case FaultKind::out_of_bounds:
      return Error::illegal_address;
    case FaultKind::misaligned:
      return Error::misaligned_address;
    case FaultKind::endless_loop:
      return Error::launch_timeout;
    default:
      return report.fault->is_assertion ? Error::assertion : Error::launch_failure;
  }
}

}  // namespace

Runtime::Runtime() {
  if (const char* arch = std::getenv(KFEMU_ARCH_VARIABLE)) {
    if (const DeviceModel* model = device_model_of(arch)) device.set_model(*model);
  }
  if (const auto options = journal.follow_environment()) device.begin(*options);
}

Runtime& runtime() {
  // Never destroyed: plugins unregister their code while the process exits.
  static auto* const state = new Runtime;
  return *state;
}

/// Each thread has its own, and a new call starts without one.
Error& last_error() {
  thread_local Error error = Error::success;
  thread_local uint64_t call = 0;
  if (std::exchange(call, runtime().call) != runtime().call) error = Error::success;
  return error;
}

Error find_device() {
  if (runtime().presence == Presence::withdrawn) return Error::no_device;
  runtime().presence = Presence::seen;
  return Error::success;
}

Error record(Error error) {
  runtime().journal.update(runtime().device);
  if (error != Error::success) last_error() = error;
  return error;
}

Error synchronize() {
  Runtime& state = runtime();
  if (state.sticky == Error::success && state.device.stopped())
    state.sticky = error_of(state.device.report());
  return state.sticky;
}

Error stop_unsupported(const std::string& what) {
  runtime().device.stop(Unsupported(what));
  return synchronize();
}

KFEMU_ENTRY Error cudaPeekAtLastError() {
  const std::scoped_lock lock(runtime().mutex);
  return runtime().sticky == Error::success ? last_error() : runtime().sticky;
}

KFEMU_ENTRY Error cudaGetLastError() {
  const std::scoped_lock lock(runtime().mutex);
  const Error error = cudaPeekAtLastError();
  last_error() = Error::success;
  return error;
}

}  // namespace kernfuzz::emulator
