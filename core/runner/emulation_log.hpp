// What the emulator has told of a target's code: which kernels and lines ran, and which never did.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "core/base/json_reader.hpp"
#include "core/cases/case.hpp"
#include "core/cases/site.hpp"

namespace kernfuzz {

/// The lines of one source file that emulated kernels have instructions for.
struct SourceLines {
  std::set<int64_t> code;
  std::set<int64_t> reached;

  std::vector<int64_t> unreached() const;
};

/// A race in shared memory whose value reached no output, address or branch.
struct HarmlessRace {
  std::string variable;
  std::string detail;
  Site site;
};

/// Of one target, in all its workers. Any thread may call it.
///
/// A target's kernels are those of each module (a `.cu` file) that it has launched from. If a
/// module includes other `.cu` files, each of those counts by itself. A kernel that another target
/// of the plugin has launched in this run does not count as never launched.
class EmulationLog {
 public:
  /// Before any call: the two are targets of one plugin.
  void share_plugin_with(const EmulationLog& other) { plugin_ = other.plugin_; }
  /// Before any call: the modules that no target launches from are this one's too.
  void adopt_idle_modules() { adopts_idle_ = true; }
  /// Whether the next call should list those.
  bool wants_idle_modules() const;

  /// Takes a reply's "emulator".
  void add(const Node& report);

  /// With the lines of the kernels that were never launched.
  std::map<std::string, SourceLines> lines() const;
  /// Demangled and sorted, as the next.
  Names kernels() const;
  /// Many instances of one template make one entry: "norm<...> (12 of 16 instances)".
  Names never_launched() const;
  /// How many different kernels this target has launched.
  int64_t launched_count() const;
  /// The library calls and operators that were computed on the host, sorted.
  Names on_host() const;
  /// One for each kernel and variable, but for those on which another race did harm.
  std::vector<HarmlessRace> harmless_races() const;
  /// The `__CUDA_ARCH__` of the code that ran last, as "sm_80"; empty if none has.
  std::string arch() const;

 private:
  struct Kernel {
    std::string name;
    std::map<std::string, SourceLines> lines;
    std::set<const EmulationLog*> owners;
    bool launched = false;

    /// Whether it has lines in one of these `.cu` files, or in none at all.
    bool is_in(const std::set<std::string>& sources) const;
  };
  struct Plugin {
    std::mutex mutex;                       ///< Also guards each log that shares this.
    std::map<std::string, Kernel> kernels;  ///< By mangled name.
  };

  void add_module(const Node& module);
  void add_races(const Node& report);
  /// The `.cu` files that have lines of a kernel that was launched.
  std::set<std::string> launched_sources(bool by_any_target) const;
  std::vector<const Kernel*> own_kernels() const;

  std::shared_ptr<Plugin> plugin_ = std::make_shared<Plugin>();
  std::map<std::string, SourceLines> lines_;
  /// A kernel without its template arguments, and a shared variable.
  using RaceKey = std::pair<std::string, std::string>;
  std::map<RaceKey, HarmlessRace> harmless_races_;
  std::set<RaceKey> harmful_races_;
  std::string arch_;
  std::set<std::string> launched_;
  std::set<std::string> on_host_;
  bool adopts_idle_ = false;
  bool has_reports_ = false;
};

/// Of a fault in a device's report, with its paths `as_typed`.
Site read_device_site(const Node& fault);
/// A path that a compiler has recorded, relative to the working folder if it lies there.
std::string as_typed(const std::string& file);

}  // namespace kernfuzz
