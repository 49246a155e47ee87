#include "cases/kernel_inputs.hpp"

#include <nlohmann/json.hpp>

#include "cases/attention_shape.hpp"
#include "cases/row_shape.hpp"

namespace kernfuzz {

Tensor encoded_mask(Tensor mask, MaskEncoding encoding, DType dtype) {
  if (encoding == MaskEncoding::allowed) return mask;
  const bool additive = encoding == MaskEncoding::additive;
  if (additive) mask.dtype = dtype;
  for (float& value : mask.values) value = value != 0 ? 0 : (additive ? -INFINITY : 1);
  return mask;
}

std::vector<IntegerInput> integer_inputs(const Case& c) {
  const Params& p = c.params;
  std::vector<IntegerInput> inputs;
  const auto add = [&](const char* name, Shape shape, const std::vector<int64_t>& values) {
    if (!values.empty()) inputs.push_back({name, std::move(shape), {values.begin(), values.end()}});
  };
  add("cu_seqlens_q", {std::ssize(p.cu_seqlens_q)}, p.cu_seqlens_q);
  add("cu_seqlens_k", {std::ssize(p.cu_seqlens_k)}, p.cu_seqlens_k);
  add("seqused_k", {std::ssize(p.seqused_k)}, p.seqused_k);
  std::vector<int64_t> pages;
  for (const auto& row : p.page_table) pages.insert(pages.end(), row.begin(), row.end());
  if (c.paged()) add("page_table", {std::ssize(p.page_table), std::ssize(p.page_table[0])}, pages);
  return inputs;
}

Json kernel_params(const Case& c) {
  const Params& p = c.params;
  Json params = Json::object();
  for (const auto& [option, value] : c.call.options) params[option] = value;
  params["inference"] = c.call.inference;
  params["mask_encoding"] = name_of(c.call.mask_encoding.value_or(MaskEncoding::allowed));
  if (c.op == Op::attention) {
    params.update({{"scale", scale_of(c)},
                   {"causal", name_of(p.causal)},
                   {"window_left", p.window.left},
                   {"window_right", p.window.right},
                   {"softcap", p.softcap}});
  } else if (c.op == Op::softmax) {
    params.update({{"axis", softmax_dim(c)}, {"log", p.log}});
  } else {
    params.update({{"eps", p.eps}, {"weight_offset", p.weight_offset}, {"groups", p.groups}});
  }
  return params;
}

}  // namespace kernfuzz
