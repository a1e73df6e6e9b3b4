#include "runtime/ir/steps/attention.hpp"

#include "runtime/core/dtype.hpp"

namespace kiln {

Int Attention::typical_queries() const {
  return query_segments ? ceil_div(most_queries(), std::max<Int>(sequences, 1)) : most_queries();
}

Int Attention::typical_keys() const {
  const Int keys = has_ragged_keys() ? ceil_div(most_keys(), std::max<Int>(sequences, 1)) : most_keys();
  return window ? std::min(keys, *window + typical_queries() - 1) : keys;
}

Roots Attention::roots() const {
  Roots formulas = {scale, score, mask};
  std::erase(formulas, nullptr);
  Roots all = with_tables(formulas);
  all.push_back(load_node(q));
  for (const View& cache : {k, v}) all.push_back(load_node(pages ? looked_up(cache, 0, *pages, {}) : cache));
  if (sinks) all.push_back(load_node(*sinks));
  for (const Segments& checked : segments()) all.push_back(load_node(checked.bounds));
  return all;
}

std::vector<Segments> Attention::segments() const {
  std::vector<Segments> all;
  if (query_segments) all.push_back(*query_segments);
  if (key_segments) all.push_back(*key_segments);
  return all;
}

Effort Attention::effort(const Stores& stores) const {
  // A causal query sees one key more than the one before it, until it fills its window.
  const auto seen_by_first = [&](Int queries) {
    const Int growing = std::clamp<Int>(queries, 0, window.value_or(kMostRows));
    return (elements_in({growing, growing + 1}) / 2) +
           elements_in({std::max<Int>(queries - growing, 0), growing});
  };
  const Int keys = typical_keys();
  const double pairs = is_causal ? seen_by_first(keys) - seen_by_first(keys - typical_queries())
                                 : elements_in({typical_queries(), keys});
  Effort effort = {(2 * pairs * elements_in({sequences, heads(), head_size() + value_size()})) +
                   formula_operations({}, 0, stores)};
  if (window && !pages && !has_ragged_keys() && keys < most_keys()) {
    effort.partly_read = {k, v};
    effort.share_read = elements_in({keys}) / elements_in({most_keys()});
  }
  if (is_half(q.dtype)) {
    effort.tensor_unit = Unit::tensor_half;
    // The tensor cores take weights that are rounded to halves. An output of few keys then errs by a last
    // place of their values, which are far larger than the typical output of many keys.
    effort.tolerance = q.dtype == bf16 ? 0x1p-3 : 0x1p-6;
  }
  return effort;
}

}  // namespace kiln
