// How blocks pass values to later blocks of the same launch, through a workspace that may hold anything.
//
// A letter is 8 bytes of a value and the launch's random seal, so what a box held before passes for one once
// in 2^62 times. Each 8-byte half, which moves as one, carries half of the seal, so no fence is needed. A
// graph replays its seal, so a letter's one reader erases it.
//
// Readers wait, so they must have higher block numbers than their writers, which then start first.
#pragma once

#include "prelude/faults.cuh"

namespace kiln {

// The tries take seconds. Only a launch that uses the same boxes meanwhile makes a reader wait that long.
template <class T, int MostTries = 1 << 25>
struct Post {
  static constexpr int kLetters = (sizeof(T) + 7) / 8;

  Word<16>* boxes;
  u64 seal;  // Neither half is 0.
  FaultReporter faults;

  KILN_DEVICE Word<16>* letter(i64 box, int number) const { return boxes + box * kLetters + number; }

  KILN_DEVICE void send(i64 box, T value) const {
    u32 parts[kLetters][2] = {};
    memcpy(parts, &value, sizeof(T));
#pragma unroll
    for (int i = 0; i < kLetters; ++i) {
      store_volatile(letter(box, i), {{parts[i][0], u32(seal), parts[i][1], u32(seal >> 32)}});
    }
  }

  // False if it gave up. Boxes that are not wanted must still exist.
  template <class Index, int N>
  KILN_DEVICE bool receive(const Index (&box)[N], const bool (&is_wanted)[N], T (&values)[N]) const {
    int tries = 0;
    while (!look(box, is_wanted, values) && ++tries < MostTries) {
    }
#pragma unroll
    for (int i = 0; i < N * kLetters; ++i) {
      if (is_wanted[i / kLetters]) store_volatile(letter(box[i / kLetters], i % kLetters), {});
    }
    if (tries == MostTries) faults.report(Fault::shared_workspace);
    return tries < MostTries;
  }

  // Whether all that is wanted has come.
  template <class Index, int N>
  KILN_DEVICE bool look(const Index (&box)[N], const bool (&is_wanted)[N], T (&values)[N]) const {
    Word<16> letters[N][kLetters];
#pragma unroll
    for (int i = 0; i < N * kLetters; ++i) {
      letters[i / kLetters][i % kLetters] = load_volatile(letter(box[i / kLetters], i % kLetters));
    }
    u32 mismatch = 0;
#pragma unroll
    for (int n = 0; n < N; ++n) {
      u32 parts[kLetters][2];
#pragma unroll
      for (int i = 0; i < kLetters; ++i) {
        const auto& words = letters[n][i].parts;
        parts[i][0] = words[0];
        parts[i][1] = words[2];
        if (is_wanted[n]) mismatch |= (words[1] ^ u32(seal)) | (words[3] ^ u32(seal >> 32));
      }
      values[n] = bits_as<T>(parts);
    }
    return mismatch == 0;
  }
};

}  // namespace kiln
