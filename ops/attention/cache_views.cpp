// How a kernel is handed a huge pool, and a V that is part of K.
//
// A case stores only the pages that it has values for. In a huge pool, its page i is page
// i x `pool_step` of a contiguous tensor, and the pages between are memory that nothing touches.
#include "ops/attention/cache.hpp"
#include "oracles/attention/scales.hpp"

namespace kernfuzz {
namespace {

int64_t page_elements(const Tensor& pool) {
  return element_count(std::span(pool.shape).subspan(1));
}

/// Whether V fits in K. It may not in a call that is malformed on purpose.
bool v_lies_in_k(const Case& c) {
  const Tensor& k = c.at("k");
  const Tensor& v = c.at("v");
  return c.params.shared_kv && v.dtype == k.dtype && v.shape.back() <= k.shape.back() &&
         std::equal(k.shape.begin(), k.shape.end() - 1, v.shape.begin(), v.shape.end() - 1);
}

/// The last page of K starts 2^32 elements in, or as far as page numbers and addresses have room.
int64_t pool_step(const Case& c) {
  if (!c.params.huge_pool) return 1;
  const Tensor& k = c.at("k");
  const int64_t gaps = k.shape[0] - 1;
  if (gaps < 1 || page_elements(k) == 0 || c.at("v").shape[0] != k.shape[0]) return 1;
  const int64_t widest = std::max(page_elements(k), page_elements(c.at("v")));
  const int64_t wanted = ((int64_t{1} << 32) - 1) / (gaps * page_elements(k)) + 1;
  const int64_t most_pages = std::min(int64_t{1} << 30, (int64_t{1} << 33) / widest);
  return std::max<int64_t>(std::min(wanted, most_pages / gaps), 1);
}

}  // namespace

void settle_cache(Case& c) {
  if (c.params.huge_pool) {
    for (const char* name : {"k", "v"}) c.at(name).strides.clear();
  }
  if (!v_lies_in_k(c)) return;
  const Tensor& k = c.at("k");
  Tensor& v = c.at("v");
  v = take(k, k.shape.size() - 1, index_range(0, v.shape.back()));
  v.strides.clear();
  v.offset = 0;
}

void spread_pages(Case& c) {
  const int64_t step = pool_step(c);
  if (step == 1) return;
  for (const char* name : {"k", "v"}) {
    if (name == std::string_view("v") && v_lies_in_k(c)) continue;
    Tensor& pool = c.at(name);
    pool.strides = contiguous_strides(pool.shape);
    pool.strides[0] *= step;
  }
}

std::vector<InputView> cache_views(const Case& c) {
  const int64_t step = pool_step(c);
  const auto view_of = [&](const char* name, const char* of) {
    Shape shape = c.at(name).shape;
    if (step == 1) return InputView{name, of, shape, strides_of(c.at(of))[0]};
    shape[0] = (shape[0] - 1) * step + 1;
    return InputView{name, of, shape, page_elements(c.at(of))};
  };
  std::vector<InputView> views;
  if (step > 1) views.push_back(view_of("k", "k"));
  if (step > 1 || v_lies_in_k(c)) views.push_back(view_of("v", v_lies_in_k(c) ? "k" : "v"));
  return views;
}

int64_t page_number_step(const Case& c, std::string_view list) {
  return list == "page_table" ? pool_step(c) : 1;
}

}  // namespace kernfuzz
