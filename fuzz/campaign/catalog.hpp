// Turns what users type into targets.
#pragma once

#include <array>
#include <functional>
#include <vector>

#include "core/runner/python.hpp"
#include "fuzz/campaign/outcome.hpp"
#include "fuzz/campaign/target.hpp"

namespace kernfuzz {

/// Built-in targets that are in the plugin `NAME.so`, or else in the Python package.
struct Family {
  std::string_view name;
  std::string_view prefix;  ///< Of their names.
  std::string_view needs;   ///< What a build must find to have its plugin; empty if it has none.
};

inline constexpr std::array kFamilies{Family{"torch", "torch.", "LibTorch"},
                                      Family{"cpu", "cpu.", "Highway"},
                                      Family{"cuda", "cuda.", "nvcc"},
                                      Family{"faulty", "faulty.", "Highway"},
                                      Family{"faulty_cuda", "faulty.cuda_", "nvcc"},
                                      Family{"pytorch", "pytorch."},
                                      Family{"jax", "jax."},
                                      Family{"flash_attn", "flash_attn."},
                                      Family{"flash_attn4", "flash_attn4."},
                                      Family{"quack", "quack."},
                                      Family{"flashinfer", "flashinfer."},
                                      Family{"liger", "liger."},
                                      Family{"fla", "fla."},
                                      Family{"vllm", "vllm."}};

/// Hears of built-in targets that a glob would match if they could run here.
using AbsenceListener = std::function<void(const Absence&)>;

class Catalog {
 public:
  /// `prefix` is the root of an installation or of a build tree.
  explicit Catalog(Path prefix, BuildOptions build = {}, PythonOptions python = {})
      : prefix_(std::move(prefix)), build_(std::move(build)), python_(std::move(python)) {}

  void on_absence(AbsenceListener listener) { on_absence_ = std::move(listener); }
  /// From now on, an absent target is untested in `outcome`, which must outlive this. One that a
  /// glob of built-in names leaves out, while it matches others, is only a note.
  void record_absences(Outcome& outcome) { outcome_ = &outcome; }
  void sample_above(int64_t scores) { sample_above_ = scores; }
  /// Changes the declaration of every target, as `--declare` does. Throws InputError.
  void redeclare(Names changes);
  /// Each pattern is a built-in name, a glob of those, or `FILE[:name]`. Throws InputError if one
  /// matches nothing, and TargetError if all that it matches is absent, or does not build or load.
  /// If absences are recorded, it is enough that one of the patterns has a target.
  std::vector<Target> resolve(const Names& patterns, Job& job) const;

 private:
  struct Source;
  struct Search;

  Path worker_program() const { return prefix_ / "lib/kernfuzz/kernfuzz-worker"; }
  Path build(const Path& source) const;
  Declaration declaration_of(const Source& source, const TargetEntry& entry) const;
  Target target_of(const Source& source, const TargetEntry& entry) const;
  Source plugin_source(const Path& plugin, const std::string& file) const;
  Source python_source(const std::string& module, const std::string& file) const;
  Source own_version_of(const Source& source) const;
  void add(const Source& source, const TargetEntry& entry, Search& search, Job& job) const;
  void load(const Source& source, Search& search, Job& job) const;
  void load(const Family& family, Search& search, Job& job) const;
  std::vector<Target> conclude(Search search, bool in_file) const;
  std::vector<Target> built_in(const std::string& pattern, Job& job) const;
  std::vector<Target> from_file(const std::string& file, const std::string& pattern,
                                Job& job) const;

  Path prefix_;
  BuildOptions build_;
  PythonOptions python_;
  int64_t sample_above_ = kSampleAbove;
  Names changes_;
  AbsenceListener on_absence_ = [](const Absence&) {};
  Outcome* outcome_ = nullptr;
};

/// "jax.* is absent: ..."
std::string absence_text(const Absence& absence);

}  // namespace kernfuzz
