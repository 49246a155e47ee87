// Laid out by hand, so that a tensor takes a line and not a line per value.
#include <fmt/ranges.h>

#include <bit>
#include <cmath>

#include "core/base/json_reader.hpp"
#include "core/cases/case_file.hpp"
#include "core/cases/input_views.hpp"
#include "core/cases/parameters.hpp"
#include "core/cases/safetensors.hpp"
#include "core/cases/schema.hpp"

namespace kernfuzz {
namespace {

using Members = std::vector<std::pair<std::string, std::string>>;

constexpr size_t kMaxInlineItems = 2048;
constexpr size_t kMaxInlineMaskBits = 16384;

/// Collects the tensors that are too large for the text.
struct Sidecar {
  std::string file;
  std::string prefix;
  Tensors tensors;
};

/// On one line if `depth` is 0; otherwise one member a line, indented that deep.
std::string object_text(const Members& members, size_t depth = 0) {
  const std::string indent = depth == 0 ? "" : "\n" + std::string(2 * depth, ' ');
  Names items;
  for (const auto& [key, value] : members) {
    items.push_back(fmt::format("{}{}: {}", indent, json_string(key), value));
  }
  return fmt::format("{{{}{}}}", fmt::join(items, depth == 0 ? ", " : ","),
                     depth == 0 ? "" : indent.substr(0, indent.size() - 2));
}

template <typename Items>
std::string list_text(const Items& items) {
  return fmt::format("[{}]", fmt::join(items, ", "));
}

std::string strings_text(Names names) {
  for (std::string& name : names) name = json_string(name);
  return list_text(names);
}

std::string string_map_text(const std::map<std::string, std::string>& map) {
  Members members;
  for (const auto& [key, value] : map) members.emplace_back(key, json_string(value));
  return object_text(members);
}

std::string value_text(float value) {
  return std::isfinite(value) ? number_text(value) : json_string(number_text(value));
}

std::vector<std::pair<int64_t, float>> runs_of(const Tensor& tensor) {
  std::vector<std::pair<int64_t, float>> runs;
  for (const float value : tensor.values) {
    if (runs.empty() ||
        std::bit_cast<int32_t>(runs.back().second) != std::bit_cast<int32_t>(value)) {
      runs.emplace_back(0, value);
    }
    ++runs.back().first;
  }
  return runs;
}

Names mask_rows(const Tensor& mask) {
  Names rows;
  for (size_t i = 0; i < mask.values.size(); ++i) {
    if (i % mask.shape.back() == 0) rows.emplace_back();
    rows.back() += mask.values[i] != 0 ? '1' : '0';
  }
  return rows;
}

Members content_of(const std::string& name, const Tensor& tensor, Sidecar* sidecar) {
  const size_t count = tensor.values.size();
  if (tensor.dtype == DType::boolean && count <= kMaxInlineMaskBits) {
    return {{"rows", strings_text(mask_rows(tensor))}};
  }
  const auto runs = runs_of(tensor);
  const bool as_runs = count > 8 && runs.size() * 4 <= count;
  if (sidecar != nullptr && (as_runs ? runs.size() : count) > kMaxInlineItems) {
    sidecar->tensors[sidecar->prefix + name] = tensor;
    return {{"file", json_string(sidecar->file)}, {"name", json_string(sidecar->prefix + name)}};
  }
  Names items;
  if (as_runs) {
    for (const auto& [length, value] : runs) {
      items.push_back(fmt::format("[{}, {}]", length, value_text(value)));
    }
  } else {
    for (const float value : tensor.values) items.push_back(value_text(value));
  }
  return {{as_runs ? "runs" : "values", list_text(items)}};
}

Members tensors_of(const Case& c, Sidecar* sidecar) {
  const std::vector<InputView> views = input_views(c);
  Members tensors;
  for (const std::string_view name : tensor_names(c.op)) {
    const Tensor* tensor = c.find(name);
    if (tensor == nullptr) continue;
    Members members{{"shape", list_text(tensor->shape)}};
    if (tensor->dtype != c.dtype && tensor->dtype != DType::boolean) {
      members.emplace_back("dtype", json_string(name_of(tensor->dtype)));
    }
    const auto view = std::ranges::find(views, name, &InputView::name);
    if (!tensor->strides.empty() && view == views.end())
      members.emplace_back("strides", list_text(tensor->strides));
    if (view == views.end() || view->of == name)
      std::ranges::move(content_of(std::string(name), *tensor, sidecar),
                        std::back_inserter(members));
    tensors.emplace_back(name, object_text(members));
  }
  return tensors;
}

Members call_of(const Case& c) {
  const Call& call = c.call;
  Members members;
  if (call.gradients) members.emplace_back("gradients", strings_text(*call.gradients));
  if (call.inference) members.emplace_back("inference", "true");
  if (call.mask_encoding) {
    members.emplace_back("mask_encoding", json_string(name_of(*call.mask_encoding)));
  }
  if (!call.options.empty()) members.emplace_back("options", string_map_text(call.options));
  Members offsets;
  for (const auto& [name, tensor] : c.tensors) {
    if (tensor.offset != 0) offsets.emplace_back(name, std::to_string(tensor.offset));
  }
  if (!offsets.empty()) members.emplace_back("offsets", object_text(offsets));
  return members;
}

Members members_of(const Case& c, size_t depth, Sidecar* sidecar) {
  Members members{{"format", std::to_string(kCaseFormat)}};
  if (!c.note.empty()) members.emplace_back("note", json_string(c.note));
  members.emplace_back("op", json_string(name_of(c.op)));
  members.emplace_back("dtype", json_string(name_of(c.dtype)));
  if (c.expect_error) members.emplace_back("expect", json_string("error"));
  members.emplace_back("params", object_text(stated_params(c)));
  members.emplace_back("tensors", object_text(tensors_of(c, sidecar), depth + 1));
  if (const Members call = call_of(c); !call.empty())
    members.emplace_back("call", object_text(call));
  return members;
}

std::string finding_text(const FindingRecord& record, Sidecar& sidecar) {
  Members members{
      {"target", json_string(record.target)}, {"check", json_string(record.check)},
      {"output", json_string(record.output)}, {"detail", json_string(record.detail)},
      {"needs", strings_text(record.needs)},  {"versions", string_map_text(record.versions)}};
  if (record.site) members.emplace_back("site", json_text(site_json(*record.site)));
  Names also;
  for (const auto& [check, output] : record.also)
    also.push_back(object_text({{"check", json_string(check)}, {"output", json_string(output)}}));
  if (!also.empty()) members.emplace_back("also", list_text(also));
  if (record.flaky) members.emplace_back("flaky", "true");
  if (record.worse) members.emplace_back("worse", "true");
  if (record.behaviour)
    members.emplace_back("behaviour", json_text(behaviour_json(*record.behaviour)));
  if (record.original) {
    sidecar.prefix = "original.";
    members.emplace_back("original", object_text(members_of(*record.original, 3, &sidecar), 3));
  }
  return object_text(members, 2);
}

}  // namespace

std::string case_text(const Case& c) { return object_text(members_of(c, 1, nullptr), 1) + "\n"; }

void write_case_file(const Path& path, const CaseFile& file) {
  const Path tensor_path = Path(path).replace_extension(".safetensors");
  Sidecar sidecar{tensor_path.filename().string()};
  Members members = members_of(file.content, 1, &sidecar);
  if (file.saved_for) {
    members.emplace_back("saved_for", fmt::format(R"({{"check": {}, "output": {}}})",
                                                  json_string(file.saved_for->check),
                                                  json_string(file.saved_for->output)));
  }
  if (file.finding) members.emplace_back("finding", finding_text(*file.finding, sidecar));
  if (!sidecar.tensors.empty()) write_atomically(tensor_path, write_safetensors(sidecar.tensors));
  write_atomically(path, object_text(members, 1) + "\n");
}

}  // namespace kernfuzz
