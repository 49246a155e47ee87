// Opens the files, and tells by its name what each tensor in them is.
#include <fmt/ranges.h>

#include <filesystem>

#include "cases/error.hpp"
#include "cases/schema.hpp"
#include "cases/words.hpp"
#include "minimize/array_views.hpp"
#include "minimize/saved_parts.hpp"
#include "readers/tensor_file.hpp"

namespace kernfuzz {
namespace {

std::vector<NamedArray> open_arrays(const std::string& spec, SavedCall& call) {
  TensorFile file = read_tensor_file(spec);
  for (const std::string& note : file.notes)
    call.reading.push_back({"note", file.path + ": " + note});
  std::vector<NamedArray> arrays;
  for (Array& array : file.arrays) {
    const std::string label = array.name.empty() ? file.path : file.path + ":" + array.name;
    arrays.push_back({label, file.format, std::move(array)});
  }
  return arrays;
}

/// The last part of its name, or else its file's stem, in lower case.
std::string short_name(const NamedArray& saved) {
  const std::string& name = saved.array.name;
  std::string text = name.empty() ? std::filesystem::path(saved.label).stem().string()
                                  : name.substr(name.rfind('.') + 1);
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

bool is_mask_name(const std::string& name) { return name.ends_with("mask") || name == "attn_bias"; }
bool is_boundary_name(const std::string& name) { return name.starts_with("cu_seq"); }
bool is_lengths_name(const std::string& name) {
  return name.ends_with("lens") || name.ends_with("lengths");
}

NamedArray one_array(const std::string& spec, bool (*is_wanted)(const std::string&),
                     SavedCall& call) {
  const std::vector<NamedArray> arrays = open_arrays(spec, call);
  if (arrays.size() == 1) return arrays.front();
  std::vector<NamedArray> wanted;
  Names names;
  for (const NamedArray& saved : arrays) {
    names.push_back(saved.array.name);
    if (is_wanted(short_name(saved))) wanted.push_back(saved);
  }
  if (wanted.size() == 1) return wanted.front();
  reject(spec, "it holds {}; pick one, as in {}", listed(names, 20),
         (wanted.empty() ? arrays : wanted).front().label);
}

NamedArray list_array(const std::string& flag, const std::string& spec,
                      bool (*is_wanted)(const std::string&), SavedCall& call) {
  std::error_code error;
  const bool typed = spec.starts_with("tensor(") || spec.starts_with("array(") ||
                     spec.find_first_not_of("0123456789-+.,; \t\n[]()") == std::string::npos;
  if (!typed || std::filesystem::exists(spec, error)) return one_array(spec, is_wanted, call);
  try {
    return {flag, "typed", parse_typed_array(spec)};
  } catch (const InputError& failure) {
    reject(flag, "{}", failure.what());
  }
}

/// The tensor of a case that people call by this name; empty if there is none.
std::string role_of(Op op, const std::string& name) {
  static const std::map<std::string, Names> others{
      {"q", {"query", "queries", "query_states", "xq"}},
      {"k", {"key", "keys", "key_states", "xk"}},
      {"v", {"value", "values", "value_states", "xv"}},
      {"x", {"input", "inputs", "hidden_states", "activations", "logits", "scores"}},
      {"weight", {"gamma", "w"}},
      {"bias", {"beta"}},
      {"grad_out", {"grad_output", "dout", "do", "dy", "grad"}}};
  std::string role = name;
  for (const auto& [own, names] : others) {
    if (contains(names, name)) role = own;
  }
  return role == "grad_out" || find_input(op, role) != nullptr ? role : "";
}

void place_tensor(const std::string& role, NamedArray saved, Op op, SavedArrays& arrays) {
  if (role.ends_with("mask") || (role == "bias" && op == Op::attention)) {
    arrays.masks.push_back(std::move(saved));
  } else if (const auto [old, added] = arrays.tensors.try_emplace(role, saved); !added) {
    reject("--tensors",
           "both {} and {} could be {}; name each tensor that you mean, as in --tensors {}={}",
           old->second.label, saved.label, role, role, saved.label);
  }
}

// A scalar that is named as a parameter is one.
bool take_setting(const NamedArray& saved, const std::string& name, SavedCall& call) {
  if (element_count(saved.array.shape) != 1 || !contains(std::array{"eps", "scale"}, name) ||
      !contains(schema_of(call.op).params, name)) {
    return false;
  }
  const float value = load_tensor(saved.array, DType::fp32).values[0];
  if (!std::isfinite(value)) reject(saved.label, "is not finite");
  if (name == "eps" && call.params.eps == kDefaultEps) call.params.eps = value;
  if (name == "scale" && !call.params.scale) call.params.scale = value;
  return true;
}

void gather_tensors(const std::string& spec, const Import& import, SavedArrays& arrays,
                    SavedCall& call) {
  const size_t equals = spec.find('=');
  if (std::error_code error; equals != std::string::npos && !std::filesystem::exists(spec, error)) {
    if (const std::string role = role_of(call.op, spec.substr(0, equals)); !role.empty()) {
      const auto none = [](const std::string&) { return false; };
      place_tensor(role, one_array(spec.substr(equals + 1), none, call), call.op, arrays);
      return;
    }
  }
  const bool takes_masks = find_input(call.op, "mask") != nullptr;
  const std::string main(schema_of(call.op).inputs.front().name);
  std::vector<NamedArray> found = open_arrays(spec, call);
  Names unused;
  for (NamedArray& saved : found) {
    const std::string name = short_name(saved);
    std::string role = takes_masks && is_mask_name(name) ? "mask" : role_of(call.op, name);
    if (role.empty() && found.size() == 1 && main == "x") role = main;
    if (role.ends_with("mask") && !import.masks.empty()) role.clear();
    if (!role.empty()) {
      place_tensor(role, std::move(saved), call.op, arrays);
    } else if (call.op == Op::attention && is_boundary_name(name) && import.cu_seqlens.empty() &&
               import.lengths.empty()) {
      const bool of_keys = name.ends_with('k') || name.ends_with("kv");
      arrays.cu_seqlens.insert(of_keys ? arrays.cu_seqlens.end() : arrays.cu_seqlens.begin(),
                               saved);
    } else if (!take_setting(saved, name, call)) {
      unused.push_back(saved.array.name.empty() ? saved.label : saved.array.name);
    }
  }
  if (unused.size() == found.size()) {
    reject(spec, "nothing tells which input of {} is {}; name each, as in --tensors {}={}",
           name_of(call.op), listed(unused, 20), main, found.front().label);
  }
  if (!unused.empty())
    call.reading.push_back({"note", fmt::format("{}: not used: {}", spec, listed(unused))});
}

}  // namespace

std::string array_text(const NamedArray& saved) {
  const Array& array = saved.array;
  return fmt::format("{}: {}, {}{}", saved.label, saved.format,
                     array.typed ? std::string(name_of(array.element)) + " " : "",
                     array.shape.empty() ? "scalar" : shape_text(array.shape));
}

SavedArrays gather_arrays(const Import& import, SavedCall& call) {
  SavedArrays arrays;
  for (const std::string& spec : import.masks)
    arrays.masks.push_back(one_array(spec, is_mask_name, call));
  for (const std::string& spec : import.cu_seqlens)
    arrays.cu_seqlens.push_back(list_array("--cu-seqlens", spec, is_boundary_name, call));
  for (const std::string& spec : import.lengths)
    arrays.lengths.push_back(list_array("--lengths", spec, is_lengths_name, call));
  for (const std::string& spec : import.tensors) gather_tensors(spec, import, arrays, call);
  return arrays;
}

}  // namespace kernfuzz
