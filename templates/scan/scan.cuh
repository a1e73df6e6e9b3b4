// Inclusive prefix sums along the last axis. A block walks along a row in rounds of one element a thread, and
// carries the total from round to round.
#pragma once

#include "prelude/block_scan.cuh"
#include "prelude/epilogue.cuh"
#include "prelude/reducers.cuh"

namespace kiln {

template <class Config>
struct Scan {
  using Term = typename Config::Term;
  enum : int { kThreads = Config::kThreads };

  Space<i64, Config::kRowRank> rows;
  i64 length;
  i64 blocks;
  typename Config::Source source;
  Epilogue<Config> epilogue;

  KILN_DEVICE void run() const {
    pdl_wait();
    for (i64 row = block_index(); row < rows.size(); row += blocks) scan_row(rows.locate(row));
  }

  KILN_DEVICE void scan_row(Coord<i64, Config::kRowRank> row) const {
    const Sum<Term> sum;
    Term carry = sum.identity();
    for (i64 first = 0; first < length; first += kThreads) {
      const Coord<i64, 1> column = {first + thread_index()};
      const auto at = join(row, column);
      const bool exists = column.axis[0] < length;
      const Term term = exists ? source.apply(source.template load<1>(at), 0) : sum.identity();
      const Prefix<Term> prefix = prefix_in_block<kThreads>(sum, term);
      const Term results[] = {sum(carry, sum(prefix.before, term))};
      if (exists) epilogue.store(at, results);
      carry = sum(carry, prefix.total);
      sync_block();
    }
  }
};

}  // namespace kiln
