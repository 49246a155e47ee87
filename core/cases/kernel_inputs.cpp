#include "core/cases/kernel_inputs.hpp"

#include <nlohmann/json.hpp>

#include "core/cases/attention_shape.hpp"
#include "core/cases/row_shape.hpp"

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

std::string kernel_params_text(const Case& c) {
  const Params& p = c.params;
  const auto real = [](double value) {
    const std::string text = std::isfinite(value) ? fmt::format("{}", value) : "null";
    return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
  };
  std::string text = "{";
  for (const auto& [option, value] : c.call.options)
    text += fmt::format("{}:{},", json_string(option), json_string(value));
  const auto end = std::back_inserter(text);
  fmt::format_to(end, R"("inference":{},"mask_encoding":"{}",)", c.call.inference,
                 name_of(c.call.mask_encoding.value_or(MaskEncoding::allowed)));
  if (c.op == Op::attention) {
    fmt::format_to(
        end, R"("scale":{},"causal":"{}","window_left":{},"window_right":{},"softcap":{})",
        real(scale_of(c)), name_of(p.causal), p.window.left, p.window.right, real(p.softcap));
  } else if (c.op == Op::softmax) {
    fmt::format_to(end, R"("axis":{},"log":{})", softmax_dim(c), p.log);
  } else {
    fmt::format_to(end, R"("eps":{},"weight_offset":{},"groups":{})", real(p.eps),
                   real(p.weight_offset), p.groups);
  }
  return text + "}";
}

Json kernel_params(const Case& c) { return Json::parse(kernel_params_text(c)); }

}  // namespace kernfuzz
