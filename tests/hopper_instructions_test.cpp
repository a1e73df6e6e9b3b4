// Hopper's instructions one at a time, in layouts that no product uses too. The data are small integers, so
// a card and the emulator must both give exactly the expected values.
#include <cmath>

#include "base/formatted.hpp"
#include "runtime/codegen/kernel.hpp"
#include "runtime/core/dtype.hpp"
#include "tests/support/products.hpp"
#include "tests/support/raw_kernel.hpp"

namespace kiln::test {
namespace {

bool has_sm_90_or_skip() {
  return has_hopper_or_skip() && (where().ends_with("(sm_90)") || skip("this test needs sm_90"));
}

// The arguments of cuTensorMapEncodeTiled, for one plane of a contiguous matrix.
struct MapOfMatrix {
  MapOfMatrix(const Tensor& matrix, int row_bytes, unsigned box_rows)
      : type(std::countr_zero(static_cast<unsigned>(size_of(matrix.dtype())))),
        address(static_cast<char*>(matrix.data())),
        extents{static_cast<std::uint64_t>(matrix.shape()[1]), static_cast<std::uint64_t>(matrix.shape()[0]),
                1},
        strides{extents[0] << type, extents[0] << type},
        box{static_cast<unsigned>(row_bytes >> type), box_rows, 1},
        swizzle(std::countr_zero(row_bytes / 16U)) {}

  cuda::Status encode(cuda::TensorMap& map, const Stream& stream) const {
    const cuda::ContextScope scope(driver(), cuda::context_of(driver(), stream.handle()));
    return driver().cuTensorMapEncodeTiled(&map, type, rank, address, extents.data(), strides.data(),
                                           box.data(), steps.data(), cuda::kNotInterleaved, swizzle, 0,
                                           cuda::kFillWithZeros);
  }

  cuda::TensorMap encoded(const Stream& stream) const {
    cuda::TensorMap map = {};
    REQUIRE(encode(map, stream) == cuda::kSuccess);
    return map;
  }

  int type;
  unsigned rank = 3;
  char* address;
  std::array<std::uint64_t, 6> extents, strides;
  std::array<unsigned, 6> box, steps = {1, 1, 1, 1, 1, 1};
  int swizzle;
};

// Both operands are stored as 64 rows of 128 bytes, and come in boxes whose rows are `row_bytes` long.
constexpr std::string_view kMultiply = R"(#include "hopper/instructions.cuh"
#include "hopper/wgmma.cuh"
namespace kiln {
template <bool KMajor>
struct Layout {
  using Element = TYPE;
  static constexpr bool kKMajor = KMajor;

