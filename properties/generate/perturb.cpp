#include "properties/generate/perturb.hpp"

#include "core/cases/fill.hpp"
#include "core/cases/schema.hpp"

namespace kernfuzz {

Case rerounded(Case c, Draw& draw) {
  const double jitter = draw.chance(0.3) ? 1 : 0;
  for (auto& [name, tensor] : c.tensors) {
    if (tensor.dtype == DType::boolean) continue;
    const double factor = 1 + draw.fraction() / 4;
    const uint64_t seed = draw.bits();
    for (size_t i = 0; i < tensor.values.size(); ++i) {
      float& value = tensor.values[i];
      if (!std::isfinite(value) || value == 0) continue;
      const double steps = jitter * bell(split_mix(seed, i));
      value = saturate(tensor.dtype, value * factor + steps * ulp(tensor.dtype, value));
    }
  }
  if (!is_valid(c)) store_broadcast_tensors(c);
  return c;
}

Case shuffled(Case c, Draw& draw) {
  for (Axis axis : axes_of(c)) {
    Indices order = index_range(0, axis.size);
    draw.shuffle(order);
    axis.adjust = nullptr;  // boundaries and page tables stay as they are
    c = keep(c, axis, order);
  }
  return c;
}

}  // namespace kernfuzz
