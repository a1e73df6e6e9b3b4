// A Llama, as calls of three programs.
#pragma once

#include <functional>
#include <kiln/kiln.hpp>

#include "config.hpp"

namespace llama {

constexpr Int kPageSize = 64;
constexpr Int kMostChunkTokens = 2048;  ///< A longer prompt is prefilled in chunks.
constexpr Int kMostSequences = 32;

/// Where the model's calls go: to the GPU, or into a workload.
class Device {
 public:
  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  virtual kiln::Tensor empty(kiln::DType dtype, const kiln::Dims& shape) = 0;
  virtual void upload(const kiln::Tensor& to, const void* from) = 0;
  virtual void run(std::string_view program, const kiln::Arguments& arguments) = 0;
};

/// Fills a tensor of bf16 with the weights that a checkpoint has under that name.
using Fill = std::function<void(const std::string& name, const kiln::Tensor& to)>;

/// These two are what a Fill can use.
void convert(Device& device, const kiln::Tensor& to, const kiln::Tensor& from);
void randomize(Device& device, const kiln::Tensor& to, Int seed);

/// The weights are constants, so wait for the device before the first step.
struct Weights {
  Weights(Device& device, const Config& config, bool is_int4, const Fill& fill);

  bool is_quantised;
  kiln::Arguments embedding, head;
  std::vector<kiln::Arguments> layers;
};

struct Sampling {
  Int seed = 0;
  double temperature = 0;
  Int top_k = 50;
  double top_p = 1;
};

/// Sequences that are continued together, with their paged cache. All their state is on the device.
class Batch {
 public:
  /// Each prompt gets room for `new_tokens` more.
  Batch(Device& device, const Config& config, const Weights& weights,
        const std::vector<std::vector<Int>>& prompts, Int new_tokens, const Sampling& sampling);

  /// Reads `count` tokens of a prompt from `first` on, and with its last draws the next.
  void prefill(Int sequence, Int first, Int count);

  /// Draws a token for each sequence. Its calls are the same each time, so a graph can hold them.
  void decode();

  kiln::Tensor text;    ///< i32[sequences, positions]: the prompts, and what has been drawn.
  kiln::Tensor logits;  ///< f32[sequences, vocabulary], of the last draw.

 private:
  void step(Int first_sequence, Int sequences, Int tokens, bool draws);

  Device& device_;
  const Config& config_;
  const Weights& weights_;
  Sampling sampling_;
  std::vector<Int> prompt_lengths_;
  kiln::Tensor lengths_, pages_;
  std::vector<kiln::Tensor> caches_;
};

}  // namespace llama
