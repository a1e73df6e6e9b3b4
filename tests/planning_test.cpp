// Random programs at a GPU's sizes. Each gives a plan that can run, or an Error. No kernel is compiled.
#include <numeric>
#include <random>

#include "base/formatted.hpp"
#include "runtime/core/dtype.hpp"
#include "runtime/workload/sweep.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/plan_checks.hpp"

namespace kiln::test {
namespace {

// Writes statements over values of the shape [A, B], which reductions, products and segments keep to.
class RandomProgram {
 public:
  explicit RandomProgram(unsigned seed)
      : random_(seed), dtype_(pick({f32, f32, f16, bf16, bf16, f64, i32, f8e4m3})) {
    do {
      a_ = extent();
      b_ = extent();
    } while (static_cast<double>(a_) * static_cast<double>(b_) > 0x1p36);
    for (int count = pick({1, 2, 2, 3, 4, 6}); count > 0; --count) statement();
    signature_.program += formatted("last = {}", named_.empty() ? value(1) : named_.back());
    signature_.options = {.candidate = pick({0, 0, 0, 0, 1, 5}),
                          .exact_shapes = one_in(20),
                          .fast_math = one_in(10),
                          .portable = one_in(10)};
    signature_.options.batch_invariant = !signature_.options.fast_math && one_in(6);
  }

  const Signature& signature() const { return signature_; }

 private:
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }

  bool one_in(unsigned count) { return random_() % count == 0; }

  // Planners change their minds at powers of two and their halves, and where a row stops fitting on the chip.
  Int extent() {
    const Int power =
        Int{1} << pick({0, 1, 2, 3, 5, 6, 7, 8, 10, 11, 12, 13, 14, 15, 16, 17, 19, 20, 24, 31});
    if (one_in(4)) return power + static_cast<Int>(random_() % power);
    return (power * pick({2, 2, 3}) / 2) + pick({0, 0, 0, 0, -1, 1, 8});
  }

  std::string argument(std::variant<TensorSpec, Scalar> type) {
    signature_.parameters.push_back({formatted("x{}", signature_.parameters.size()), std::move(type)});
    return signature_.parameters.back().name;
  }

  // Perhaps a part of a larger one, in another order, or misaligned.
  std::string tensor(DType dtype, Dims shape) {
    const Int margin = pick({0, 0, 0, 1, 3, 8});
    shape.back() += margin;
    TensorSpec spec = {dtype, shape, {}, one_in(6) ? size_of(dtype) : 16};
    if (one_in(6)) spec.strides = transpose(contiguous_layout({shape.rbegin(), shape.rend()})).strides;
    std::string name = argument(spec);
    if (margin == 0) return name;
    if (!one_in(3)) return formatted("{}[..., {}:]", name, margin);
    return formatted("{0}[..., {1}:{1} + {2}]", name, argument(Scalar(margin)), shape.back() - margin);
  }

  std::string tensor(const Dims& shape) { return tensor(one_in(8) ? pick({f32, f16, i8}) : dtype_, shape); }
  std::string lengths(Int count) { return tensor(pick({i32, i64}), {count}); }
  int axis() { return pick({1, 1, 0}); }

  std::string leaf() {
    if (!named_.empty() && !one_in(3)) return named_[random_() % named_.size()];
    if (one_in(8)) return formatted("{}[{}]", tensor({3, a_, b_}), argument(Scalar(1)));
    return tensor({a_, b_});
  }

  // One draw at a time, since a call's arguments are evaluated in no fixed order.
  std::string value(int depth) {
    if (depth == 0) return leaf();
    std::string x = value(depth - 1);
    const int along = axis();
    const Int other = std::min<Int>(extent(), 1 << 16);
    switch (random_() % 17) {
      case 0: return formatted("({} * {})", x, value(depth - 1));
      case 1: return formatted("({} + {})", x, tensor(along == 1 ? Dims{b_} : Dims{a_, 1}));
      case 2: return formatted("{}({})", pick({"exp", "gelu", "relu", "sin", "rms_norm", "layer_norm"}), x);
      case 3: return formatted("{}({}, {})", pick({"softmax", "log_softmax"}), x, along);
      case 4: return formatted("softmax(where(arange({}) < {}, {}, -inf))", b_, argument(Scalar(9)), x);
      case 5:
        return formatted("({0} - {1}({0}, {2}, keepdims=True))", name(x),
                         pick({"sum", "max", "argmax", "var", "logsumexp"}), along);
      case 6: return formatted("cast({}, {})", x, name_of(pick({f32, f16, bf16, f8e4m3, i64, f64})));
      case 7: return formatted("{}[::{}, ::{}]", x, along == 0 ? -1 : 1, along == 1 ? -1 : 1);
      case 8: return formatted("reshape({}, ({}, {})).T", x, b_, a_);
      case 9: return formatted("{}[{}]", x, lengths(a_));
      case 10: return formatted("({} + {})", x, product(other));
      case 11: return by_segments(x, other);
      case 12: return formatted("dequantize_mx(*quantize_mx(cast({0}, f32), f8e4m3, {1}), {1})", x, along);
      case 13: return formatted("({} * 2 ** (1 - {}))", x, argument(Scalar(3)));
      case 14: return formatted("({} * sum({}))", x, value(depth - 1));
      case 15: return formatted("cumsum({}, {}, {})", x, along, pick({"True", "False"}));
      default: return x;
    }
  }

