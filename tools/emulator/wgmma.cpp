#include "tools/emulator/wgmma.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "runtime/core/dtype.hpp"
#include "tools/emulator/barriers.hpp"
#include "tools/emulator/shared_memory.hpp"
#include "tools/emulator/tensor_map.hpp"
#include "tools/support/host_array.hpp"

namespace kiln::emulator {
namespace {

constexpr int kRows = 16;
constexpr int kDepthBytes = 32;
constexpr std::uint32_t kInFlight = 0x7fc0f117;  // A NaN.

int size_of(Element element) { return element == Element::tf32 ? 4 : element <= Element::bf16 ? 2 : 1; }

// Of each pattern of bits of a half, an fp8 or an i8.
std::vector<float> values_of(DType dtype) {
  std::vector<float> values;
  HostArray one(dtype, {1});
  for (std::uint32_t bits = 0; bits >> (8 * one.bytes.size()) == 0; ++bits) {
    std::memcpy(one.bytes.data(), &bits, one.bytes.size());
    values.push_back(static_cast<float>(one.real(0)));
  }
  return values;
}

// Writes the values of the elements in `word`, `step` apart.
void decode(Element element, std::uint32_t word, float* to, int step) {
  static const auto& tables = *new std::array{values_of(f16),    values_of(bf16),   std::vector<float>(),
                                              values_of(f8e4m3), values_of(f8e5m2), values_of(i8)};
  const std::vector<float>& table = tables.at(static_cast<int>(element));
  if (element == Element::tf32) *to = std::bit_cast<float>(word & ~0x1fffU);
  const int bits = 8 * size_of(element);
  for (int shift = 0; bits < 32 && shift < 32; shift += bits, to += step) {
    *to = table[word >> shift & (table.size() - 1)];
  }
}

}  // namespace

// Rows of A, or columns of B, over 32 bytes of K.
class Operand {
 public:
  Operand(Element element, int extent)
      : element_(element), size_(size_of(element)), extent_(extent), values_(extent * kDepthBytes / size_) {}

  // The layouts are the PTX ISA's canonical ones.
  void read_shared(std::uint64_t descriptor, bool is_k_major, int first_mn) {
    const auto field = [&](int first_bit) {
      return static_cast<unsigned>(descriptor >> first_bit & 0x3fff) * 16;
    };
    const int row_bytes = std::array{16, 128, 64, 32}.at(descriptor >> 62);
    if ((descriptor >> 49 & 7) != 0) refuse("gives wgmma a base offset, which the emulator does not model");
    if (!is_k_major && size_ != 2) refuse("gives wgmma an operand that is neither K-major nor of halves");
    // A row lies along the major axis. These are the leading and the stride byte offsets, unless it is
    // MN-major with no swizzle.
    unsigned next_row_bytes = field(16);
    unsigned next_eight_rows = field(32);
    if (!is_k_major && row_bytes == kChunkBytes) std::swap(next_row_bytes, next_eight_rows);
    for (int mn = 0; mn < extent_; mn += is_k_major ? 1 : kChunkBytes / size_) {
      for (int k = 0; k < kDepthBytes / size_; k += is_k_major ? kChunkBytes / size_ : 1) {
        const int row = is_k_major ? first_mn + mn : k;
        const int byte = (is_k_major ? k : first_mn + mn) * size_;
        const unsigned address = field(0) + (row / 8 * next_eight_rows) + (row % 8 * row_bytes) +
                                 (byte / row_bytes * next_row_bytes) + (byte % row_bytes);
        const char* chunk = shared_pointer(swizzled(address, row_bytes));
        check_async_read(chunk, kChunkBytes, "wgmma");
        const int step = is_k_major ? extent_ : 1;
        for (int i = 0; const std::uint32_t word : read(chunk)) {
          decode(element_, word, &values_[(k * extent_) + mn + (i++ * 4 / size_ * step)], step);
        }
      }
    }
  }

