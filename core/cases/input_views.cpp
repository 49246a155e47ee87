#include "core/cases/input_views.hpp"

#include <nlohmann/json.hpp>

#include "core/cases/binding.hpp"

namespace kernfuzz {

void settle(Case& c) {
  if (const auto own = hooks_or_none(c.op->binding).settle) own(c);
}

void make_room_for_views(Case& c) {
  if (const auto own = hooks_or_none(c.op->binding).make_room) own(c);
}

std::vector<InputView> input_views(const Case& c) {
  const auto own = hooks_or_none(c.op->binding).views;
  return own != nullptr ? own(c) : std::vector<InputView>{};
}

Json views_json(const std::vector<InputView>& views) {
  Json all = Json::object();
  for (const InputView& view : views)
    all[view.name] = {{"of", view.of}, {"shape", view.shape}, {"first_stride", view.first_stride}};
  return all;
}

}  // namespace kernfuzz
