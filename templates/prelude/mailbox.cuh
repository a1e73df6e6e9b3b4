// How blocks pass values to later blocks of the same launch, through slots in a workspace that may hold
// anything.
//
// A message is 8 bytes of a value and a tag that is random for each launch, so a slot's old contents pass for
// a message only once in 2^62 times. Each 8-byte half is written atomically and carries half of the tag, so
// no fence is needed. A graph replays its tag, so the reader of a message erases it. Where a message has
// several readers, an earlier launch clears the slots instead.
//
// Readers spin. They must have higher block numbers than their writers, so that the writers start first.
#pragma once

#include "prelude/faults.cuh"

namespace kiln {

// The tries take seconds. Only a launch that uses the same slots meanwhile makes a reader wait that long.
template <class T, int MostTries = 1 << 25>
struct Mailbox {
  static constexpr int kMessages = (sizeof(T) + 7) / 8;

  Word<16>* slots;
  u64 tag;  // Neither half is 0.
  FaultReporter faults;

  KILN_DEVICE Word<16>* message(i64 slot, int number) const { return slots + slot * kMessages + number; }

  KILN_DEVICE void send(i64 slot, T value) const {
    u32 parts[kMessages][2] = {};
    memcpy(parts, &value, sizeof(T));
#pragma unroll
    for (int i = 0; i < kMessages; ++i) {
      store_volatile(message(slot, i), {{parts[i][0], u32(tag), parts[i][1], u32(tag >> 32)}});
    }
  }

  // False if it gave up. Slots that are not wanted must still exist.
  template <class Index, int N>
  KILN_DEVICE bool read(const Index (&slot)[N], const bool (&is_wanted)[N], T (&values)[N]) const {
    int tries = 0;
    while (!look(slot, is_wanted, values) && ++tries < MostTries) {
    }
    if (tries == MostTries) faults.report(Fault::shared_workspace);
    return tries < MostTries;
  }

  // The same for a message's only reader.
  template <class Index, int N>
  KILN_DEVICE bool receive(const Index (&slot)[N], const bool (&is_wanted)[N], T (&values)[N]) const {
    const bool has_come = read(slot, is_wanted, values);
#pragma unroll
    for (int i = 0; i < N * kMessages; ++i) {
      if (is_wanted[i / kMessages]) store_volatile(message(slot[i / kMessages], i % kMessages), {});
    }
    return has_come;
  }

  // Whether all that is wanted has come.
  template <class Index, int N>
  KILN_DEVICE bool look(const Index (&slot)[N], const bool (&is_wanted)[N], T (&values)[N]) const {
    Word<16> messages[N][kMessages];
#pragma unroll
    for (int i = 0; i < N * kMessages; ++i) {
      messages[i / kMessages][i % kMessages] = load_volatile(message(slot[i / kMessages], i % kMessages));
    }
    u32 mismatch = 0;
#pragma unroll
    for (int n = 0; n < N; ++n) {
      u32 parts[kMessages][2];
#pragma unroll
      for (int i = 0; i < kMessages; ++i) {
        const auto& words = messages[n][i].parts;
        parts[i][0] = words[0];
        parts[i][1] = words[2];
        if (is_wanted[n]) mismatch |= (words[1] ^ u32(tag)) | (words[3] ^ u32(tag >> 32));
      }
      values[n] = bits_as<T>(parts);
    }
    return mismatch == 0;
  }
};

}  // namespace kiln