  // Lane 4r + q has 4 bytes of each 16 of K, in rows r and r + 8.
  void read_registers(int lane, const unsigned* registers) {
    for (int i = 0; const std::uint32_t word : read(registers)) {
      const int k = ((i / 2 * kChunkBytes) + (lane % 4 * 4)) / size_;
      decode(element_, word, &values_[(k * extent_) + (i++ % 2 * 8) + (lane / 4)], extent_);
    }
  }

  // By (k, row or column).
  const std::vector<float>& values() const { return values_; }

  bool has_changed() const {
    return std::ranges::any_of(readings_, [](const Reading& reading) {
      return std::memcmp(reading.from, reading.words.data(), kChunkBytes) != 0;
    });
  }

 private:
  struct Reading {
    const void* from;
    std::array<std::uint32_t, 4> words;
  };

  std::array<std::uint32_t, 4> read(const void* from) {
    Reading reading = {from, {}};
    std::memcpy(reading.words.data(), from, kChunkBytes);
    return readings_.emplace_back(reading).words;
  }

  Element element_;
  int size_;
  int extent_;
  std::vector<float> values_;
  std::vector<Reading> readings_;
};

namespace {

// All of a block's warps read the same B, and decoding it takes longer than their products.
std::shared_ptr<const Operand> b_of(const Wgmma& operands) {
  std::shared_ptr<Operand>& b =
      this_block()
          .decoded[{operands.b_descriptor, operands.columns, operands.b_element, operands.is_b_k_major}];
  if (!b || b->has_changed()) {
    b = std::make_shared<Operand>(operands.b_element, operands.columns);
    b->read_shared(operands.b_descriptor, operands.is_b_k_major, 0);
  }
  return b;
}

// Left to itself, GCC vectorises along K, and spends most of the time on shuffles.
std::array<float, kRows> column_of_product(const Operand& a, const Operand& b, int column, int columns) {
  using Four = float __attribute__((vector_size(16)));
  std::array<Four, kRows / 4> sums = {};
  for (std::size_t k = 0; k < a.values().size() / kRows; ++k) {
    const float factor = b.values()[(k * columns) + column];
#pragma GCC unroll 4
    for (std::size_t i = 0; i < sums.size(); ++i) {
      Four rows;
      std::memcpy(&rows, &a.values()[(k * kRows) + (4 * i)], sizeof(rows));
      sums[i] += factor * rows;
    }
  }
  return std::bit_cast<std::array<float, kRows>>(sums);
}

void multiply(const Operand& a, const Operand& b, const Wgmma& operands, std::vector<float>& totals) {
  const int columns = operands.columns;
  // Sums of fp8 products keep 14 bits.
  const std::uint32_t kept_bits = size_of(operands.a_element) == 1 ? ~0x3ffU : ~0U;
  if (!operands.adds) std::ranges::fill(totals, 0.0F);
  for (int column = 0; column < columns; ++column) {
    const std::array<float, kRows> sums = column_of_product(a, b, column, columns);
    float* own = &totals[column * kRows];
    if (operands.a_element == Element::i8) {
      // 32 products of bytes add up exactly in an f32.
      for (int row = 0; row < kRows; ++row) {
        own[row] = std::bit_cast<float>(std::bit_cast<std::uint32_t>(own[row]) + static_cast<int>(sums[row]));
      }
      continue;
    }
    for (int row = 0; row < kRows; ++row) {
      own[row] = std::bit_cast<float>(std::bit_cast<std::uint32_t>(own[row] + sums[row]) & kept_bits);
    }
  }
}

// Of each 8 columns, lane 4r + q holds 2q and 2q + 1: first in row r, and then in row r + 8.
template <class Visit>
void for_each_register(Accumulators& accumulators, Visit visit) {
  const int columns = static_cast<int>(accumulators.values.size()) / kRows;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    for (int i = 0; i < columns / 2; ++i) {
      const int row = (i / 2 % 2 * 8) + (lane / 4);
      const int column = (i / 4 * 8) + (lane % 4 * 2) + (i % 2);
      visit(accumulators.registers[lane][i], accumulators.values[(column * kRows) + row]);
    }
  }
}

using Lanes = std::array<const Wgmma*, kWarpSize>;

std::list<Accumulators>::iterator in_flight(Warp& warp, const Lanes& lanes) {
  const int columns = lanes[0]->columns;
  const auto is_own = [&](const Accumulators& other) {
    return other.registers[0] == lanes[0]->accumulators && std::ssize(other.values) == kRows * columns;
  };
  if (const auto own = std::ranges::find_if(warp.accumulators, is_own); own != warp.accumulators.end()) {
    return own;
  }
  if (!warp.is_fenced) refuse("starts a wgmma with no wgmma.fence since its last wait");
  Accumulators& taken =
      warp.accumulators.emplace_front(Accumulators{{}, std::vector<float>(kRows * columns)});
  std::ranges::transform(lanes, taken.registers.begin(), &Wgmma::accumulators);
  for_each_register(
      taken, [](float& held, float& value) { value = std::exchange(held, std::bit_cast<float>(kInFlight)); });
  return warp.accumulators.begin();
}

void give_back(Accumulators& accumulators) {
  for_each_register(accumulators, [](float& held, float value) {
    if (std::bit_cast<std::uint32_t>(held) != kInFlight) {
      refuse("waits for a wgmma whose accumulators were written while it ran");
    }
    held = value;
  });
}

void issue(Warp& warp, const Lanes& lanes) {
  const Wgmma& operands = *lanes[0];
  const auto agrees = [&](const Wgmma* lane) {
    return lane->a_descriptor == operands.a_descriptor && lane->b_descriptor == operands.b_descriptor &&
           lane->adds == operands.adds;
  };
  if (!std::ranges::all_of(lanes, agrees)) {
    refuse("is in a warp whose lanes give wgmma different descriptors");
  }
  Operand a(operands.a_element, kRows);
  if (operands.a_registers == nullptr) {
    a.read_shared(operands.a_descriptor, operands.is_a_k_major, this_thread().index / kWarpSize % 4 * kRows);
  } else {
    for (int lane = 0; lane < kWarpSize; ++lane) a.read_registers(lane, lanes[lane]->a_registers);
  }
  const auto b = b_of(operands);
  const auto accumulators = in_flight(warp, lanes);
  multiply(a, *b, operands, accumulators->values);
  ++accumulators->wgmmas;
  warp.wgmmas.add([&warp, accumulators, a = std::move(a), b] {
    if (a.has_changed() || b->has_changed()) {
      refuse("waits for a wgmma whose operand {} was overwritten while it ran", a.has_changed() ? 'A' : 'B');
    }
    if (--accumulators->wgmmas > 0) return;
    give_back(*accumulators);
    warp.accumulators.erase(accumulators);
  });
}

}  // namespace

