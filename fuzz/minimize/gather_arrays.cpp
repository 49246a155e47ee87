// Opens the files, and tells by its name what each tensor in them is.
#include <fmt/ranges.h>

#include <filesystem>

#include "core/base/error.hpp"
#include "core/base/words.hpp"
#include "core/cases/array_views.hpp"
#include "core/cases/parameters.hpp"
#include "core/cases/schema.hpp"
#include "core/readers/tensor_file.hpp"
#include "fuzz/minimize/saved_parts.hpp"

namespace kernfuzz {
namespace {

std::string last_part_in_lower_case(const std::string& name) {
  std::string text = name.substr(name.rfind('.') + 1);
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

/// A batch also has masks that never reach attention, such as `loss_mask`.
bool is_mask_name(const std::string& name) {
  static const Names other_uses{"loss",      "label",     "completion", "response", "prompt",
                                "assistant", "action",    "reward",     "mlm",      "special_token",
                                "dropout",   "head_mask", "pixel"};
  const auto is_in_name = [&](const char* word) { return name.find(word) != std::string::npos; };
  if (name == "attn_bias") return true;
  return name.ends_with("mask") &&
         (is_in_name("attention") || is_in_name("attn") ||
          std::ranges::none_of(other_uses, is_in_name, &std::string::c_str));
}
bool is_boundary_name(const std::string& name) { return name.starts_with("cu_seq"); }
bool is_lengths_name(const std::string& name) {
  return name.ends_with("lens") || name.ends_with("lengths");
}

/// The tensor or the list of a case that people call by this name; empty if there is none.
std::string role_of(const Op* op, const std::string& name) {
  if (contains(tensor_names(op), name)) return name;
  for (const Input& input : op->inputs) {
    if (contains(input.aliases, name)) return std::string(input.name);
  }
  for (const Parameter& list : op->parameters) {
    if (is_list(list) && !is_boundary_name(name) &&
        (name == list.name || contains(list.aliases, name)))
      return std::string(list.name);
  }
  return contains(std::array{"grad_output", "dout", "do", "dy", "grad"}, name) ? "grad_out" : "";
}

/// A mask that parameters describe, as sizes do one of blocks, has no entry for each score.
bool is_described(const Op* op, const std::string& role) {
  return !role.empty() && std::ranges::count(op->parameters, role, &Parameter::needs) > 0;
}

bool is_mask_role(const Op* op, const std::string& role) {
  const Input* input = find_input(op, role);
  return input != nullptr && input->role == Role::mask && takes_saved_masks(op) &&
         !is_described(op, role);
}

/// One or two numbers, as `--set` takes them; empty for more.
std::string numbers_text(const Array& array) {
  const int64_t count = element_count(array.shape);
  std::vector<double> values(count <= 2 ? count : 0);
  read_values(array, 0, values);
  return fmt::format("{}", fmt::join(values, ","));
}

using NameTest = bool (*)(const std::string&);

class Gatherer {
 public:
  Gatherer(const Import& import, SavedCall& call) : import_(import), call_(call) {}

  SavedArrays gather() {
    for (const std::string& spec : import_.masks)
      arrays_.masks.push_back(one_array(spec, is_mask_name));
    for (const std::string& spec : import_.cu_seqlens)
      arrays_.cu_seqlens.push_back(list_array("--cu-seqlens", spec, is_boundary_name));
    for (const std::string& spec : import_.lengths)
      arrays_.lengths.push_back(list_array("--lengths", spec, is_lengths_name));
    for (const std::string& spec : import_.tensors) {
      if (!gather_named(spec)) gather_tensors(spec);
    }
    return std::move(arrays_);
  }

 private:
  bool has_use(const std::string& name) const {
    return is_mask_name(name) || is_boundary_name(name) || is_lengths_name(name) ||
           !role_of(call_.op, name).empty();
  }

  bool take_setting(const std::string& name, const std::string& label, const std::string& value) {
    const std::optional<SavedSetting> setting = setting_named(call_.op, name, label, value);
    if (setting) arrays_.settings.push_back(*setting);
    return setting.has_value();
  }

  /// Takes the file's settings, and returns its other arrays.
  std::vector<NamedArray> open_arrays(const std::string& spec, NameTest is_wanted) {
    TensorFile file = read_tensor_file(spec, true);
    call_.paths.push_back(file.path);
    const auto label_of = [&](const std::string& name) {
      return name.empty() ? file.path : file.path + ":" + name;
    };
    // Reading it alone gives the error that says why it was left out.
    for (const std::string& name : file.left_out) {
      if (is_wanted(last_part_in_lower_case(name))) read_tensor_file(label_of(name));
    }
    for (const std::string& note : file.notes)
      call_.reading.push_back({"note", file.path + ": " + note});
    Names unused;
    for (const Scalar& scalar : file.scalars) {
      const Input* input =
          find_input(call_.op, role_of(call_.op, last_part_in_lower_case(scalar.name)));
      const bool is_number = scalar.text.find_first_not_of("0123456789+-.e") == std::string::npos;
      if (input != nullptr && input->role == Role::constant && is_number) {
        file.arrays.push_back(parse_typed_array("[" + scalar.text + "]"));
        file.arrays.back().name = scalar.name;
      } else if (!take_setting(scalar.name, label_of(scalar.name), scalar.text)) {
        unused.push_back(scalar.name);
      }
    }
    if (!unused.empty())
      call_.reading.push_back({"note", fmt::format("{}: not used: {}", file.path, listed(unused))});
    const std::string stem = last_part_in_lower_case(Path(file.path).stem().string());
    std::vector<NamedArray> arrays;
    for (Array& array : file.arrays) {
      const std::string label = label_of(array.name);
      if (take_setting(array.name.empty() ? stem : array.name, label, numbers_text(array)))
        continue;
      std::string name = last_part_in_lower_case(array.name);
      if (name.empty() ||
          (file.arrays.size() == 1 && spec == file.path && !has_use(name) && has_use(stem)))
        name = stem;
      arrays.push_back({label, file.format, std::move(array), name});
    }
    return arrays;
  }

  NamedArray one_array(const std::string& spec, NameTest is_wanted) {
    const std::vector<NamedArray> arrays = open_arrays(spec, is_wanted);
    if (arrays.empty()) reject(spec, "it holds no tensor");
    if (arrays.size() == 1) return arrays.front();
    std::vector<NamedArray> wanted;
    Names names;
    for (const NamedArray& saved : arrays) {
      names.push_back(saved.array.name);
      if (is_wanted(saved.name)) wanted.push_back(saved);
    }
    if (wanted.size() == 1) return wanted.front();
    reject(spec, "it holds {}; pick one, as in {}", listed(names, 20),
           (wanted.empty() ? arrays : wanted).front().label);
  }

  NamedArray list_array(const std::string& flag, const std::string& spec, NameTest is_wanted) {
    std::error_code error;
    const bool typed = spec.starts_with("tensor(") || spec.starts_with("array(") ||
                       spec.find_first_not_of("0123456789-+.,; \t\n[]()") == std::string::npos;
    if (!typed || std::filesystem::exists(spec, error)) return one_array(spec, is_wanted);
    try {
      return {flag, "typed", parse_typed_array(spec)};
    } catch (const InputError& failure) {
      reject(flag, "{}", failure.what());
    }
  }

  void place_tensor(const std::string& role, NamedArray saved) {
    const Input* input = find_input(call_.op, role);
    auto& placed = find_parameter(call_.op, role) != nullptr ? arrays_.lists : arrays_.tensors;
    if (input != nullptr && input->role == Role::constant && saved.array.shape.empty())
      saved.array = unsqueezed(saved.array, 0, 1);
    if (is_mask_role(call_.op, role) ||
        (input != nullptr && input->content == Content::additive_mask)) {
      arrays_.masks.push_back(std::move(saved));
    } else if (const auto [old, added] = placed.try_emplace(role, saved); !added) {
      reject("--tensors",
             "both {} and {} could be {}; name each tensor that you mean, as in --tensors {}={}",
             old->second.label, saved.label, role, role, saved.label);
    }
  }

  /// Whether it is NAME=FILE.
  bool gather_named(const std::string& spec) {
    const size_t equals = spec.find('=');
    if (std::error_code error; equals == std::string::npos || std::filesystem::exists(spec, error))
      return false;
    const std::string role = role_of(call_.op, spec.substr(0, equals));
    if (role.empty()) return false;
    place_tensor(role,
                 one_array(spec.substr(equals + 1), [](const std::string&) { return false; }));
    return true;
  }

  void gather_tensors(const std::string& spec) {
    const bool takes_masks = takes_saved_masks(call_.op) && import_.masks.empty();
    const std::string main(call_.op->inputs.front().name);
    const bool is_only_data = std::ranges::count(call_.op->inputs, Role::data, &Input::role) == 1;
    const bool takes_boundaries = hooks_or_none(call_.op->importer).read_boundaries != nullptr;
    const size_t settings_before = arrays_.settings.size();
    const std::vector<NamedArray> found =
        open_arrays(spec, takes_masks ? is_mask_name : [](const std::string&) { return false; });
    // Lists, such as a shape, do not keep a lone tensor from being the activations.
    const auto tensors = std::ranges::count_if(found, [](const auto& a) { return a.array.typed; });
    Names unused;
    for (const NamedArray& saved : found) {
      const std::string& name = saved.name;
      std::string role = role_of(call_.op, name);
      const bool alone = found.size() == 1 || (tensors == 1 && saved.array.typed &&
                                               std::ranges::none_of(found, [&](const auto& a) {
                                                 return role_of(call_.op, a.name) == main;
                                               }));
      if (role.empty() && alone && is_only_data) role = main;
      if (is_mask_role(call_.op, role) && !takes_masks) role.clear();
      if (takes_masks && is_mask_name(name) && !is_described(call_.op, role)) {
        arrays_.masks.push_back(saved);
      } else if (!role.empty()) {
        place_tensor(role, saved);
      } else if (takes_boundaries && is_boundary_name(name) && import_.cu_seqlens.empty() &&
                 import_.lengths.empty()) {
        const bool of_keys = name.ends_with('k') || name.ends_with("kv");
        auto& lists = arrays_.cu_seqlens;
        lists.insert(of_keys ? lists.end() : lists.begin(), saved);
      } else {
        unused.push_back(saved.array.name.empty() ? saved.label : saved.array.name);
      }
    }
    if (unused.size() == found.size() && arrays_.settings.size() == settings_before) {
      if (found.empty())
        reject(spec, "it holds no tensor, and no parameter of {}", name_of(call_.op));
      reject(spec, "nothing tells which input of {} is {}; name each, as in --tensors {}={}",
             name_of(call_.op), listed(unused, 20), main, found.front().label);
    }
    if (!unused.empty())
      call_.reading.push_back({"note", fmt::format("{}: not used: {}", spec, listed(unused))});
  }

  const Import& import_;
  SavedCall& call_;
  SavedArrays arrays_;
};

}  // namespace

SavedArrays gather_arrays(const Import& import, SavedCall& call) {
  return Gatherer(import, call).gather();
}

}  // namespace kernfuzz
