#include "tools/emulator/wgmma.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "runtime/core/dtype.hpp"
#include "tools/emulator/barriers.hpp"
#include "tools/emulator/shared_memory.hpp"
#include "tools/support/host_array.hpp"

namespace kiln::emulator {
namespace {

constexpr int kRows = 16;
constexpr int kDepthBytes = 32;
constexpr int kChunkBytes = 16;
constexpr std::uint32_t kInFlight = 0x7fc0f117;  // A NaN.

int size_of(Element element) { return element == Element::tf32 ? 4 : element <= Element::bf16 ? 2 : 1; }

// Of each pattern of bits of a half or an fp8.
const std::vector<float>& values_of(Element element) {
  static auto& tables = *new std::map<Element, std::vector<float>>;
  std::vector<float>& values = tables[element];
  if (!values.empty()) return values;
  const DType dtype = std::array{f16, bf16, f32, f8e4m3, f8e5m2}.at(static_cast<int>(element));
  HostArray one(dtype, {1});
  for (std::uint32_t bits = 0; bits >> (8 * size_of(element)) == 0; ++bits) {
    std::memcpy(one.bytes.data(), &bits, one.bytes.size());
    values.push_back(static_cast<float>(one.real(0)));
  }
  return values;
}

// Rows of A, or columns of B, over 32 bytes of K.
class Operand {
 public:
  Operand(Element element, int extent)
      : element_(element), size_(size_of(element)), extent_(extent), values_(extent * kDepthBytes / size_) {}

  // The layouts are those of "Matrix Descriptor Format" and "Canonical Layouts" in the PTX ISA.
  void read_shared(std::uint64_t descriptor, bool is_k_major, int first_mn) {
    const auto field = [&](int first_bit) {
      return static_cast<unsigned>(descriptor >> first_bit & 0x3fff) * 16;
    };
    const unsigned start = field(0);
    const unsigned leading = field(16);
    const unsigned stride = field(32);
    const int row_bytes = std::array{16, 128, 64, 32}.at(descriptor >> 62);
    if ((descriptor >> 49 & 7) != 0) refuse("gives wgmma a base offset, which the emulator does not model");
    if (!is_k_major && size_ != 2) refuse("gives wgmma an operand that is neither K-major nor of halves");
    const bool is_swizzled = row_bytes > kChunkBytes;
    for (int mn = 0; mn < extent_; mn += is_k_major ? 1 : kChunkBytes / size_) {
      for (int k = 0; k < kDepthBytes / size_; k += is_k_major ? kChunkBytes / size_ : 1) {
        // A row lies along the major axis. Eight of them are a core matrix, or with a swizzle several.
        const int row = is_k_major ? first_mn + mn : k;
        const int byte = (is_k_major ? k : first_mn + mn) * size_;
        const bool are_swapped = !is_k_major && !is_swizzled;
        const unsigned address = start + (row / 8 * (are_swapped ? leading : stride)) +
                                 (row % 8 * row_bytes) +
                                 (byte / row_bytes * (are_swapped ? stride : leading)) + (byte % row_bytes);
        const char* chunk = shared_pointer(swizzled(address, row_bytes));
        check_async_read(chunk, kChunkBytes, "wgmma");
        take(chunk, kChunkBytes, (k * extent_) + mn, is_k_major ? extent_ : 1);
      }
    }
  }

  // Lane 4r + q has 4 bytes of each 16 of K, in rows r and r + 8.
  void read_registers(int lane, const unsigned* registers) {
    for (int i = 0; i < 4; ++i) {
      const int k = ((i / 2 * kChunkBytes) + (lane % 4 * 4)) / size_;
      take(reinterpret_cast<const char*>(registers + i), 4, (k * extent_) + (i % 2 * 8) + (lane / 4),
           extent_);
    }
  }

  // By (k, row or column).
  const std::vector<float>& values() const { return values_; }

  // What was read, and from where.
  struct Reading {
    const char* from;
    int size;
    std::array<char, kChunkBytes> bytes;

    bool has_changed() const { return std::memcmp(from, bytes.data(), size) != 0; }
  };
  std::vector<Reading> readings;

