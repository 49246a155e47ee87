#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

namespace kernfuzz::emulator {

enum class Kind : uint8_t { bits, natural, integer, floating, bfloat, e4m3, e5m2, tf32, predicate };

struct Type {
  Kind kind = Kind::bits;
  uint8_t bits = 32;  ///< Of one element.
  uint8_t count = 1;  ///< 2 in a packed type.

  int width() const { return bits * count; }
  int bytes() const { return width() / 8; }
  bool is_signed() const { return kind == Kind::integer; }
  bool is_float() const { return kind >= Kind::floating && kind <= Kind::tf32; }
  bool is_half() const { return is_float() && bits == 16; }
  bool is_fp8() const { return is_float() && bits == 8; }
  bool operator==(const Type&) const = default;
};

inline constexpr Type kPred{Kind::predicate, 1};
inline constexpr Type kB32{Kind::bits, 32};
inline constexpr Type kB64{Kind::bits, 64};
inline constexpr Type kF16{Kind::floating, 16};
inline constexpr Type kF32{Kind::floating, 32};
inline constexpr Type kF64{Kind::floating, 64};

inline std::optional<Type> type_named(std::string_view name) {
  static constexpr std::array<std::pair<std::string_view, Type>, 24> kTypes{{
      {"b8", {Kind::bits, 8}},
      {"b16", {Kind::bits, 16}},
      {"b32", kB32},
      {"b64", kB64},
      {"u8", {Kind::natural, 8}},
      {"u16", {Kind::natural, 16}},
      {"u32", {Kind::natural, 32}},
      {"u64", {Kind::natural, 64}},
      {"s8", {Kind::integer, 8}},
      {"s16", {Kind::integer, 16}},
      {"s32", {Kind::integer, 32}},
      {"s64", {Kind::integer, 64}},
      {"f16", kF16},
      {"f16x2", {Kind::floating, 16, 2}},
      {"f32", kF32},
      {"f32x2", {Kind::floating, 32, 2}},
      {"f64", kF64},
      {"bf16", {Kind::bfloat, 16}},
      {"bf16x2", {Kind::bfloat, 16, 2}},
      {"e4m3", {Kind::e4m3, 8}},
      {"e5m2", {Kind::e5m2, 8}},
      {"tf32", {Kind::tf32, 32}},
      {"b128", {Kind::bits, 128}},
      {"pred", kPred},
  }};
  for (const auto& [text, type] : kTypes) {
    if (text == name) return type;
  }
  return std::nullopt;
}

enum class Space : uint8_t { generic, global, shared, local, constant, param, reg };

inline std::optional<Space> space_named(std::string_view name) {
  if (name == "global") return Space::global;
  if (name == "shared" || name == "shared::cta" || name == "shared::cluster") return Space::shared;
  if (name == "local") return Space::local;
  if (name == "const") return Space::constant;
  if (name == "param" || name == "param::entry" || name == "param::func") return Space::param;
  if (name == "reg") return Space::reg;
  return std::nullopt;
}

}  // namespace kernfuzz::emulator