  KILN_DEVICE static u64 descriptor(const char* tile, int slice, int row_bytes) {
    const u64 next_box = 64 * row_bytes, next_rows = 8 * row_bytes;
    const u64 start = KMajor ? 32 * slice / row_bytes * next_box + 32 * slice % row_bytes : 2 * slice * next_rows;
    const bool are_swapped = !KMajor && row_bytes == 16;
    const u64 swizzle = row_bytes == 128 ? 1 : row_bytes == 64 ? 2 : row_bytes == 32 ? 3 : 0;
    return (shared_address(tile) + start) % (1 << 18) / 16 | (are_swapped ? next_rows : next_box) / 16 << 16 |
           (are_swapped ? next_box : next_rows) / 16 << 32 | swizzle << 62;
  }
};

extern "C" __global__ void multiply(const TensorMaps<2> __grid_constant__ maps, const u32* a, f32* c, int row_bytes) {
  using A = Layout<K_MAJOR_A>;
  using B = Layout<K_MAJOR_B>;
  char* const tiles = swizzled_shared_memory();
  u64* const barrier = reinterpret_cast<u64*>(tiles + 2 * 8192);
  if (thread_index() == 0) {
    mbarrier_init(barrier, 1);
    fence_proxy_async();
    mbarrier_arrive_expect_tx(barrier, 2 * 8192);
    for (int byte = 0; byte < 256; byte += row_bytes) {
      tma_load(tiles + 64 * byte, maps.of[byte / 128], {int(byte % 128 / sizeof(TYPE)), 0, 0}, barrier);
    }
  }
  const int row = thread_index() / 32 * 16 + lane_index() / 4;
  u32 of_a[4][4];
#pragma unroll
  for (int i = 0; i < 16; ++i) of_a[i / 4][i % 4] = a[(row + i % 2 * 8) * 32 + i / 2 * 4 + lane_index() % 4];
  sync_block();
  mbarrier_wait_parity(barrier, 0);

  Choose<is_same<TYPE, i8>, i32, f32>::Type accumulators[32] = {};
  fence_accumulators(accumulators);
  wgmma_fence();
#pragma unroll
  for (int slice = 0; slice < 4; ++slice) {
    const u64 b = B::descriptor(tiles + 8192, slice, row_bytes);
    if constexpr (IN_REGISTERS) {
      wgmma<A, B>(accumulators, of_a[slice], b, slice > 0);
    } else {
      wgmma<A, B>(accumulators, A::descriptor(tiles, slice, row_bytes), b, slice > 0);
    }
  }
  wgmma_commit_group();
  wgmma_wait_group<0>();
  fence_accumulators(accumulators);
#pragma unroll
  for (int i = 0; i < 32; ++i) c[(row + i / 2 % 2 * 8) * 64 + i / 4 * 8 + lane_index() % 4 * 2 + i % 2] = accumulators[i];
}
})";

HostArray transposed(const HostArray& matrix) {
  return tabulate(matrix.dtype, {matrix.shape[1], matrix.shape[0]},
                  [&](const Index& at) { return element(matrix, {at[1], at[0]}); });
}

enum class Place : std::uint8_t { k_major, mn_major, registers };

void check_wgmma(DType dtype, Place of_a, Place of_b) {
  const Stream stream = runtime().create_stream();
  const HostArray a = small_integers(dtype, {64, 128 / size_of(dtype)});
  const HostArray b = small_integers(dtype, {128 / size_of(dtype), 64});
  const Tensor stored_a = to_device(runtime(), of_a == Place::mn_major ? transposed(a) : a, stream);
  const Tensor stored_b = to_device(runtime(), of_b == Place::k_major ? transposed(b) : b, stream);
  const std::string source =
      formatted("{}#define TYPE {}\n#define K_MAJOR_A {}\n#define K_MAJOR_B {}\n#define IN_REGISTERS {}\n{}",
                kHopperLine, name_of(dtype), of_a != Place::mn_major, of_b == Place::k_major,
                of_a == Place::registers, kMultiply);
  for (int row_bytes : {16, 32, 64, 128}) {
    INFO(source.substr(0, source.find("#include")) << "rows of " << row_bytes << " bytes");
    const Tensor c = to_device(runtime(), filled(f32, {64, 64}, -1), stream);
    std::array maps = {MapOfMatrix(stored_a, row_bytes, 64).encoded(stream),
                       MapOfMatrix(stored_b, row_bytes, 64).encoded(stream)};
    void* address_of_a = stored_a.data();
    void* address_of_c = c.data();
    launch({.name = "multiply", .source = source, .threads = 128, .shared_bytes = (2 * 8192) + 8},
           {maps.data(), static_cast<void*>(&address_of_a), static_cast<void*>(&address_of_c), &row_bytes},
           stream);
    check_close(to_host(runtime(), c, stream), product_of(a, b, {64, 64}, {}, f32));
  }
}

TEST_CASE("wgmma reads what TMA has written, with each swizzle and in each order") {
  if (!has_sm_90_or_skip()) return;
  check_wgmma(f16, Place::k_major, Place::mn_major);
  check_wgmma(bf16, Place::mn_major, Place::k_major);
  for (const DType dtype : {f32, f8e4m3, f8e5m2, i8}) check_wgmma(dtype, Place::k_major, Place::k_major);
}

TEST_CASE("wgmma takes A from registers") {
  if (!has_sm_90_or_skip()) return;
  check_wgmma(bf16, Place::registers, Place::mn_major);
  for (const DType dtype : {f16, f32, f8e4m3, i8}) check_wgmma(dtype, Place::registers, Place::k_major);
}

// A box of 16 x 16 halves passes through a warp's registers, and is transposed on its way back.
constexpr std::string_view kTranspose = R"(#include "hopper/instructions.cuh"
namespace kiln {
extern "C" __global__ void transpose(const TensorMaps<2> __grid_constant__ maps, Corner from, Corner to, int in_store) {
  char* const box = swizzled_shared_memory();
  u64* const barrier = reinterpret_cast<u64*>(box + 2048);
  if (elect_sync()) {
    mbarrier_init(barrier, 1);
    fence_proxy_async();
    mbarrier_arrive_expect_tx(barrier, 512);
    tma_load(box, maps.of[0], from, barrier);
  }
  sync_warp();
  mbarrier_wait_parity(barrier, 0);
  const auto place = [](int row, int half) { return row * 32 + (half ^ row / 4 % 2) * 16; };
  const int lane = lane_index();
  const char* read = box + place(lane % 16, lane / 16);
  char* written = box + 1024 + place(lane / 16 * 8 + lane % 8, lane / 8 % 2);
  u32 matrices[4];
  if (in_store != 0) {
    ldmatrix_x4<false>(matrices, read);
    stmatrix_x4<true>(written, matrices);
  } else {
    ldmatrix_x4<true>(matrices, read);
    stmatrix_x4<false>(written, matrices);
  }
  fence_proxy_async();
  sync_warp();
  if (elect_sync()) {
    tma_store(maps.of[1], to, box + 1024);
    tma_store_wait_read<0>();
  }
}
})";

