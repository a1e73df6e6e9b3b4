// Calls of attention in each layout of its arguments, and their results in f64.
#pragma once

#include "tests/support/harness.hpp"

namespace kiln::test {

struct AttentionCase {
  enum class Keys : std::uint8_t { dense, with_lengths, paged, ragged };

  Dims queries, keys;  ///< Of each sequence.
  Int heads = 2, key_heads = 1;
  Int head_size = 64, value_size = head_size;
  DType dtype = f16, cache_dtype = dtype;
  Keys layout = Keys::dense;
  Int page_size = 16;
  bool has_ragged_queries = false;
  bool has_offsets = false;     ///< In place of the lengths of whatever is ragged.
  bool has_heads_last = false;  ///< In memory, the heads of a token lie side by side.
  bool is_causal = false;
  Int window = 0;
  bool has_sinks = false;

  /// More keywords as text, what they read, and what they make of a scaled score. A masked one is -inf.
  std::string keywords = {};
  Inputs tables = {};
  std::function<double(double s, Int b, Int h, Int i, Int j)> score = {};
};

/// All that no query may see is NaN, and unused entries of the table of pages are out of range.
struct AttentionCall {
  explicit AttentionCall(const AttentionCase& given);

  HostArray& argument(const std::string& name);

  std::string text;  ///< Without its closing bracket.
  Inputs inputs;
  HostArray output = {f32, {}}, lse = {f32, {}};
};

Tolerance tolerance_of_attention(DType dtype);

/// Checks both results, with each candidate.
void check_attention(const AttentionCase& given);

}  // namespace kiln::test
