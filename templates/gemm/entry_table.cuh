// A decoder's entries in shared memory, which turn codes into the fragments of mma.sync and wgmma.
//
// Of each 8 weights in a row, lane q of a quad needs 2q and 2q + 1. Those lie in one byte, unless a code is a
// byte itself. So a lookup by the byte gives both, in their natural order. The table has a row for each byte
// and a column for each lane, so that no two lanes meet in a bank, whatever their bytes are. One dp4a picks a
// byte out of its word and makes it an address. Linear entries need no table.
#pragma once

#include "gemm/decoder.cuh"
#include "gemm/linear_entries.cuh"

namespace kiln {

template <class Config>
class EntryTable {
  using Entry = typename Decoder<Config>::Entry;
  using Shared = typename Decoder<Config>::Shared;
  static constexpr int kBits = Config::kBits;
  static constexpr bool kPairsAreBytes = kBits < 8 && !Config::kIsLinear;
  static constexpr int kPitch = 128;

 public:
  static constexpr int kBytes = Config::kIsLinear ? 0 : 256 * kPitch;

  // Of 8 weights each, in 16 bytes of a row's codes.
  static constexpr int kOctets = 16 / kBits;

  KILN_DEVICE EntryTable(const Decoder<Config>& decoder, char* start) : decoder_(decoder), start_(start) {}

  // The first `Threads` threads call this, and then pass a barrier.
  template <int Threads>
  KILN_DEVICE void fill() const {
    struct alignas(16) Quad {
      Entry entries[4];
    };
#pragma unroll 1
    for (int byte = thread_index(); byte < kBytes / kPitch; byte += Threads) {
      Quad quad;
#pragma unroll
      for (int q = 0; q < 4; ++q) {
        quad.entries[q] = decoder_.entry_of(byte, byte, 2 * q % Decoder<Config>::kCodesPerByte);
      }
      constexpr u32 kQuads = kPitch / sizeof(Quad);
#pragma unroll
      for (int i = 0; i < int(kQuads); ++i) {
        reinterpret_cast<Quad*>(start_ + byte * kPitch)[(byte + i) % kQuads] = quad;
      }
    }
  }

  // This lane's two weights of an octet, of the 16 bytes at `chunk`.
  KILN_DEVICE u32 decode_octet(const char* chunk, int octet, const Shared& shared) const {
    const Word<16> codes = *reinterpret_cast<const Word<16>*>(chunk);
    const u32(&words)[4] = codes.parts;
    const int q = thread_index() % 4;
    if constexpr (kBits == 8) {
      return decode_pair(permute_bytes(words[2 * octet], words[2 * octet + 1], 0x100 + q * 0x202), 0, shared);
    } else if constexpr (Config::kIsLinear) {
      // One dp2a picks a byte, and adds a copy of it 12 bits up.
      const u32 own = permute_bytes(words[octet & ~1], words[octet | 1], 0x40 + q * 0x11);
      return decode_pair(dot_shorts_with_bytes(0x1001 << octet % 2 * 16, own), 0, shared);
    } else {
      return decoder_.weights_of(look_up<Entry>(words[octet * kBits / 4], octet * kBits % 4 + q * kBits / 4),
                                 shared);
    }
  }

  // For a lane that has a whole word of codes of 4 or 8 bits. A pair is the two codes of one byte if one
  // lookup gives both, and else two that lie 16 bits apart.
  KILN_DEVICE u32 decode_pair(u32 word, int pair, const Shared& shared) const {
    using Half = typename Config::Half;
    if constexpr (kPairsAreBytes) {
      return decoder_.weights_of(look_up<Entry>(word, pair), shared);
    } else if constexpr (kBits == 4) {
      return decoder_.weights_of(linear_nibbles<Half, Config::kOffset>(word >> 4 * pair), shared);
    } else if constexpr (Config::kIsLinear) {
      return decoder_.weights_of(linear_bytes<Half, Config::kFlip, Config::kOffset>(word >> 8 * pair),
                                 shared);
    } else {
      // An entry has its byte's value twice.
      Pair<u32, u32> both = {look_up<u32>(word, pair), look_up<u32>(word, pair + 2)};
      if (Config::kInPairs) both.first = permute_bytes(both.first, both.second, 0x7610);
      return decoder_.weights_of(bits_as<Entry>(both), shared);
    }
  }

  // The halves that go with such a word's codes.
  KILN_DEVICE static Word<4 * kOctets> in_order_of_pairs(Word<4 * kOctets> halves) {
    if (kPairsAreBytes) return halves;
    Word<4 * kOctets> pairs;
#pragma unroll
    for (int i = 0; i < kOctets; ++i) {
      pairs.parts[i] =
          permute_bytes(halves.parts[i / 2], halves.parts[(kOctets + i) / 2], i % 2 == 0 ? 0x5410 : 0x7632);
    }
    return pairs;
  }

 private:
  // Loads of 8 bytes go half a warp at a time, so 16 columns serve them.
  template <class T>
  KILN_DEVICE T look_up(u32 word, int byte) const {
    const u32 column = thread_index() * sizeof(T) % kPitch;
    const auto entry =
        *reinterpret_cast<const Word<sizeof(T)>*>(start_ + dot_bytes(word, u32(kPitch) << 8 * byte, column));
    return bits_as<T>(entry);
  }

  const Decoder<Config>& decoder_;
  char* const start_;
};

// What the rows of a tile share, for a stage's `K` weights of each. A *run* of kRun weights lies within one
// group.
template <class Config, int Rows, int K>
struct SharedValues {
  using Shared = typename Decoder<Config>::Shared;

  // A lane's two rows of a fragment, which lie 8 apart.
  struct alignas(8) OfLane {
    Shared rows[2];
  };

  static constexpr int kRuns = (K + Config::kRun - 1) / Config::kRun;
  static constexpr int kCount = Config::kHasShared ? Rows * kRuns : 0;

  // The odd pitch puts the rows that a warp reads into different banks.
  static constexpr int kPitch = kRuns | 1;
  static constexpr int kBytes = Config::kHasShared ? Rows / 2 * kPitch * sizeof(OfLane) : 0;

  char* start;

  KILN_DEVICE OfLane& place_of(u32 row, int run) const {
    return reinterpret_cast<OfLane*>(start)[(row / 16 * 8 + row % 8) * kPitch + run];
  }

  KILN_DEVICE void write(u32 row, int run, const Shared& shared) const {
    place_of(row, run).rows[row / 8 % 2] = shared;
  }

  KILN_DEVICE OfLane read(int upper_row, int k) const {
    if constexpr (Config::kHasShared) return place_of(upper_row, int(u32(k) / Config::kRun));
    return {};
  }
};

}  // namespace kiln
