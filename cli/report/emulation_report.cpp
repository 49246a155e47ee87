#include "cli/report/emulation_report.hpp"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "core/base/words.hpp"

namespace kernfuzz {
namespace {

std::string fault_text(const CallFault& fault) {
  const std::string place = site_text(*fault.site);
  return fmt::format("{}: {}{}{}", fault.site->kind, fault.detail,
                     place.empty() ? "" : "\n  at: ", place);
}

Json faults_json(const std::vector<CallFault>& faults) {
  Json list = Json::array();
  for (const CallFault& fault : faults)
    list.push_back({{"message", fault.detail}, {"site", site_json(*fault.site)}});
  return list;
}

}  // namespace

Names emulation_lines(const EmulatedRun& run) {
  constexpr size_t kMostNamed = 5;
  Names lines;
  for (const CallFault& note : run.notes) lines.push_back("not a failure, " + fault_text(note));
  for (const std::string& what : run.unsupported)
    lines.push_back("unsupported by the emulator: " + what);
  for (const CallFault& fault : run.faults) lines.push_back(fault_text(fault));
  if (!run.on_host.empty())
    lines.push_back("computed on the host, and not checked: " + listed(run.on_host, kMostNamed));
  lines.push_back(run.kernels.empty() && run.faults.empty()
                      ? "no kernel ran on the emulator"
                      : fmt::format("{} ran on the emulator, with {}",
                                    counted(std::ssize(run.kernels), "kernel"),
                                    run.faults.empty() ? "no fault"
                                                       : counted(std::ssize(run.faults), "fault")));
  return lines;
}

std::string emulation_json(const EmulatedRun& run) {
  const Json json{{"exit_code", run.exit_code()},
                  {"command_exit_code", run.command_exit_code},
                  {"arch", run.arch},
                  {"faults", faults_json(run.faults)},
                  {"notes", faults_json(run.notes)},
                  {"unsupported", run.unsupported},
                  {"kernels", run.kernels},
                  {"on_host", run.on_host}};
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace kernfuzz
