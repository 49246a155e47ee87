#include "fuzz/minimize/saved_settings.hpp"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include "core/base/error.hpp"
#include "core/base/json_reader.hpp"
#include "core/cases/parameters.hpp"
#include "core/cases/schema.hpp"

namespace kernfuzz {
namespace {

/// The value as a case file has it.
std::string setting_json(const Op* op, const std::string& name, std::string value) {
  const Parameter* parameter = find_parameter(op, name);
  const bool is_causal = parameter != nullptr && has_type<Causal>(*parameter);
  if (value.starts_with('.')) value.insert(0, "0");
  if (is_causal || (parameter != nullptr && has_type<bool>(*parameter))) {
    if (value == "True" || value == "1") value = "true";
    if (value == "False" || value == "0") value = "false";
  }
  if (is_causal && value == "true") value = "top_left";
  if (is_causal && value == "false") value = "none";
  if (parameter != nullptr && has_type<Window>(*parameter)) {
    std::erase_if(value, [](char c) { return contains(std::string_view("[]() "), c); });
    return fmt::format("[{}]", value);
  }
  if (parameter != nullptr && has_type<Quantize>(*parameter) && !value.starts_with('{'))
    return fmt::format(R"({{"format": {}}})", json_string(value));
  const bool is_word = std::isalpha(static_cast<unsigned char>(value[0])) != 0 && value != "true" &&
                       value != "false";
  return is_word ? json_string(value) : value;
}

Params params_of(const Names& members, const Op* op, const std::string& source) {
  try {
    return read_params(Node(parse_json(fmt::format("{{{}}}", fmt::join(members, ","))), ""), op);
  } catch (const InputError& error) {
    reject(source, "{}{}", error.what(), source == "--set" ? "" : "; --set overrides it");
  }
}

/// The parameter, or the side of a window, that people call by this name; empty if there is none.
std::string param_called(const Op* op, std::string_view name) {
  for (const Parameter& parameter : op->parameters) {
    for (const std::string_view side :
         has_type<Window>(parameter) ? Words{"", "_left", "_right"} : Words{""}) {
      if (is_list(parameter) || has_type<Quantize>(parameter) || !name.ends_with(side)) continue;
      const std::string_view stem = name.substr(0, name.size() - side.size());
      if (stem == parameter.name || contains(parameter.aliases, stem))
        return fmt::format("{}{}", parameter.name, side);
    }
  }
  return "";
}

/// `export --as safetensors` and some libraries keep the two sides apart.
void join_window_sides(std::vector<SavedSetting>& saved) {
  const auto side = [&](const char* param) {
    const auto found = std::ranges::find(saved, param, &SavedSetting::param);
    return found == saved.end() ? SavedSetting{.value = "-1"} : *found;
  };
  const SavedSetting left = side("window_left");
  const SavedSetting right = side("window_right");
  if (std::erase_if(saved, [](const auto& s) { return s.param.starts_with("window_"); }) == 0)
    return;
  const SavedSetting& first = left.label.empty() ? right : left;
  saved.push_back({"window", first.label, left.value + "," + right.value, first.depth});
}

}  // namespace

std::optional<SavedSetting> setting_named(const Op* op, const std::string& name, std::string label,
                                          std::string value) {
  std::string path = name;
  for (char& c : path) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  // In a checkpoint, Adam has an eps and the loss has a scale.
  for (const char* owner : {"param_groups", "optim", "scaler"}) {
    if (path.find(owner) != std::string::npos) return std::nullopt;
  }
  const std::string param = param_called(op, path.substr(path.rfind('.') + 1));
  if (param.empty() || value.empty() || value == "None") return std::nullopt;
  // One number may or may not count the query's own key.
  const Parameter* whole = find_parameter(op, param);
  if (whole != nullptr && has_type<Window>(*whole) && value.find(',') == std::string::npos)
    return std::nullopt;
  return SavedSetting{param, std::move(label), std::move(value), std::ranges::count(path, '.')};
}

void read_settings(const Names& typed, std::vector<SavedSetting> saved,
                   const Declaration& declaration, SavedCall& call) {
  Names members;
  std::ranges::stable_sort(saved, {}, &SavedSetting::depth);
  join_window_sides(saved);
  for (const std::string& setting : typed) {
    const size_t equals = setting.find('=');
    if (equals == std::string::npos || equals + 1 == setting.size())
      reject("--set", "\"{}\" is not NAME=VALUE", setting);
    const std::string name = setting.substr(0, equals);
    if (const Parameter* parameter = find_parameter(call.op, name);
        name.starts_with("cu_seqlens") || (parameter != nullptr && is_list(*parameter)))
      reject("--set", "{} cannot be set here; use --cu-seqlens, or a case file", name);
    members.push_back(json_string(name) + ":" +
                      setting_json(call.op, name, setting.substr(equals + 1)));
    std::erase_if(saved, [&](const SavedSetting& other) { return other.param == name; });
  }
  const auto member_of = [&](const SavedSetting& setting) {
    std::string json = setting_json(call.op, setting.param, setting.value);
    // A flag means whichever alignment the kernel has.
    if (setting.value != "top_left" && json == R"("top_left")" &&
        !declaration.can("causal_top_left") && declaration.can("causal_bottom_right"))
      json = R"("bottom_right")";
    return json_string(setting.param) + ":" + json;
  };
  for (const SavedSetting& setting : saved) {
    const SavedSetting& first = *std::ranges::find(saved, setting.param, &SavedSetting::param);
    if (setting.depth > first.depth) continue;
    if (params_of({member_of(setting)}, call.op, setting.label) !=
        params_of({member_of(first)}, call.op, first.label)) {
      reject(setting.label, "it is {}, but {} is {}; choose with --set {}=VALUE", setting.value,
             first.label, first.value, setting.param);
    }
    if (&setting != &first) continue;
    members.push_back(member_of(setting));
    std::string shown = members.back().substr(members.back().find(':') + 1);
    std::erase(shown, '"');
    call.reading.push_back(
        {setting.param, fmt::format("{}, from {} (see --set)", shown, setting.label)});
  }
  call.params = params_of(members, call.op, "--set");
}

}  // namespace kernfuzz