void wgmma_fence() {
  once_for_warp("wgmma.fence", [] { this_thread().warp->is_fenced = true; });
}

void wgmma(const Wgmma& operands) {
  Warp& warp = *this_thread().warp;
  warp.wgmma_operands[this_thread().index % kWarpSize] = &operands;
  once_for_warp("wgmma", [&warp] {
    const int warpgroup_end = (this_thread().index | ((4 * kWarpSize) - 1)) + 1;
    const Extents threads = this_cluster().grid.threads;
    if (std::cmp_greater(warpgroup_end, threads.x * threads.y * threads.z)) {
      refuse("starts a wgmma with no whole warpgroup");
    }
    issue(warp, warp.wgmma_operands);
  });
}

void wgmma_commit_group() {
  once_for_warp("wgmma.commit_group", [] { ++this_thread().warp->wgmmas.committed; });
}

void wgmma_wait_group(int groups_left_pending) {
  once_for_warp("wgmma.wait_group", [groups_left_pending] {
    Warp& warp = *this_thread().warp;
    if (warp.wgmmas.has_more_than(groups_left_pending)) this_cluster().yield_to_all();
    warp.wgmmas.complete_all_but(groups_left_pending);
    warp.is_fenced = false;
  });
}

}  // namespace kiln::emulator