TEST_CASE("TMA reads zeros beyond each edge and writes nothing there, and stmatrix undoes ldmatrix") {
  if (!has_sm_90_or_skip()) return;
  using Corner = std::array<int, 3>;
  const Stream stream = runtime().create_stream();
  const HostArray x = tabulate(
      f16, {21, 24}, [](const Index& at) { return 1.0 + static_cast<double>((at[0] * 24) + at[1]); });
  const Tensor source = to_device(runtime(), x, stream);
  int in_store = 0;
  for (auto [from, to] : {std::pair(Corner{8, 2}, Corner{0, 0}),
                          {Corner{0, 1}, Corner{16, 9}},
                          {Corner{-8, -3}, Corner{8, 1}},
                          {Corner{16, 10}, Corner{0, 3}}}) {
    const Tensor target = to_device(runtime(), filled(f16, x.shape, -1), stream);
    std::array maps = {MapOfMatrix(source, 32, 16).encoded(stream),
                       MapOfMatrix(target, 32, 16).encoded(stream)};
    in_store ^= 1;
    launch({.name = "transpose",
            .source = std::string(kHopperLine) + std::string(kTranspose),
            .shared_bytes = 2056},
           {maps.data(), from.data(), to.data(), &in_store}, stream);
    const auto expected = [&, read = from, written = to](const Index& at) -> Number {
      const Index in_box = {at[0] - written[1], at[1] - written[0]};
      if (std::ranges::min(in_box) < 0 || std::ranges::max(in_box) >= 16) return -1;
      const Index in_x = {read[1] + in_box[1], read[0] + in_box[0]};
      return std::ranges::min(in_x) < 0 || in_x[0] >= x.shape[0] || in_x[1] >= x.shape[1] ? 0
                                                                                          : element(x, in_x);
    };
    check_close(to_host(runtime(), target, stream), tabulate(f16, x.shape, expected));
  }
}

TEST_CASE("the driver refuses a tensor map that TMA could not use") {
  if (!has_sm_90_or_skip()) return;
  const Stream stream = runtime().create_stream();
  const Tensor matrix = runtime().empty(f16, {64, 256}, stream);
  const std::vector<std::function<void(MapOfMatrix&)>> mistakes = {
      [](MapOfMatrix& map) { map.address += 8; },
      [](MapOfMatrix& map) { map.rank = 0; },
      [](MapOfMatrix& map) { map.rank = 6; },
      [](MapOfMatrix& map) { map.extents[1] = 0; },
      [](MapOfMatrix& map) { map.extents[1] = std::uint64_t{1} << 33; },
      [](MapOfMatrix& map) { map.strides[0] += 8; },
      [](MapOfMatrix& map) { map.strides[1] = std::uint64_t{1} << 40; },
      [](MapOfMatrix& map) { map.box[1] = 0; },
      [](MapOfMatrix& map) { map.box[1] = 257; },
      [](MapOfMatrix& map) { map.box[0] = 60; },
      [](MapOfMatrix& map) { map.box[0] = 72; },
      [](MapOfMatrix& map) { map.steps[1] = 9; },
  };
  constexpr cuda::Status kInvalidValue = 1;
  for (std::size_t i = 0; i < mistakes.size(); ++i) {
    INFO("mistake " << i);
    MapOfMatrix arguments(matrix, 128, 64);
    cuda::TensorMap map = arguments.encoded(stream);
    mistakes[i](arguments);
    CHECK(arguments.encode(map, stream) == kInvalidValue);
  }
}

}  // namespace
}  // namespace kiln::test
