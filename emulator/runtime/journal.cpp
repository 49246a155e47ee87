#include "emulator/runtime/journal.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "emulator/api.h"
#include "emulator/runtime/report_json.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

/// Copies the items that are past `written`, and says whether there were any.
template <typename Items>
bool take_new(const Items& items, size_t& written, Items& news) {
  written = std::min(written, items.size());  // A harmless race is dropped once it does harm.
  if (items.size() == written) return false;
  news.assign(items.begin() + std::exchange(written, items.size()), items.end());
  return true;
}

}  // namespace

std::optional<Options> Journal::follow_environment() {
  const char* path = std::getenv(KFEMU_JOURNAL_VARIABLE);
  const char* budget = std::getenv(KFEMU_BUDGET_VARIABLE);
  if (path == nullptr || budget == nullptr) return std::nullopt;
  path_ = path;
  return Options{.warp_budget = std::strtoull(budget, nullptr, 10), .limits_call = false};
}

void Journal::begin_call() {
  // A worker is told what goes wrong, and makes findings of it.
  path_.clear();
  written_ = {};
}

void Journal::update(Device& device) {
  if (descriptor_ < 0 && path_.empty()) return;
  const Report& report = device.report();
  Report news;
  bool any = take_new(report.races, written_.races, news.races);
  if (!path_.empty()) {
    any |= take_new(report.harmless_races, written_.harmless_races, news.harmless_races);
    any |= take_new(report.launched, written_.launched, news.launched);
    any |= take_new(report.on_host, written_.on_host, news.on_host);
  }
  if (report.fault && !std::exchange(written_.fault, true)) news.fault = report.fault;
  if (!report.unsupported.empty() && !std::exchange(written_.unsupported, true))
    news.unsupported = report.unsupported;
  if (any || news.fault || !news.unsupported.empty()) append(report_json(news, device.model()));
  if (news.fault && !path_.empty() && !device.stopped()) {
    device.forget_rejected_launch();
    written_.fault = false;
  }
}

void Journal::note_copy_to_host(const Device& device, const void* from, size_t bytes) {
  if (path_.empty()) return;
  std::optional<TaintedData> taint = device.taint_in(from, bytes);
  if (!taint) return;
  Fault& read = taint->read;
  if (!written_.taints.insert(text(read.kernel, read.file, read.line, int{taint->is_poisoned}))
           .second)
    return;
  read.message += taint->is_poisoned ? ", and the NaN that came of it was copied to the host"
                                     : ", and something computed from it was copied to the host";
  Report news;
  (taint->is_poisoned ? news.fault : news.uninitialised) = std::move(read);
  append(report_json(news, device.model()));
}

// One write to a file that is open for appending, since processes share it.
void Journal::append(const std::string& json) const {
  const std::string line = json + '\n';
  const int file =
      path_.empty() ? descriptor_ : open(path_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  if (write(file, line.data(), line.size()) != std::ssize(line)) {
    // Going on would let the run pass with a fault that nobody hears of.
    std::perror("kernfuzz: the emulator cannot write its report");
    std::abort();
  }
  if (!path_.empty()) close(file);
}

}  // namespace kernfuzz::emulator