  std::string product(Int k) {
    const std::string left = tensor({a_, k});
    if (one_in(4)) {
      const Int count = pick({1, 8, 129, 1025});
      const std::string weights = tensor({count, k, b_});
      return formatted("segment_matmul({}, {}, {})", left, weights, lengths(count));
    }
    const std::string right = one_in(2) ? tensor({k, b_}) : tensor({b_, k}) + ".T";
    return formatted("matmul({}, {}, precision='{}')", left, right,
                     pick({"exact", "exact", "tf32", "split"}));
  }

  std::string by_segments(const std::string& x, Int count) {
    const std::string bounds = one_in(2) ? "lengths=" + lengths(count) : "offsets=" + lengths(count + 1);
    if (one_in(2)) return formatted("segment_repeat(segment_sum({0}, {1}), {1}, rows={2})", x, bounds, a_);
    return formatted("unpack_segments(pack_segments({0}, {1}, max_length={3}), {1}, rows={2})", x, bounds, a_,
                     pick({1, 7, 200}));
  }

  std::string name(const std::string& text) {
    named_.push_back(formatted("{}t{}", one_in(4) ? "" : "_", named_.size()));
    signature_.program += formatted("{} = {}\n", named_.back(), text);
    return named_.back();
  }

  void statement() {
    const std::string x = name(value(pick({1, 1, 2, 3})));
    if (one_in(4)) {
      const std::string place = one_in(2) ? argument(Scalar(-1)) : pick({"0", ":, 0", "1:", "::2"});
      signature_.program += formatted("{}[{}] = 0\n", x, place);
    }
    if (one_in(3)) {
      const DType dtype = pick({f32, f32, f16, f64});
      const std::string target = tensor(dtype, {a_, b_});
      signature_.program += formatted("{} = {}\n", target, x);
    }
    if (one_in(6)) signature_.program += formatted("r{} = {}({}, 1)\n", x, pick({"sum", "argmin", "std"}), x);
  }

  std::mt19937_64 random_;
  DType dtype_;
  Int a_ = 1;
  Int b_ = 1;
  Signature signature_;
  std::vector<std::string> named_;
};

TEST_CASE("random programs at a GPU's sizes give a plan or an error") {
  const unsigned count = is_full() ? 100000 : is_sanitized() ? 300 : 2000;
  unsigned planned = 0;
  for (unsigned seed = 0; seed < count; ++seed) {
    const Signature signature = RandomProgram(seed).signature();
    const Target target = target_for(std::array{75, 80, 90, 120}.at(seed % 4));
    INFO("seed " << seed << " on " << target.name() << ": " << op_of(signature));
    try {
      check_planning(signature, target);
      ++planned;
    } catch (const Error& error) {
      INFO(error.what());
      CHECK((error.code() == ErrorCode::limit || error.code() == ErrorCode::shape));
    } catch (const std::logic_error& error) {
      FAIL_CHECK(error.what());
    }
  }
  CHECK(planned > count * 3 / 4);
}

TEST_CASE("a row program keeps its temporary where the target's alignment would leave it no room") {
  const std::string program = "_t = softmax(where(arange(x.shape[0]) < n, x, -inf)); _t[0] = 0; y[1:] = _t";
  for (const int arch : {75, 80, 90, 120}) {
    for (const Int size : {4000, 12000, 30000, 100000, 200000}) {
      const auto arguments = {formatted("x=f32[{}]", size), formatted("y=f32[{}]", size + 1),
                              std::string("n=9000")};
      CHECK_NOTHROW(check_planning(signature_from(program, arguments), target_for(arch)));
    }
  }
  const Results results =
      run(program, {{"x", filled(f32, {12000}, 3)}, {"n", 9000}, {"y", filled(f32, {12001}, 7)}});
  const auto expected = [](const Index& i) {
    return i[0] == 0 ? 7 : i[0] > 1 && i[0] <= 9000 ? 1.0 / 9000 : 0;
  };
  check_close(results.at("y"), tabulate(f32, {12001}, expected), {2});
}

}  // namespace
}  // namespace kiln::test
