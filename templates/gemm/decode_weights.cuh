// Decodes a matrix of weights into memory, for a product that reads each of them many times.
#pragma once

#include "gemm/decoder.cuh"

namespace kiln {

template <class Config>
struct DecodeWeights {
  static constexpr int kUnroll = Config::kUnroll;
  static constexpr int kCodesPerByte = Decoder<Config>::kCodesPerByte;

  Decoder<Config> decoder;
  Space<i64, 3, 8> chunks;       // [matrix, n, k]
  typename Config::Codes codes;  // [matrix, n, byte]
  Word<16>* weights;

  KILN_DEVICE void run() const {
    const i64 first = i64(block_index()) * kUnroll * Config::kThreads + thread_index();
    Chunk<typename Config::Codes, Config::kBits> bytes[kUnroll];
    typename Decoder<Config>::SharedInputs inputs[kUnroll];
    pdl_wait();
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      const auto [matrix, n, k] =
          chunks.locate(minimum(first + u * Config::kThreads, chunks.size() - 1)).axis;
      bytes[u] = codes.template load<Config::kBits>(Coord<i64, 3>{matrix, n, i64(u64(k) / kCodesPerByte)});
      inputs[u] = decoder.load_shared(0, matrix * chunks.extents[1].value + n, k);
    }
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      const auto shared = decoder.shared_of(0, inputs[u]);
      const auto byte_of = [&](int weight) { return bits_as<u8>(bytes[u][weight / kCodesPerByte]); };
      Word<16> chunk;
#pragma unroll
      for (int i = 0; i < 8; i += 2) {
        chunk.parts[i / 2] =
            decoder.weights_of(decoder.entry_of(byte_of(i), byte_of(i + 1), i % kCodesPerByte), shared);
      }
      const i64 number = first + u * Config::kThreads;
      store_global_if(number < chunks.size(), weights + number, chunk);
    }
  }
};

}  // namespace kiln
