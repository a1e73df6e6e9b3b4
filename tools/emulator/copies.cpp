#include "tools/emulator/copies.hpp"

#include <bit>
#include <cstring>

#include "tools/emulator/barriers.hpp"
#include "tools/emulator/memory.hpp"
#include "tools/emulator/shared_memory.hpp"
#include "tools/emulator/tensor_map.hpp"

namespace kiln::emulator {
namespace {

using Bytes = std::array<char, kChunkBytes>;

WorkGroups& made(std::unique_ptr<WorkGroups>& groups) {
  if (!groups) groups = std::make_unique<WorkGroups>();
  return *groups;
}

void check_allocated(cuda::Address address, int bytes) {
  if (!is_allocated(address, bytes)) {
    stop_kernel(kIllegalAddress,
                formatted("accesses {} bytes at {:#x}, outside any allocation", bytes, address));
  }
}

void check_access(cuda::Address address, int bytes) {
  if (this_cluster().grid.is_dependent && !this_thread().has_passed_pdl_wait && !this_thread().reads_ahead) {
    refuse("accesses global memory before it has waited for the kernel before it");
  }
  check_allocated(address, bytes);
}

// A box's chunks, with the place of each in the running block's shared memory.
struct PlacedBox {
  std::vector<TensorMap::Chunk> chunks;
  std::vector<char*> places;
  bool rounds_to_tf32;
};

PlacedBox placed(const Box& box) {
  constexpr int kAlignment = 128;
  TensorMap map;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  std::memcpy(&map, box.map, sizeof(map));
  if (map.mark != TensorMap::kMark || map.rank != std::ssize(box.corner)) {
    refuse("gives TMA something that is not a tensor map of rank {}", std::ssize(box.corner));
  }
  if (box.corner[0] * map.strides[0] % kChunkBytes != 0) {
    stop_kernel(kMisalignedAddress,
                formatted("starts a box at column {}, which is not a multiple of 16 bytes", box.corner[0]));
  }
  PlacedBox result = {map.chunks_at(box.corner), {}, map.rounds_to_tf32};
  check_shared(this_block(), box.shared, static_cast<int>(result.chunks.size()) * kChunkBytes, kAlignment);
  for (unsigned address = shared_address(box.shared); const TensorMap::Chunk& chunk : result.chunks) {
    if (chunk.bytes > 0) check_access(chunk.address, chunk.bytes);
    result.places.push_back(shared_pointer(swizzled(address, map.swizzle_bytes)));
    address += kChunkBytes;
  }
  return result;
}

// To the nearest, and to even.
Bytes rounded_to_tf32(const Bytes& bytes) {
  auto words = std::bit_cast<std::array<std::uint32_t, 4>>(bytes);
  for (std::uint32_t& word : words) {
    const bool is_nan = (word & 0x7fffffff) > 0x7f800000;
    word = (is_nan ? 0x7fffffff : word + 0xfff + (word >> 13 & 1)) & ~0x1fffU;
  }
  return std::bit_cast<Bytes>(words);
}

void load_into(int rank, PlacedBox box, void* barrier) {
  Block& block = block_of_rank(rank);
  Bytes poison;
  poison.fill(kPoison);
  for (char*& place : box.places) {
    place = static_cast<char*>(in_block(rank, place));
    write_async(block, place, poison.data(), kChunkBytes);
  }
  const int bytes = static_cast<int>(box.chunks.size()) * kChunkBytes;
  Mbarrier& counter = mbarrier_at(in_block(rank, barrier));
  this_cluster().transfers.push_back({&counter, bytes, [&block, box = std::move(box)] {
                                        for (std::size_t i = 0; i < box.chunks.size(); ++i) {
                                          Bytes chunk = {};
                                          std::copy_n(std::bit_cast<const char*>(box.chunks[i].address),
                                                      box.chunks[i].bytes, chunk.begin());
                                          if (box.rounds_to_tf32) chunk = rounded_to_tf32(chunk);
                                          write_async(block, box.places[i], chunk.data(), kChunkBytes);
                                        }
                                      }});
}

std::vector<Bytes> contents_of(const PlacedBox& box) {
  std::vector<Bytes> contents(box.places.size());
  for (std::size_t i = 0; i < contents.size(); ++i) std::memcpy(&contents[i], box.places[i], kChunkBytes);
  return contents;
}

}  // namespace

void check_global(const void* pointer, int bytes) {
  const auto address = std::bit_cast<cuda::Address>(pointer);
  if (address % bytes != 0) {
    stop_kernel(kMisalignedAddress,
                formatted("accesses {} bytes at {:#x}, which is not aligned", bytes, address));
  }
  check_access(address, bytes);
}

void check_store(const void* pointer, int bytes) {
  if (this_thread().reads_ahead) refuse("stores to global memory while it reads ahead");
  check_global(pointer, bytes);
}

void check_prefetch(const void* pointer) { check_allocated(std::bit_cast<cuda::Address>(pointer), 1); }

void cp_async(void* to, const void* from, bool is_present) {
  Bytes bytes = {};
  if (is_present) {
    check_global(from, kChunkBytes);
    std::memcpy(bytes.data(), from, kChunkBytes);
  }
  std::memset(to, kPoison, kChunkBytes);
  made(this_thread().copies).add([to, bytes] { std::memcpy(to, bytes.data(), kChunkBytes); });
}

void cp_async_commit_group() { ++made(this_thread().copies).committed; }
void cp_async_wait_group(int groups_left_pending) {
  made(this_thread().copies).complete_all_but(groups_left_pending);
}

void st_async(int rank, void* to, unsigned word, void* barrier) {
  void* const target = in_block(rank, to);
  std::memset(target, kPoison, sizeof(word));
  this_cluster().transfers.push_back({&mbarrier_at(in_block(rank, barrier)), sizeof(word),
                                      [target, word] { std::memcpy(target, &word, sizeof(word)); }});
}

void tma_load(const Box& box, void* barrier, unsigned blocks) {
  const PlacedBox own = placed(box);
  if (blocks == 0) blocks = 1U << (this_block().index % this_cluster().grid.cluster_size);
  for (; blocks != 0; blocks &= blocks - 1) load_into(std::countr_zero(blocks), own, barrier);
}

// TMA may read the box at any time until the wait, so it must hold the same at both ends of that.
void tma_store(const Box& box) {
  if (std::ranges::min(box.corner) < 0) refuse("stores a box that starts before its tensor");
  const PlacedBox own = placed(box);
  for (const char* place : own.places) check_async_read(place, kChunkBytes, "TMA");
  WorkGroups& stores = made(this_thread().stores);
  stores.add([contents = contents_of(own), own] {
    if (contents != contents_of(own)) refuse("stores a box that was overwritten before TMA had read it");
    this_cluster().global_writes.emplace_back([contents, chunks = own.chunks] {
      for (std::size_t i = 0; i < chunks.size(); ++i) {
        std::copy_n(contents[i].begin(), chunks[i].bytes, std::bit_cast<char*>(chunks[i].address));
      }
    });
  });
  ++stores.committed;
}

void tma_store_wait_read(int left_pending) {
  WorkGroups& stores = made(this_thread().stores);
  if (stores.has_more_than(left_pending)) this_cluster().yield_to_all();
  stores.complete_all_but(left_pending);
}

}  // namespace kiln::emulator
