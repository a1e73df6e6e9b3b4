// A binary search of a sorted vector, with a thread for each value.
#pragma once

#include "functions/order.cuh"
#include "prelude/epilogue.cuh"

namespace kiln {

template <class Config>
struct Search {
  Space<i64, Config::kRank> space;
  i64 length;
  i64 is_right;  // A value then goes after those that equal it.
  Tensor<typename Config::Element, 1> table;
  typename Config::Source source;
  Epilogue<Config> epilogue;

  KILN_DEVICE void run() const {
    const i64 number = i64(block_index()) * Config::kThreads + thread_index();
    pdl_wait();
    if (number >= space.size()) return;
    const auto at = space.locate(number);
    auto value = source.apply(source.template load<1>(at), 0);
    const auto key = sort_key(value);
    i64 low = 0;
#pragma unroll 1
    for (i64 high = length; low < high;) {
      const i64 middle = (low + high) >> 1;
      const auto other = sort_key(convert<decltype(value)>(table.template load<1>(Coord<i64, 1>{middle})[0]));
      const bool is_beyond = other < key || (is_right != 0 && other == key);
      low = is_beyond ? middle + 1 : low;
      high = is_beyond ? high : middle;
    }
    const i64 results[] = {low};
    epilogue.store(at, results);
  }
};

}  // namespace kiln
