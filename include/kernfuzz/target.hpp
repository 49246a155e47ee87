// A header-only C++17 wrapper of abi.h. See docs/targets.md.
//
//   KERNFUZZ_TARGET("my.kernel", R"({"op": "OP", "dtypes": ["fp32"]})", call) {
//     const auto rows = call.input("INPUT");
//     my_kernel(call.output("out"), rows, rows.size(0), rows.size(1));
//   }
//
// `kernfuzz new OP` writes a whole one.
#pragma once

#include <kernfuzz/abi.h>

#include <cmath>
#include <deque>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

// Hidden, so that each plugin has a list of targets of its own.
#pragma GCC visibility push(hidden)

namespace kernfuzz {

/// Throw this to reject an input. Any other exception is a finding.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A tensor of a call, or an absent one. It converts to a pointer to its first element.
class TensorView {
 public:
  TensorView() = default;
  TensorView(const DLTensor* tensor, std::string name) : tensor_(tensor), name_(std::move(name)) {}

  bool present() const { return tensor_ != nullptr; }
  explicit operator bool() const { return present(); }

  const DLTensor& dl() const {
    if (!present()) throw std::invalid_argument("this call has no tensor \"" + name_ + "\"");
    return *tensor_;
  }
  int rank() const { return dl().ndim; }
  /// A negative `dim` counts from the end.
  int64_t size(int dim) const { return dl().shape[checked(dim)]; }
  /// In elements.
  int64_t stride(int dim) const { return dl().strides[checked(dim)]; }
  int64_t count() const {
    int64_t count = 1;
    for (int dim = 0; dim < rank(); ++dim) count *= size(dim);
    return count;
  }

  /// "fp32", "fp16", "bf16", "bool", "int32", "int8", "fp8_e4m3", "fp8_e5m2", "fp8_e8m0" or
  /// "fp4_e2m1".
  std::string_view dtype() const {
    const DLDataType type = dl().dtype;
    if (type.code == kDLFloat) return type.bits == 32 ? "fp32" : "fp16";
    if (type.code == kDLBfloat) return "bf16";
    if (type.code == KERNFUZZ_DL_FP4_E2M1) return "fp4_e2m1";
    if (type.code == KERNFUZZ_DL_FP8_E4M3) return "fp8_e4m3";
    if (type.code == KERNFUZZ_DL_FP8_E5M2) return "fp8_e5m2";
    if (type.code == KERNFUZZ_DL_FP8_E8M0) return "fp8_e8m0";
    if (type.code == kDLInt) return type.bits == 8 ? "int8" : "int32";
    return "bool";
  }

  /// Null if the tensor is absent. Throws if `T` is not as wide as an element, or as a byte if
  /// elements share one.
  template <typename T>
  T* data() const {
    if (!present()) return nullptr;
    if constexpr (!std::is_void_v<T>) {
      if (sizeof(T) != (tensor_->dtype.bits + 7U) / 8) {
        throw std::invalid_argument("\"" + name_ + "\" is " + std::string(dtype()) +
                                    ", and the adapter reads it as a type of another width");
      }
    }
    return static_cast<T*>(tensor_->data);
  }
  template <typename T>
  operator T*() const {  // NOLINT(google-explicit-constructor)
    return data<T>();
  }

 private:
  int checked(int dim) const {
    if (dim < -rank() || dim >= rank()) {
      throw std::out_of_range("\"" + name_ + "\" has no dimension " + std::to_string(dim));
    }
    return dim < 0 ? dim + rank() : dim;
  }

  const DLTensor* tensor_ = nullptr;
  std::string name_;
};

class KernelCall {
 public:
  explicit KernelCall(const kernfuzz_call* call) : call_(call) {}

  const kernfuzz_call& raw() const { return *call_; }
  TensorView input(const char* name) const { return {call_->input(call_, name), name}; }
  TensorView output(const char* name) const { return {call_->output(call_, name), name}; }
  /// As in `kernel<<<grid, block, 0, call.stream<cudaStream_t>()>>>`.
  template <typename Stream = void*>
  Stream stream() const {
    return static_cast<Stream>(call_->stream);
  }
  bool backward() const { return input("grad_out").present(); }

  /// Every numeric parameter is exact in a float, or is an integer: see `integer`.
  float number(const char* name) const { return static_cast<float>(parameter(name)); }
  int64_t integer(const char* name) const { return static_cast<int64_t>(parameter(name)); }
  bool flag(const char* name) const { return parameter(name) != 0; }
  std::string_view text(const char* name) const {
    const char* value = call_->text(call_, name);
    if (value == nullptr) missing(name);
    return value;
  }

  /// Poisoned memory that lasts until the call ends.
  template <typename T>
  T* scratch(int64_t count) const {
    return static_cast<T*>(call_->scratch(call_, static_cast<size_t>(count) * sizeof(T)));
  }
  /// Hands over an extra result, which must be finite.
  void report(const char* name, const DLTensor& tensor) const {
    call_->report(call_, name, &tensor);
  }

