#include <limits>

#include "tests/support/harness.hpp"

namespace kiln::test {
namespace {

HostArray packed(const HostArray& x, const HostArray& lengths, Int max_length, Number pad = 0) {
  Dims starts = {0};
  for (Int i = 0; i < lengths.size(); ++i) starts.push_back(starts.back() + lengths.integer(i));
  Dims shape = x.shape;
  shape[0] = max_length;
  shape.insert(shape.begin(), lengths.size());
  return tabulate(x.dtype, shape, [&](Index i) {
    i[1] += starts[i[0]];
    return i[1] < starts[i[0] + 1] ? element(x, i) : pad;
  });
}

void check_pack(const HostArray& x, const HostArray& lengths, Int max_length,
                const Placement& placement = {}) {
  check_program("p = pack_segments(x, lengths, n)",
                {{"x", x, placement}, {"lengths", lengths}, {"n", max_length}}, "p",
                packed(x, lengths, max_length));
}

TEST_CASE("a long segment is cut, and the next starts after its full length") {
  check_program("p = reshape(pack_segments(x, lengths, 2), -1)",
                {{"x", integers_of(i32, {1, 2, 3, 4, 5})}, {"lengths", integers_of(i32, {3, 0, 2})}}, "p",
                integers_of(i32, {1, 2, 0, 0, 4, 5}));
}

TEST_CASE("each dtype packs") {
  for (const DType dtype : mixed_dtypes()) {
    check_pack(random(dtype, {60, 16}), random_lengths(i32, {7}, 60, 1), 12);
  }
}

TEST_CASE("few and many segments") {
  for (const DType index : {i32, i64}) {
    for (const Int segments : {1, 33, 128, 1024, 1025, 2500}) {
      check_pack(random(f16, {segments * 3, 8}), random_lengths(index, {segments}, segments * 3, 2), 5);
    }
  }
}

TEST_CASE("trailing axes of any shape and strides") {
  const HostArray lengths = random_lengths(i64, {5}, 200, 3);
  for (const Dims& shape : std::vector<Dims>{{200}, {200, 3}, {200, 128}, {200, 4, 6}}) {
    check_pack(random(f16, shape), lengths, 90);
  }
  check_pack(random(f32, {200, 4, 6}), lengths, 50, {{1, 200, 800}});
  check_pack(random(f32, {200, 8}), lengths, 50, {{-9, 1}, 1});
}

TEST_CASE("spare rows and empty extents") {
  check_pack(random(f32, {50, 4}), integers_of(i32, {2, 3}), 4);
  check_pack(HostArray(f32, {0, 4}), integers_of(i32, {0, 0}), 4);
  check_pack(random(f32, {5, 4}), integers_of(i32, {}), 4);
  check_pack(random(f32, {5, 4}), integers_of(i32, {5}), 0);
}

TEST_CASE("padding, computed lengths, and pointwise work on both sides") {
  const HostArray x = random(i32, {9, 4});
  const HostArray lengths = integers_of(i32, {4, 0, 5});
  const HostArray padded = packed(x, lengths, 6, -7);
  check_program("p = pack_segments(x, lengths, 6, pad=-7)", {{"x", x}, {"lengths", lengths, {{-2}}}}, "p",
                padded);
  check_program("p = pack_segments(x, ends[1:] - ends[:-1], 6, pad)",
                {{"x", x}, {"ends", integers_of(i64, {0, 4, 4, 9})}, {"pad", filled(i8, {}, -7)}}, "p",
                padded);
  check_program("p = pack_segments(x + 1, lengths, 6, s) - 1", {{"x", x}, {"lengths", lengths}, {"s", -6}},
                "p", padded);
}

TEST_CASE("bad lengths are reported, touch nothing, and leave the context usable") {
  constexpr Int kHuge = std::numeric_limits<Int>::max();
  const std::vector<std::pair<Dims, std::string>> rows = {{{2, -1, 3}, "negative"},
                                                          {{-kHuge - 1}, "negative"},
                                                          {{4, 4, 3}, "more than the rows"},
                                                          {{kHuge, kHuge, 2, 1}, "more than the rows"},
                                                          {Dims(2000, 1), "more than the rows"}};
  const HostArray x = random(f32, {10, 4});
  for (const auto& row : rows) {
    for (const int candidate : {0, 1}) {
      check_error(
          [&] {
            run("p = pack_segments(x, lengths, 8)", {{"x", x}, {"lengths", integers_of(i64, row.first)}},
                {.candidate = candidate});
          },
          ErrorCode::device_fault, {"pack_segments(x, lengths, 8)", row.second});
    }
  }
  check_pack(x, integers_of(i64, {4, 6}), 8);
}

TEST_CASE("lengths beyond the rows read nothing that lies after them") {
  const Tensor memory = to_device(runtime(), integers_of(i32, {1, 2, 3, 9, 9, 9, 9, 9, 9}));
  const Tensor lengths = to_device(runtime(), integers_of(i32, {2, 3, 2}));
  for (const int candidate : {0, 1}) {
    const Outputs outputs =
        runtime().run("p = pack_segments(x[:3], lengths, 3)", {{"x", memory}, {"lengths", lengths}}, {},
                      {.candidate = candidate});
    check_error([] { runtime().synchronize(); }, ErrorCode::device_fault);
    check_close(to_host(runtime(), outputs.at("p").reshape({9})),
                integers_of(i32, {1, 2, 0, 3, 0, 0, 0, 0, 0}));
  }
}

TEST_CASE("bad lengths are reported even where the result is empty") {
  const Input lengths = {"lengths", integers_of(i32, {1, 9})};
  check_error([&] { run("p = pack_segments(x, lengths, 0)", {{"x", random(f32, {4})}, lengths}); },
              ErrorCode::device_fault);
  check_error([&] { run("p = pack_segments(x, lengths, 2)", {{"x", random(f32, {4, 0})}, lengths}); },
              ErrorCode::device_fault);
}

}  // namespace
}  // namespace kiln::test
