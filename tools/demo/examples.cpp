#include "tools/demo/examples.hpp"

#include <cmath>

namespace kiln::demo {
namespace {

Example reduction(Int batch) {
  constexpr Int kRows = 8;
  constexpr Int kColumns = 2048;
  const auto expected = [](const Inputs& in, Int i) {
    double total = 0;
    for (Int row = 0; row < kRows; ++row) {
      total += in[0].real((((i / kColumns * kRows) + row) * kColumns) + (i % kColumns));
    }
    return total;
  };
  return {"reduction", "y = sum(x, 1)", {"x"}, {random_array(f16, {batch, kRows, kColumns}, 1)},
          "y",         expected,        1e-3};
}

Example elementwise(Int size) {
  const auto expected = [size](const Inputs& in, Int i) {
    return i + 1 < size ? in[1].at(i) * in[2].at(i + 1) : in[0].at(i);
  };
  return {"elementwise",
          "w[:-1] = c * v[1:]",
          {"w", "c", "v"},
          {random_array(c64, {size}, 2), random_array(f32, {size - 1}, 3), random_array(c64, {size}, 4)},
          "w",
          expected,
          1e-7};
}

Example product(Int size) {
  const auto expected = [size](const Inputs& in, Int i) {
    double total = 0;
    for (Int k = 0; k < size; ++k) {
      total += in[0].real((i / size * size) + k) * in[1].real((i % size * size) + k);
    }
    return total;
  };
  return {"product",  "c = a @ b.T",
          {"a", "b"}, {random_array(bf16, {size, size}, 5), random_array(bf16, {size, size}, 6)},
          "c",        expected,
          5e-3,       size > 1024 ? 4099 : 1};
}

Example pack(Int segments) {
  constexpr Int kMaxLength = 200;
  constexpr Int kColumns = 128;
  const Int rows = segments * kMaxLength / 2;
  const HostArray lengths = random_lengths(i64, {segments}, rows, 7);
  Dims starts = {0};
  for (Int i = 0; i < segments; ++i) starts.push_back(starts.back() + lengths.integer(i));
  const auto expected = [starts](const Inputs& in, Int i) {
    const Int segment = i / kColumns / kMaxLength;
    const Int row = starts[segment] + (i / kColumns % kMaxLength);
    return row < starts[segment + 1] ? in[0].real((row * kColumns) + (i % kColumns)) : 0.0;
  };
  return {"pack",
          "p = pack_segments(x, lengths, 200)",
          {"x", "lengths"},
          {random_array(f16, {rows, kColumns}, 8), lengths},
          "p",
          expected,
          0};
}

}  // namespace

double Example::largest_error(const HostArray& actual) const {
  double worst = 0;
  for (Int i = 0; i < actual.size(); i += check_step) {
    const Number wanted = expected(inputs, i);
    const double error = std::abs(actual.at(i) - wanted) / std::max(std::abs(wanted), 1.0);
    if (error > worst || std::isnan(error)) worst = error;
  }
  return worst;
}

Signature Example::signature() const {
  Signature signature = {program};
  for (std::size_t i = 0; i < names.size(); ++i) {
    signature.parameters.push_back({names[i], TensorSpec{inputs[i].dtype, inputs[i].shape}});
  }
  return signature;
}

std::vector<Example> examples(bool is_small) {
  if (is_small) return {reduction(48), elementwise(100'000), product(192), pack(16)};
  return {reduction(1000), elementwise(1'000'000), product(4096), pack(128)};
}

}  // namespace kiln::demo
