#include "core/cases/quantize.hpp"
#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include "core/cases/schema.hpp"

namespace kernfuzz {
namespace {

constexpr std::array<std::string_view, 7> kQuantFormatNames{"none",  "fp8_e4m3", "fp8_e5m2", "int8",
                                                            "nvfp4", "mxfp4",    "mxfp8"};
constexpr std::array<std::string_view, 3> kRoundingNames{"nearest", "up", "down"};
constexpr std::array<std::string_view, 2> kLayoutNames{"linear", "128x4"};

bool is_mx(QuantFormat format) { return format >= QuantFormat::mxfp4; }

Quantize defaults_of(QuantFormat format) {
  if (is_mx(format)) return {.format = format, .block = 32, .rounding = ScaleRounding::up};
  return {.format = format, .block = format == QuantFormat::nvfp4 ? 16 : Quantize::kRow};
}

int64_t read_block(const Node& node) {
  if (!node.json().is_number()) {
    constexpr std::array<std::string_view, 2> kWords{"given", "row"};
    return node.choice(kWords) == 0 ? Quantize::kGiven : Quantize::kRow;
  }
  if (node.integer() < 1 || node.integer() > 1 << 20)
    reject(node.place(), "a block has from 1 to 2^20 elements");
  return node.integer();
}

}  // namespace

std::string_view name_of(QuantFormat format) {
  return kQuantFormatNames[static_cast<size_t>(format)];
}
std::string_view name_of(ScaleRounding rounding) {
  return kRoundingNames[static_cast<size_t>(rounding)];
}
std::string_view layout_name(const Quantize& q) { return kLayoutNames[q.swizzled ? 1 : 0]; }

Quantize read_quantize(const Node& node) {
  node.allow_keys({"format", "scale", "scale_layout", "scale_rounding", "least_scale"});
  const size_t format = 1 + node.at("format").choice(std::span(kQuantFormatNames).subspan(1));
  const Quantize usual = defaults_of(static_cast<QuantFormat>(format));
  Quantize q = usual;
  if (const auto scale = node.find("scale")) {
    q.block = read_block(*scale);
    if (usual.block > 0 && q.block != usual.block)
      reject(scale->place(), "{} has a scale for each {} elements", name_of(q.format), usual.block);
  }
  if (const auto layout = node.find("scale_layout")) {
    q.swizzled = layout->choice(kLayoutNames) == 1;
    if (q.swizzled && q.block <= 0)
      reject(layout->place(), "only the scales of blocks lie in tiles");
  }
  if (const auto rounding = node.find("scale_rounding")) {
    q.rounding = rounding->as<ScaleRounding>(kRoundingNames);
    if (is_mx(q.format) && q.rounding == ScaleRounding::nearest)
      reject(rounding->place(), R"(the scale of {} is a power of two, so it is "up" or "down")",
             name_of(q.format));
    if (q.block == Quantize::kGiven && q.rounding != ScaleRounding::nearest)
      reject(rounding->place(), "a scale that is given is not rounded");
  }
  if (const auto least = node.find("least_scale")) {
    q.least_scale = round_to(DType::fp32, least->number());
    if (!(q.least_scale >= 0 && q.least_scale <= 1)) reject(least->place(), "must be from 0 to 1");
    if (q.block == Quantize::kGiven && q.least_scale > 0)
      reject(least->place(), "a scale that is given has no least value");
  }
  return q;
}

std::string quantize_text(const Quantize& q) {
  const char* word = q.block == Quantize::kGiven ? R"("given")" : R"("row")";
  std::string text = fmt::format(R"({{"format": "{}", "scale": {})", name_of(q.format),
                                 q.block > 0 ? std::to_string(q.block) : word);
  if (q.swizzled) text += fmt::format(R"(, "scale_layout": "{}")", layout_name(q));
  if (q.rounding != defaults_of(q.format).rounding)
    text += fmt::format(R"(, "scale_rounding": "{}")", name_of(q.rounding));
  if (q.least_scale > 0) text += fmt::format(R"(, "least_scale": {})", q.least_scale);
  return text + "}";
}

std::string quantize_phrase(const Quantize& q) {
  if (q.block == Quantize::kGiven) return fmt::format("{} with a given scale", name_of(q.format));
  std::string text = fmt::format("{} with a scale for each {}", name_of(q.format),
                                 q.block > 0 ? std::to_string(q.block) : "row");
  if (q.rounding != ScaleRounding::nearest)
    text += fmt::format(", rounded {}", name_of(q.rounding));
  if (q.least_scale > 0) text += fmt::format(", of at least {:.3g}", q.least_scale);
  return q.swizzled ? text + ", in 128x4 tiles" : text;
}

std::vector<Quantize> common_quantizations(const Op* op) {
  std::vector<Quantize> all;
  for (const QuantFormat format :
       {QuantFormat::fp8_e4m3, QuantFormat::fp8_e5m2, QuantFormat::int8}) {
    for (const int64_t block : {Quantize::kGiven, Quantize::kRow, int64_t{128}})
      all.push_back({format, block});
  }
  for (const QuantFormat format : {QuantFormat::nvfp4, QuantFormat::mxfp4, QuantFormat::mxfp8}) {
    all.insert(all.end(), 2, defaults_of(format));
    all.back().swizzled = true;
  }
  if (!computes_scales(op))
    std::erase_if(all, [](const Quantize& q) { return q.block != Quantize::kGiven; });
  return all;
}

DType code_dtype(const Quantize& q) {
  if (q.format == QuantFormat::nvfp4 || q.format == QuantFormat::mxfp4) return DType::fp4_e2m1;
  if (q.format == QuantFormat::int8) return DType::int8;
  return q.format == QuantFormat::fp8_e5m2 ? DType::fp8_e5m2 : DType::fp8_e4m3;
}

DType scale_dtype(const Quantize& q) {
  if (q.format == QuantFormat::nvfp4) return DType::fp8_e4m3;
  return is_mx(q.format) ? DType::fp8_e8m0 : DType::fp32;
}

bool computes_scales(const Op* op) { return find_output(op, scales_of("out")) != nullptr; }

ScaleGrid::ScaleGrid(const Quantize& q, int64_t rows, int64_t width)
    : block(q.block > 0 ? q.block : std::max<int64_t>(width, 1)),
      per_row((width + block - 1) / block),
      swizzled(q.swizzled),
      shape(swizzled ? Shape{(rows + 127) / 128 * 128, (per_row + 3) / 4 * 4}
                     : Shape{rows, per_row}) {}

int64_t ScaleGrid::at(int64_t row, int64_t k) const {
  if (!swizzled) return row * per_row + k;
  return row / 128 * shape[1] * 128 + k / 4 * 512 + row % 32 * 16 + row % 128 / 32 * 4 + k % 4;
}

}  // namespace kernfuzz
