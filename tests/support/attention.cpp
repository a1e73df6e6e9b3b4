#include "tests/support/attention.hpp"

#include <cmath>
#include <numeric>

#include "base/formatted.hpp"
#include "runtime/core/dtype.hpp"

namespace kiln::test {
namespace {

using Keys = AttentionCase::Keys;

constexpr Int kSpareRows = 3;

Int total_of(const Dims& lengths, Int count) {
  return std::accumulate(lengths.begin(), lengths.begin() + count, Int{0});
}

// Where the rows of the sequences lie in q, or in k and v.
class Rows {
 public:
  Rows(const Dims& lengths, Int heads, Keys layout, const AttentionCase& given)
      : lengths_(lengths), heads_(heads), layout_(layout), given_(given) {}

  Dims shape() const {
    if (layout_ == Keys::ragged) return {first_row() + total_of(lengths_, count()) + kSpareRows, heads_};
    if (layout_ == Keys::paged) return {count() * entries(), heads_, given_.page_size};
    return {count(), heads_, std::ranges::max(lengths_) + (layout_ == Keys::dense ? 0 : kSpareRows)};
  }

  Dims shape(Int columns) const {
    Dims whole = shape();
    whole.push_back(columns);
    return whole;
  }

  Int number(Int b, Int head, Int row) const {
    if (layout_ == Keys::ragged) {
      return position_of(shape(), {first_row() + total_of(lengths_, b) + row, head});
    }
    if (layout_ != Keys::paged) return position_of(shape(), {b, head, row});
    return position_of(shape(), {page(b, row / given_.page_size), head, row % given_.page_size});
  }

  Input tensor(const std::string& name, DType dtype, Int columns, const Dims& first_used) const {
    const HostArray values = random(dtype, shape(columns));
    HostArray array = filled(dtype, values.shape, NAN);
    for (Int b = 0; b < count(); ++b) {
      for_each_index({heads_, lengths_[b] - first_used[b]}, [&](const Index& i) {
        const Int start = number(b, i[0], first_used[b] + i[1]) * columns;
        for (Int at = start; at < start + columns; ++at) array.set(at, values.at(at));
      });
    }
    if (!given_.has_heads_last || layout_ == Keys::ragged) return {name, array};
    return {name, array, {{array.shape[2] * heads_ * columns, columns, heads_ * columns, 1}}};
  }

  HostArray bounds() const {
    if (layout_ != Keys::ragged || !given_.has_offsets) return integers_of(i32, lengths_);
    return tabulate(i64, {count() + 1}, [&](const Index& i) {
      return static_cast<double>(first_row() + total_of(lengths_, i[0]));
    });
  }

  HostArray table(const Dims& first_used) const {
    return tabulate(i32, {count(), entries()}, [&](const Index& i) {
      const Int first = i[1] * given_.page_size;
      const bool is_used = first < lengths_[i[0]] && first + given_.page_size > first_used[i[0]];
      return static_cast<double>(is_used ? page(i[0], i[1]) : 1 << 30);
    });
  }

 private:
  Int count() const { return std::ssize(lengths_); }
  Int entries() const { return (std::ranges::max(lengths_) / given_.page_size) + 1; }
  Int first_row() const { return given_.has_offsets ? 2 : 0; }
  Int page(Int b, Int entry) const { return ((entries() - 1 - entry) * count()) + b; }