 private:
  void take(const char* from, int bytes, int first, int step) {
    Reading& reading = readings.emplace_back(Reading{from, bytes, {}});
    std::memcpy(reading.bytes.data(), from, bytes);
    const float* table = element_ == Element::tf32 ? nullptr : values_of(element_).data();
    for (int i = 0; i * size_ < bytes; ++i) {
      std::uint32_t bits = 0;
      std::memcpy(&bits, from + (i * size_), size_);
      values_[first + (i * step)] = table != nullptr ? table[bits] : std::bit_cast<float>(bits & ~0x1fffU);
    }
  }

  Element element_;
  int size_;
  int extent_;
  std::vector<float> values_;
};

void multiply(const Operand& a, const Operand& b, const Wgmma& operands, std::vector<float>& totals) {
  constexpr int kRun = 8;
  const int columns = operands.columns;
  // Sums of fp8 products keep 14 bits.
  const std::uint32_t kept_bits = size_of(operands.a_element) == 1 ? ~0x3ffU : ~0U;
  for (int row = 0; row < kRows; ++row) {
    for (int first = 0; first < columns; first += kRun) {
      std::array<float, kRun> sums = {};
      for (int k = 0; k < kDepthBytes / size_of(operands.a_element); ++k) {
        const float factor = a.values()[(k * kRows) + row];
        const float* others = &b.values()[(k * columns) + first];
        for (int i = 0; i < kRun; ++i) sums[i] += factor * others[i];
      }
      for (int i = 0; i < kRun; ++i) {
        float& total = totals[(row * columns) + first + i];
        total = std::bit_cast<float>(std::bit_cast<std::uint32_t>(operands.adds ? total + sums[i] : sums[i]) &
                                     kept_bits);
      }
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
      visit(accumulators.registers[lane][i], accumulators.values[(row * columns) + column]);
    }
  }
}

using Lanes = std::array<const Wgmma*, kWarpSize>;

std::list<Accumulators>::iterator in_flight(Warp& warp, const Lanes& lanes) {
  const int columns = lanes[0]->columns;
  const auto is_own = [&](const Accumulators& other) {
    return other.registers[0] == lanes[0]->accumulators && std::ssize(other.values) == kRows * columns;
  };
  if (const auto own = std::ranges::find_if(warp.accumulators, is_own); own != warp.accumulators.end())
    return own;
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
    if (std::bit_cast<std::uint32_t>(held) != kInFlight)
      refuse("waits for a wgmma whose accumulators were written while it ran");
    held = value;
  });
}

void issue(Warp& warp, const Lanes& lanes) {
  const Wgmma& operands = *lanes[0];
  const auto agrees = [&](const Wgmma* lane) {
    return lane->a_descriptor == operands.a_descriptor && lane->b_descriptor == operands.b_descriptor &&
           lane->adds == operands.adds;
  };
  if (!std::ranges::all_of(lanes, agrees))
    refuse("is in a warp whose lanes give wgmma different descriptors");
  Operand a(operands.a_element, kRows);
  Operand b(operands.b_element, operands.columns);
  if (operands.a_registers == nullptr) {
    a.read_shared(operands.a_descriptor, operands.is_a_k_major, this_thread().index / kWarpSize % 4 * kRows);
  } else {
    for (int lane = 0; lane < kWarpSize; ++lane) a.read_registers(lane, lanes[lane]->a_registers);
  }
  b.read_shared(operands.b_descriptor, operands.is_b_k_major, 0);
  const auto accumulators = in_flight(warp, lanes);
  multiply(a, b, operands, accumulators->values);
  ++accumulators->wgmmas;
  warp.wgmmas.add([&warp, accumulators, of_a = std::move(a.readings), of_b = std::move(b.readings)] {
    for (const auto& [name, readings] : {std::pair('A', &of_a), {'B', &of_b}}) {
      if (std::ranges::any_of(*readings, &Operand::Reading::has_changed)) {
        refuse("waits for a wgmma whose operand {} was overwritten while it ran", name);
      }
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
    if (std::cmp_greater(warpgroup_end, threads.x * threads.y * threads.z))
      refuse("starts a wgmma with no whole warpgroup");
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
