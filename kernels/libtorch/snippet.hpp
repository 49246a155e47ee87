// Writes a call as PyTorch or LibTorch code, for `kernfuzz export`. `$NAME` is a test's variable.
#pragma once

#include <vector>

#include "kernels/libtorch/bridge.hpp"

namespace kernfuzz::libtorch {

/// Each function that returns a string gives an expression in the snippet's language.
class TorchSnippet : public Snippet {
 public:
  explicit TorchSnippet(const Snippet& snippet) : Snippet(snippet) {}

  std::string pick(const std::string& in_python, const std::string& in_cpp) const {
    return python() ? in_python : in_cpp;
  }
  std::string none() const { return pick("None", "{}"); }
  std::string boolean(bool value) const;
  std::string minus_infinity() const;
  std::string integers(const std::vector<int64_t>& values) const;
  std::string list(const std::vector<std::string>& items) const;
  /// An argument with its name.
  std::string keyword(const std::string& name, const std::string& value) const;
  std::string first_of(const std::string& pair) const;

  /// Calls a function of `torch`.
  std::string torch(const std::string& function, const std::vector<std::string>& arguments) const;
  /// In Python, calls a function of `torch.nn.functional`.
  std::string functional(const std::string& function,
                         const std::vector<std::string>& arguments) const;
  std::string invoke(const std::string& function, const std::vector<std::string>& arguments) const;

  /// Adds the statement that defines a variable, and returns that variable.
  std::string define(const std::string& name, const std::string& value) const;

 private:
  std::string enclosed(const std::string& open, const std::vector<std::string>& items,
                       char close) const;
};

/// The shortest literal that reads back as this float.
std::string number_code(float value);

/// An expression for a mask or a bias, empty if there is none.
struct MaskCode {
  std::string text;
  int64_t rank = 0;
};

/// As `allowed_keys`.
MaskCode allowed_keys_code(TorchCall& call, const TorchSnippet& code, int64_t queries, int64_t keys,
                           bool with_band, bool with_key_mask);
/// The bias, with -inf where `allowed` is false.
MaskCode additive_code(TorchCall& call, const TorchSnippet& code, const MaskCode& allowed);

}  // namespace kernfuzz::libtorch