  Dims lengths_;
  Int heads_;
  Keys layout_;
  const AttentionCase& given_;
};

std::vector<double> reals_of(const HostArray& array) {
  std::vector<double> reals(array.size());
  for (Int i = 0; i < array.size(); ++i) reals[i] = array.at(i).real();
  return reals;
}

void fill_results(AttentionCall& call, const AttentionCase& given, const Rows& queries, const Rows& keys) {
  const std::vector<double> q = reals_of(call.argument("q"));
  const std::vector<double> k = reals_of(call.argument("k"));
  const std::vector<double> v = reals_of(call.argument("v"));
  const auto sink = [&](Int h) { return given.has_sinks ? call.argument("z").at(h).real() : -HUGE_VAL; };
  const Int size = given.head_size;
  call.output = filled(given.dtype, queries.shape(given.value_size), 0);
  call.lse =
      tabulate(compute_dtype(given.dtype), queries.shape(), [&](const Index& i) { return sink(i[1]); });
  for (Int b = 0; b < std::ssize(given.queries); ++b) {
    for_each_index({given.heads, given.queries[b]}, [&](const Index& at) {
      const Int h = at[0];
      const Int i = given.keys[b] - given.queries[b] + at[1];
      const Int row = queries.number(b, h, at[1]);
      const Int end = given.is_causal || given.window > 0 ? i + 1 : given.keys[b];
      std::vector<std::pair<double, Int>> scores;
      double largest = sink(h);
      for (Int j = given.window > 0 ? std::max<Int>(end - given.window, 0) : 0; j < end; ++j) {
        const Int key = keys.number(b, h / (given.heads / given.key_heads), j);
        double s =
            std::inner_product(&q[row * size], &q[row * size] + size, &k[key * size], 0.0) / std::sqrt(size);
        if (given.score) s = given.score(s, b, h, i, j);
        if (s != -HUGE_VAL) scores.emplace_back(s, key);
        largest = std::max(largest, s);
      }
      if (scores.empty()) return;
      double total = std::exp(sink(h) - largest);
      for (auto& [s, key] : scores) total += s = std::exp(s - largest);
      call.lse.set(row, largest + std::log(total));
      for (Int column = 0; column < given.value_size; ++column) {
        double sum = 0;
        for (const auto& [weight, key] : scores) sum += weight * v[(key * given.value_size) + column];
        call.output.set((row * given.value_size) + column, sum / total);
      }
    });
  }
}

}  // namespace

AttentionCall::AttentionCall(const AttentionCase& given) : text("attention(q, k, v"), inputs(given.tables) {
  const Rows queries(given.queries, given.heads, given.has_ragged_queries ? Keys::ragged : Keys::dense,
                     given);
  const Rows keys(given.keys, given.key_heads, given.layout, given);
  Dims first_used(given.keys.size());
  inputs.push_back(queries.tensor("q", given.dtype, given.head_size, first_used));
  for (std::size_t b = 0; b < first_used.size() && given.window > 0; ++b) {
    first_used[b] = std::max<Int>(given.keys[b] - given.queries[b] - given.window + 1, 0);
  }
  inputs.push_back(keys.tensor("k", given.cache_dtype, given.head_size, first_used));
  inputs.push_back(keys.tensor("v", given.cache_dtype, given.value_size, first_used));
  const auto add = [&](std::string_view keyword, const Input& input) {
    text += formatted(", {}={}", keyword, input.name);
    inputs.push_back(input);
  };
  if (given.has_ragged_queries) {
    add(given.has_offsets ? "query_offsets" : "query_lengths", {"m", queries.bounds()});
  }
  if (given.layout != Keys::dense) {
    add(given.has_offsets && given.layout == Keys::ragged ? "offsets" : "lengths", {"n", keys.bounds()});
  }
  if (given.layout == Keys::paged) add("pages", {"t", keys.table(first_used)});
  if (given.window > 0) add("window", {"w", Scalar(given.window)});
  if (given.has_sinks) add("sinks", {"z", random(f32, {given.heads})});
  if (given.is_causal) text += ", causal=True";
  if (!given.keywords.empty()) text += ", " + given.keywords;
  fill_results(*this, given, queries, keys);
}

HostArray& AttentionCall::argument(const std::string& name) {
  return std::get<HostArray>(std::ranges::find(inputs, name, &Input::name)->value);
}

// Weights are rounded to a half, and values reach about 2.
Tolerance tolerance_of_attention(DType dtype) {
  if (dtype == f64) return {4, 1e-13};
  return {1, dtype == f32 ? 1e-5 : dtype == f16 ? 1e-3 : 8e-3};
}

void check_attention(const AttentionCase& given) {
  const AttentionCall call(given);
  INFO("queries " << to_string(given.queries) << ", keys " << to_string(given.keys) << ", window "
                  << given.window);
  check_program("o, l = " + call.text + ", return_lse=True)", call.inputs, [&](const Results& results) {
    check_close(results.at("o"), call.output, tolerance_of_attention(given.dtype));
    check_close(results.at("l"), call.lse, {8, given.dtype == f64 ? 1e-13 : 2e-5});
  });
}

}  // namespace kiln::test