 private:
  [[noreturn]] static void missing(const char* name) {
    throw std::invalid_argument(std::string("this call has no parameter \"") + name + "\"");
  }
  double parameter(const char* name) const {
    const double value = call_->number(call_, name);
    if (std::isnan(value)) missing(name);
    return value;
  }

  const kernfuzz_call* call_;
};

/// The code by which an exported test calls a kernel from PyTorch or LibTorch.
class Snippet {
 public:
  Snippet(const kernfuzz_call* call, std::string_view language, kernfuzz_add_part add_part)
      : call_(call), python_(language == "python"), add_part_(add_part) {}

  /// Otherwise it is C++.
  bool python() const { return python_; }
  /// As in `add("statement", "$out = my_ops.square($x)")`.
  void add(const std::string& part, const std::string& text) const {
    add_part_(call_, part.c_str(), text.c_str());
  }

 private:
  const kernfuzz_call* call_;
  bool python_;
  kernfuzz_add_part add_part_;
};

using Kernel = std::function<void(const KernelCall&)>;
/// It throws `Refusal` for a call that it cannot write.
using SnippetWriter = std::function<void(const KernelCall&, const Snippet&)>;

namespace detail {

struct Registered {
  std::string name;
  std::string declaration;
  Kernel kernel;
  SnippetWriter writer;
  kernfuzz_target target;
};

inline std::deque<Registered>& registry() {
  static std::deque<Registered> targets;
  return targets;
}

template <typename Action>
int status_of(const kernfuzz_call* call, const Action& action) {
  try {
    action();
    return KERNFUZZ_OK;
  } catch (const Refusal& refusal) {
    call->explain(call, refusal.what());
    return KERNFUZZ_REFUSED;
  } catch (const std::exception& error) {
    call->explain(call, error.what());
    return KERNFUZZ_FAILED;
  }
}

inline int run(const kernfuzz_call* call, void* state) {
  return status_of(call, [&] { static_cast<Registered*>(state)->kernel(KernelCall(call)); });
}

inline int write_snippet(const kernfuzz_call* call, const char* language, kernfuzz_add_part add,
                         void* state) {
  const SnippetWriter& writer = static_cast<Registered*>(state)->writer;
  if (!writer) return KERNFUZZ_REFUSED;
  return status_of(call, [&] { writer(KernelCall(call), Snippet(call, language, add)); });
}

}  // namespace detail

/// Adds a target to this plugin. Call it while the plugin loads.
inline bool add_target(std::string name, std::string declaration, Kernel kernel,
                       SnippetWriter writer = {}) {
  detail::Registered& entry = detail::registry().emplace_back(detail::Registered{
      std::move(name), std::move(declaration), std::move(kernel), std::move(writer), {}});
  entry.target = {
      sizeof(kernfuzz_target), entry.name.c_str(), entry.declaration.c_str(), detail::run, &entry,
      detail::write_snippet};
  return true;
}

}  // namespace kernfuzz

#pragma GCC visibility pop

// Weak, because every source file of a plugin may include this header.
// NOLINTNEXTLINE(misc-definitions-in-headers)
extern "C" __attribute__((weak)) const kernfuzz_target* kernfuzz_get_target(size_t index) {
  const auto& targets = kernfuzz::detail::registry();
  return index < targets.size() ? &targets[index].target : nullptr;
}

#ifdef __CUDACC__
// They let the worker ask a static CUDA runtime why a launch did nothing.
extern "C" __attribute__((weak, visibility("default"))) int kernfuzz_cuda_last_error() {
  return cudaGetLastError();
}
extern "C" __attribute__((weak, visibility("default"))) const char* kernfuzz_cuda_error_string(
    int code) {
  return cudaGetErrorString(static_cast<cudaError_t>(code));
}
#endif

#define KERNFUZZ_JOIN_(a, b) a##b
#define KERNFUZZ_JOIN(a, b) KERNFUZZ_JOIN_(a, b)

/// Defines a target. The function body that follows sees a `kernfuzz::KernelCall` named `call`.
// NOLINTBEGIN(bugprone-macro-parentheses): `call` is a name
#define KERNFUZZ_TARGET(name, declaration, call)                                          \
  static void KERNFUZZ_JOIN(kernfuzz_kernel_, __LINE__)(const kernfuzz::KernelCall&);     \
  [[maybe_unused]] static const bool KERNFUZZ_JOIN(kernfuzz_added_, __LINE__) =           \
      kernfuzz::add_target(name, declaration, KERNFUZZ_JOIN(kernfuzz_kernel_, __LINE__)); \
  static void KERNFUZZ_JOIN(kernfuzz_kernel_,                                             \
                            __LINE__)([[maybe_unused]] const kernfuzz::KernelCall& call)
// NOLINTEND(bugprone-macro-parentheses)
