// The causes of a failure that lie in how a kernel reads pages, codes and scales.
#include <fmt/format.h>
#include "ops/attention/cache.hpp"
#include "oracles/attention/scales.hpp"

namespace kernfuzz {
namespace {

struct Paging {
  bool ascending = false;
  bool padded = true;
};

/// The same keys, with each sequence in pages of its own that follow one another.
Change repaged(Paging paging) {
  return [paging](Case& c) {
    const Case before = c;
    const AttentionMask old_places(before);
    Params& p = c.params;
    const int64_t width = std::ssize(p.page_table[0]);
    const int64_t pages = width * std::ssize(p.page_table);
    Indices sources(pages);
    for (int64_t i = 0; i < pages; ++i) {
      int64_t& page = p.page_table[i / width][i % width];
      const int64_t place = paging.ascending ? i : pages - 1 - i;
      sources[place] = std::exchange(page, place);
    }
    store_broadcast_tensors(c);
    for (const char* name : {"k", "v"}) c.at(name) = take(c.at(name), 0, sources);
    if (paging.padded) return;
    for (size_t i = 0; i < p.leftpad_k.size(); ++i)
      p.seqused_k[i] -= std::exchange(p.leftpad_k[i], 0);
    const AttentionMask places(c);
    for (const Sequence& s : places.sequences()) {
      for (int64_t i = 0; i < s.keys * places.shape().kv_heads; ++i) {
        const int64_t from =
            old_places.key_row(old_places.sequences()[s.index], i / s.keys, i % s.keys);
        const int64_t to = places.key_row(s, i / s.keys, i % s.keys);
        for (const char* name : {"k", "v"}) {
          const int64_t n = c.at(name).shape.back();
          std::copy_n(&before.at(name).values[from * n], n, &c.at(name).values[to * n]);
        }
      }
    }
  };
}

/// Whether a page is listed by two sequences, or else twice by one.
bool repeats_a_page(const Case& c, bool across_sequences) {
  std::map<int64_t, const Indices*> owners;
  for (const Indices& row : c.params.page_table) {
    for (const int64_t page : row) {
      const auto [owner, is_new] = owners.try_emplace(page, &row);
      if (!is_new && (owner->second != &row) == across_sequences) return true;
    }
  }
  return false;
}

Change scale_taken_from(const char* to, const char* from) {
  return [to, from](Case& c) {
    if (c.has(from)) {
      c.tensors[to] = c.at(from);
    } else {
      c.tensors.erase(to);
    }
  };
}

void use_first_scales(Case& c) {
  for (const char* name : {"q_scale", "k_scale", "v_scale"}) {
    if (c.has(name)) c.at(name) = filled(DType::fp32, {1}, c.at(name).values[0]);
  }
}

/// The "fnuz" formats of AMD's GPUs have an exponent bias that is greater by 1.
void halve_fp8_values(Case& c) {
  for (const std::string operand : {"q", "k", "v"}) {
    if (!is_fp8(c.at(operand).dtype) || (operand == "v" && c.params.shared_kv)) continue;
    const auto scales =
        c.tensors.try_emplace(operand + "_scale", filled(DType::fp32, {1}, 1)).first;
    scale_by_power_of_two(scales->second, -1);
  }
}

void add_scale_readings(Readings& readings) {
  readings.push_back(as_other_case("wrong_scale", "it multiplies V by the scale of K", "",
                                   scale_taken_from("v_scale", "k_scale")));
  readings.push_back(as_other_case("wrong_scale", "it multiplies K by the scale of V", "",
                                   scale_taken_from("k_scale", "v_scale")));
  readings.push_back(as_other_case("first_head_scale", "it gives every head the first one's scale",
                                   R"(If it takes only one, drop "head_scales" from "takes".)",
                                   use_first_scales));
  readings.push_back(as_other_case("inverse_scale", "it divides the codes by their scales",
                                   "A case's value is code x scale, so pass 1 / scale.",
                                   [](Case& c) {
                                     for (const char* name : {"q_scale", "k_scale", "v_scale"}) {
                                       if (!c.has(name)) continue;
                                       for (float& scale : c.at(name).values) scale = 1 / scale;
                                     }
                                   }));
  readings.push_back(as_other_case("fp8_bias", "it reads FP8 with the exponent bias of fnuz",
                                   "Double the scales in the adapter.", halve_fp8_values));
}

void add_latent_readings(Readings& readings) {
  readings.push_back(
      as_other_case("value_columns", "it takes V from the last columns of K, not the first",
                    "In a case, the rotary columns come last.", [](Case& c) {
                      const Tensor& k = c.at("k");
                      const int64_t first = k.shape.back() - c.at("v").shape.back();
                      if (c.params.shared_kv)
                        c.at("v") = take(k, k.shape.size() - 1, index_range(first, k.shape.back()));
                    }));
  readings.push_back(as_other_case("rotary_columns_dropped",
                                   "its scores leave out the columns of K that are not in V", "",
                                   [](Case& c) {
                                     c.params.scale = scale_of(c);
                                     if (c.params.shared_kv)
                                       c = resized(c, "head_dim", c.at("v").shape.back());
                                   }));
}

}  // namespace

void add_cache_readings(const Case& c, Readings& readings) {
  if (has_codes(c)) add_scale_readings(readings);
  if (c.params.shared_kv) add_latent_readings(readings);
}

MaybeCause narrow_page_offset(const Lab& lab) {
  if (!lab.cured_without("huge_pool")) return std::nullopt;
  return Cause{"index_width",
               "the offset of a page is computed in too few bits: the same pages are right in a "
               "small pool. Widen the page number to 64 bits before multiplying it by the stride."};
}

MaybeCause misplaced_keys(const Lab& lab) {
  const Case& c = lab.smallest();
  if (!is_paged(c)) return std::nullopt;
  if (repeats_a_page(c, true) && lab.cured_by(repaged({})) &&
      lab.cured_by(repaged({.ascending = true}))) {
    return Cause{"shared_pages",
                 "it goes wrong where sequences share a page: the same keys are right when each "
                 "sequence has copies of its own."};
  }
  if (!repeats_a_page(c, false) && !lab.fails(changed(c, repaged({})))) return std::nullopt;
  if (lab.cured_by(repaged({.ascending = true}))) {
    return Cause{"page_order",
                 "it takes a sequence's pages to follow one another in the pool: the same keys are "
                 "right when they do. Look up each key's page in the table."};
  }
  if (!lab.holds("leftpad_k") || !lab.cured_by(repaged({.padded = false}))) return std::nullopt;
  return Cause{"left_padding",
               "it misplaces keys after left padding: the same keys are right from the start of "
               "their pages. A sequence's keys are its slots from leftpad_k up to seqused_k, and "
               "positions count from the first of those."};
}

MaybeCause other_sequence(const Lab& lab) {
  constexpr int64_t kMostSequences = 8;
  const Case& c = lab.smallest();
  const int64_t sequences = attention_shape(c).sequences;
  if (!is_paged_prefill(c) || sequences < 2 || sequences > kMostSequences) return std::nullopt;
  for (int64_t i = 0; i < sequences; ++i) {
    const Case alone = keep(c, "segments", {i});
    if (alone.params.cu_seqlens_q.back() > 0 && !lab.passes(alone)) return std::nullopt;
  }
  return Cause{"other_sequence",
               "each sequence is right in a call of its own, so one is given a length or an offset "
               "of another, such as the most queries in the batch."};
}

}  // namespace kernfuzz
