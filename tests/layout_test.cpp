#include <numeric>
#include <random>
#include <set>

#include "tests/support/harness.hpp"

namespace kiln::test {
namespace {

Dims element_offsets(const Layout& layout) {
  Dims offsets;
  for_each_index(layout.shape, [&](const Index& i) {
    offsets.push_back(std::inner_product(i.begin(), i.end(), layout.strides.begin(), layout.offset));
  });
  return offsets;
}

TEST_CASE("slices follow Python") {
  const Layout five = contiguous_layout({5});
  constexpr Int kHuge = std::numeric_limits<Int>::max();
  CHECK(element_offsets(slice(five, 0, 1, -1, 1)) == Dims{1, 2, 3});
  CHECK(element_offsets(slice(five, 0, {}, {}, -2)) == Dims{4, 2, 0});
  CHECK(element_offsets(slice(five, 0, -100, 100, 3)) == Dims{0, 3});
  CHECK(element_offsets(slice(five, 0, 100, -100, -1)) == Dims{4, 3, 2, 1, 0});
  CHECK(element_offsets(slice(five, 0, 3, 1, 1)).empty());
  CHECK(element_offsets(slice(five, 0, 2, kHuge, kHuge)) == Dims{2});
  CHECK(element_offsets(slice(five, 0, {}, -kHuge - 1, -kHuge - 1)) == Dims{4});
  CHECK(element_offsets(slice(contiguous_layout({0}), 0, {}, {}, -1)).empty());
}

TEST_CASE("a reshaped view names the same elements in the same order") {
  const std::vector<Dims> shapes = {{24},      {2, 12},   {4, 6},     {6, 4},
                                    {2, 3, 4}, {4, 3, 2}, {1, 24, 1}, {3, 2, 2, 2}};
  int views = 0;
  for (const Dims& from : shapes) {
    const Layout plain = contiguous_layout(from);
    Dims padded = from;
    padded.back() += 2;
    for (const Layout& layout : {plain, transpose(plain), slice(plain, 0, {}, {}, -1),
                                 slice(contiguous_layout(padded), -1, 1, -1, 1),
                                 broadcast_to(contiguous_layout({from.back()}), from)}) {
      for (const Dims& to : shapes) {
        const auto reshaped = reshape(layout, to);
        if (is_contiguous(layout) || to == layout.shape) REQUIRE(reshaped);
        if (reshaped) CHECK(element_offsets(*reshaped) == element_offsets(layout));
        views += reshaped && !is_contiguous(layout) ? 1 : 0;
      }
    }
  }
  CHECK(views > 50);
}

TEST_CASE("self-overlap and extents agree with enumeration") {
  std::mt19937 draw(1);
  for (int trial = 0; trial < 3000; ++trial) {
    Layout layout;
    for (int axis = 0; axis < 3; ++axis) {
      layout.shape.push_back(static_cast<Int>(draw() % 4) + 1);
      layout.strides.push_back(static_cast<Int>(draw() % 25) - 12);
    }
    const Dims offsets = element_offsets(layout);
    const std::set<Int> distinct(offsets.begin(), offsets.end());
    REQUIRE(overlaps_itself(layout) == (distinct.size() < offsets.size()));
    REQUIRE(extent_of(layout).begin == *distinct.begin());
    REQUIRE(extent_of(layout).end == *distinct.rbegin() + 1);
  }
}

TEST_CASE("a tensor refuses what it cannot describe") {
  alignas(16) std::array<float, 8> memory = {};
  const Tensor x = Tensor::wrap(memory.data(), f32, {2, 3});
  check_error([] { Tensor::wrap(nullptr, f32, {1}); }, ErrorCode::argument, {"null"});
  check_error([&] { Tensor::wrap(memory.data() + 1, f64, {1}); }, ErrorCode::argument, {"aligned"});
  check_error([&] { Tensor::wrap(memory.data(), f32, {-1}); }, ErrorCode::shape, {"negative"});
  check_error([&] { Tensor::wrap(memory.data(), f32, {2}, {1, 1}); }, ErrorCode::shape, {"strides"});
  check_error([&] { Tensor::wrap(memory.data(), f32, {1L << 40, 1L << 40}); }, ErrorCode::limit);
  check_error([&] { Tensor::wrap(memory.data(), f32, {1L << 40}, {1L << 40}); }, ErrorCode::limit);
  check_error([&] { Tensor::wrap(memory.data(), f32, Dims(17, 1)); }, ErrorCode::limit, {"rank 17"});
  check_error([&] { x.transpose().reshape({6}); }, ErrorCode::shape, {"copy"});
  check_error([&] { x.reshape({4, -1}); }, ErrorCode::shape, {"[4,-1]"});
  check_error([&] { x.permute({0, 0}); }, ErrorCode::shape, {"permutation"});
  check_error([&] { x.select(1, 3); }, ErrorCode::shape, {"index 3"});
  check_error([&] { x.slice(2, 0, 1); }, ErrorCode::shape, {"axis 2"});
  check_error([] { Scalar(~std::uint64_t{0}); }, ErrorCode::argument, {"i64"});
}

TEST_CASE("views share memory and keep its owner alive") {
  auto memory = std::make_shared<std::array<float, 12>>();
  const float* first = memory->data();
  const std::weak_ptr<void> watcher = memory;
  {
    const Tensor view =
        Tensor::wrap(memory->data(), f32, {12}, {}, memory).reshape({3, -1}).slice(1, -1, 0, -2).select(0, 1);
    memory.reset();
    CHECK(view.data() == first + 7);
    CHECK(view.shape() == Dims{2});
    CHECK(view.strides() == Dims{-2});
    CHECK_FALSE(watcher.expired());
  }
  CHECK(watcher.expired());
}

}  // namespace
}  // namespace kiln::test
