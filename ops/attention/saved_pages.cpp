// A saved call over pages. Its pool may be gigabytes, so a case loads only the pages that it lists.
#include <fmt/ranges.h>
#include "core/base/error.hpp"
#include "core/base/words.hpp"
#include "core/cases/saved_layout.hpp"
#include "ops/attention/cache.hpp"
#include "ops/attention/saved.hpp"

namespace kernfuzz {
namespace {

/// One with a negative entry, as engines pad their tables, is checked where that entry is used.
Indices saved_integers(const NamedArray& saved, size_t rank) {
  const Shape& shape = saved.array.shape;
  if (shape.size() != rank || element_count(shape) == 0 || element_count(shape) > kMaxElements) {
    reject(saved.label, "its shape is {}, but must be {}", shape,
           rank == 1 ? "[sequences]" : "[sequences, pages of each]");
  }
  Indices numbers;
  for_each_block(saved.array, {0, element_count(shape)}, [&](int64_t, std::span<double> values) {
    for (const double value : values) {
      if (!(std::abs(value) <= INT32_MAX) || value != std::floor(value))
        reject(saved.label, "entry {} is {}, which is not a 32-bit integer", numbers.size(), value);
      numbers.push_back(static_cast<int64_t>(value));
    }
  });
  return numbers;
}

Indices saved_lengths(const NamedArray& saved, int64_t sequences) {
  const Indices lengths = saved_integers(saved, 1);
  if (std::ssize(lengths) != sequences)
    reject(saved.label, "it has {} entries, and the page table {} rows", lengths.size(), sequences);
  return lengths;
}

/// Each row is cut down to the pages that are in use.
void read_page_lists(const SavedArrays& arrays, SavedCall& call) {
  const NamedArray& table = arrays.lists.at("page_table");
  if (!arrays.lists.contains("seqused_k"))
    reject(table.label, "a page table needs seqused_k; name it, as in --tensors seqused_k=FILE");
  const Indices entries = saved_integers(table, 2);
  const int64_t width = table.array.shape[1];
  const Shape& pool = call.tensors.at("k").shape;
  Params& p = call.params;
  p.seqused_k = saved_lengths(arrays.lists.at("seqused_k"), table.array.shape[0]);
  if (arrays.lists.contains("leftpad_k"))
    p.leftpad_k = saved_lengths(arrays.lists.at("leftpad_k"), table.array.shape[0]);
  for (int64_t i = 0; i < table.array.shape[0]; ++i) {
    const int64_t used = p.seqused_k[i];
    if (used < 0 || used > width * pool[2]) {
      reject(arrays.lists.at("seqused_k").label,
             "entry {} is {}, and {} of {} hold {} keys; see --layout", i, used,
             counted(width, "page"), pool[2], width * pool[2]);
    }
    const auto row = entries.begin() + i * width;
    for (const int64_t page :
         p.page_table.emplace_back(row, row + (used + pool[2] - 1) / pool[2])) {
      if (page < 0 || page >= pool[0])
        reject(table.label, "row {} lists page {}, and the pool has {}", i, page, pool[0]);
    }
  }
  call.reading.push_back({"pages", fmt::format("{}: {}, in a pool of {} of {}", table.text(),
                                               counted(table.array.shape[0], "sequence"),
                                               counted(pool[0], "page"), counted(pool[2], "key"))});
}

/// Whether the pool is [pages, page size, heads, D].
bool has_slots_first(const Import& import, const Shape& pool, int64_t heads, SavedCall& call) {
  if (!import.layout.empty()) return import.layout == "blhd";
  const bool heads_first = heads % pool[1] == 0;
  if (heads_first != (heads % pool[2] == 0)) return !heads_first;
  const bool slots_first = pool[1] > pool[2];
  call.reading.push_back(
      {"ambiguous",
       fmt::format("the pool {} was read with pages of {}; --layout {} reads it the other way",
                   shape_text(pool), counted(pool[slots_first ? 1 : 2], "key"),
                   slots_first ? "bhld" : "blhd")});
  return slots_first;
}

Tensor load_pages(const Array& pool, DType dtype, const Indices& pages) {
  Tensor tensor{dtype, pool.shape};
  tensor.shape[0] = std::ssize(pages);
  const int64_t size = element_count(std::span(pool.shape).subspan(1));
  for (const int64_t page : pages) {
    const Tensor one = load_tensor(pool, dtype, {size}, page * size);
    tensor.values.insert(tensor.values.end(), one.values.begin(), one.values.end());
  }
  lay_out_like(pool, tensor);
  return tensor;
}

/// Gives the case the lists of some sequences, and returns their pages, in the pool's order.
Indices renumber_pages(const Params& saved, Stretch sequences, Params& p) {
  const auto part_of = [&](const auto& list) {
    const auto first = list.begin() + (list.empty() ? 0 : sequences.first);
    return std::decay_t<decltype(list)>(first, first + (list.empty() ? 0 : sequences.count));
  };
  p.seqused_k = part_of(saved.seqused_k);
  p.leftpad_k = part_of(saved.leftpad_k);
  p.page_table = part_of(saved.page_table);
  Indices pages;
  size_t width = 1;
  for (const Indices& row : p.page_table) {
    pages.insert(pages.end(), row.begin(), row.end());
    width = std::max(width, row.size());
  }
  std::ranges::sort(pages);
  pages.erase(std::unique(pages.begin(), pages.end()), pages.end());
  for (Indices& row : p.page_table) {
    for (int64_t& page : row) page = std::ranges::lower_bound(pages, page) - pages.begin();
    row.resize(width);
  }
  return pages.empty() ? Indices{0} : pages;
}

}  // namespace

void read_paged_tensors(const SavedArrays& arrays, const Import& import, SavedCall& call) {
  const bool packed = !arrays.cu_seqlens.empty() || !arrays.lengths.empty();
  const std::string& table = arrays.lists.at("page_table").label;
  if (!call.has_own_data()) reject(table, "a page table needs q, k and v");
  if (!arrays.masks.empty())
    reject(table,
           "a saved mask or bias cannot be read with a page table; write the call as a case file");
  if (arrays.cu_seqlens.size() + arrays.lengths.size() > 1)
    reject(table, "with a page table, only the queries have boundaries");
  const Shape pool = call.tensors.at("k").shape;
  for (const char* name : {"k", "v"}) {
    const Shape& own = call.tensors.at(name).shape;
    if (own.size() != 4 || !std::equal(own.begin(), own.end() - 1, pool.begin()))
      reject(
          arrays.tensors.at(name).label,
          "its shape is {}, but k and v must be the same pages, as [pages,H,L,D] or [pages,L,H,D]",
          own);
  }
  const Shape q = call.tensors.at("q").shape;
  if (q.size() != 3 && (packed || q.size() != 4)) {
    reject(arrays.tensors.at("q").label, "its shape is {}, but must be {}", q,
           packed ? "[T,H,D], with cu_seqlens" : "[B,H,D], [B,H,L,D] or [B,L,H,D]");
  }
  const bool slots_first =
      has_slots_first(import, pool, q.size() == 3 ? q[1] : std::max(q[1], q[2]), call);
  call.tensors.erase("grad_out");
  for (auto& [name, array] : call.tensors) {
    if (array.shape.size() == 4 && slots_first) array = transposed(array, 1, 2);
  }
  Array& queries = call.tensors.at("q");
  if (q.size() == 3)
    queries = packed ? transposed(unsqueezed(queries, 0, 4), 1, 2) : unsqueezed(queries, 2, 4);
  call.scores = {queries.shape[0], queries.shape[1], queries.shape[2], 0};
  read_page_lists(arrays, call);
}

void settle_pages(SavedCall& call) {
  Params& p = call.params;
  p.cu_seqlens_k.clear();
  const int64_t sequences = call.packed() ? std::ssize(p.cu_seqlens_q) - 1 : call.scores[0];
  if (sequences != std::ssize(p.page_table)) {
    reject("--tensors", "the page table has {} rows, and q has {}", p.page_table.size(),
           counted(sequences, "sequence"));
  }
}

CallParts paged_parts(const SavedCall& call) {
  const Params& p = call.params;
  const int64_t heads = call.scores[1];
  const int64_t key_elements = call.tensors.at("k").shape[1] * call.tensors.at("k").shape[3];
  CallParts parts;
  double total = 0;
  Indices too_long;
  for (int64_t s = 0; s < std::ssize(p.seqused_k); ++s) {
    const int64_t queries =
        call.packed() ? p.cu_seqlens_q[s + 1] - p.cu_seqlens_q[s] : call.scores[2];
    const double size = static_cast<double>(p.seqused_k[s]) *
                        static_cast<double>(std::max(queries * heads, key_elements));
    total += size;
    if (queries == 0) continue;
    if (size > kLargestPart) {
      too_long.push_back(s);
      continue;
    }
    parts.faithful.push_back({{s, 1}, {0, heads}, {}, fmt::format("sequence {}", s)});
    if (size <= kQuickSize) parts.quick.push_back(parts.faithful.back());
  }
  if (!too_long.empty()) {
    parts.all_run = false;
    parts.left_out.push_back(numbered_text("sequence", too_long) + " did not run, being too long");
  }
  add_whole(parts, {.batch = {0, std::ssize(p.seqused_k)}, .heads = {0, heads}, .spare = true},
            total);
  return parts;
}

Case paged_case(const Declaration& d, const SavedCall& call, const CallPart& part, DType dtype) {
  Case c{call.op, dtype, call.params};
  const Indices pages = renumber_pages(call.params, part.batch, c.params);
  for (const auto& [name, array] : call.tensors) {
    const DType own = dtype_for(d, c, name, array);
    if (name == "k" || name == "v") {
      c.tensors[name] = load_pages(array, own, pages);
    } else if (name != "q") {
      c.tensors[name] = load_tensor(array, own, array.shape);
    } else if (call.packed()) {
      const auto first = call.params.cu_seqlens_q.begin() + part.batch.first;
      c.params.cu_seqlens_q.assign(first, first + part.batch.count + 1);
      for (int64_t& end : c.params.cu_seqlens_q) end -= *first;
      const Shape shape{part.spare ? array.shape[2] : c.params.cu_seqlens_q.back(), array.shape[1],
                        array.shape[3]};
      const Array tokens = transposed(array, 1, 2);
      c.tensors[name] = load_tensor(tokens, own, shape, *first * shape[1] * shape[2]);
      lay_out_like(without_first_dim(tokens), c.at(name));
    } else {
      const Array entries = sliced(array, 0, part.batch);
      lay_out_like(array, c.tensors[name] = load_tensor(entries, own, entries.shape));
    }
  }
  // Pages that lay 2 GiB or more into the pool stay far from its start.
  const Array& pool = call.tensors.at("k");
  const bool far = pages.back() * pool.strides[0] * bytes_of(pool.element) > INT32_MAX;
  c.params.huge_pool = c.params.huge_pool || (far && d.can("huge_pool"));
  if (c.params.huge_pool && pages.size() == 1) {
    c = keep(c, "pages", {0, 0});
    for (Indices& row : c.params.page_table) std::ranges::fill(row, 1);
  }
  drop_backward(c);
  return c;
}

}  // namespace kernfuzz
