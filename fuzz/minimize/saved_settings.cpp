#include "fuzz/minimize/saved_settings.hpp"

#include <fmt/ranges.h>

#include "core/base/error.hpp"
#include "core/base/json_reader.hpp"
#include "core/cases/case_file.hpp"
#include "core/cases/schema.hpp"

namespace kernfuzz {
namespace {

/// The value as a case file has it.
std::string setting_json(const std::string& param, std::string value) {
  if (value.starts_with('.')) value.insert(0, "0");
  if (param == "causal" || param == "log") {
    if (value == "True" || value == "1") value = "true";
    if (value == "False" || value == "0") value = "false";
  }
  if (param == "causal" && value == "true") value = "top_left";
  if (param == "causal" && value == "false") value = "none";
  if (param == "window") {
    std::erase_if(value, [](char c) { return contains(std::string_view("[]() "), c); });
    return fmt::format("[{}]", value);
  }
  const bool is_word = std::isalpha(static_cast<unsigned char>(value[0])) != 0 && value != "true" &&
                       value != "false";
  return is_word ? json_string(value) : value;
}

Params params_of(const Names& members, Op op, const std::string& source) {
  try {
    return parse_params(fmt::format("{{{}}}", fmt::join(members, ",")), op);
  } catch (const InputError& error) {
    reject(source, "{}{}", error.what(), source == "--set" ? "" : "; --set overrides it");
  }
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

std::optional<SavedSetting> setting_named(Op op, const std::string& name, std::string label,
                                          std::string value) {
  static const std::map<std::string, Names> others{
      {"scale", {"softmax_scale", "sm_scale", "scaling", "attn_scale"}},
      {"causal", {"is_causal"}},
      {"window", {"window_size"}},
      {"window_left", {"window_size_left"}},
      {"window_right", {"window_size_right"}},
      {"softcap", {"logit_cap", "logits_soft_cap", "attn_logit_softcapping"}},
      {"axis", {"dim"}},
      {"eps",
       {"epsilon", "variance_epsilon", "norm_eps", "rms_norm_eps", "layer_norm_eps",
        "layer_norm_epsilon"}},
      {"groups", {"num_groups"}}};
  std::string path = name;
  for (char& c : path) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  // In a checkpoint, Adam has an eps and the loss has a scale.
  for (const char* owner : {"param_groups", "optim", "scaler"}) {
    if (path.find(owner) != std::string::npos) return std::nullopt;
  }
  std::string param = path.substr(path.rfind('.') + 1);
  for (const auto& [own, names] : others) {
    if (contains(names, param)) param = own;
  }
  const bool is_side = param == "window_left" || param == "window_right";
  const bool is_list = param.starts_with("cu_seq") || param == "seqused_k" || param == "page_table";
  if (is_list || value.empty() || value == "None" ||
      !contains(schema_of(op).params, is_side ? "window" : param))
    return std::nullopt;
  // One number may or may not count the query's own key.
  if (param == "window" && value.find(',') == std::string::npos) return std::nullopt;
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
    if (name.starts_with("cu_seqlens") || name == "seqused_k" || name == "page_table")
      reject("--set", "{} cannot be set here; use --cu-seqlens, or a case file", name);
    members.push_back(json_string(name) + ":" + setting_json(name, setting.substr(equals + 1)));
    std::erase_if(saved, [&](const SavedSetting& other) { return other.param == name; });
  }
  const auto member_of = [&](const SavedSetting& setting) {
    std::string json = setting_json(setting.param, setting.value);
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
