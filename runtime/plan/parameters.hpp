// A kernel's parameters: the 8-byte words that its struct in templates/ lays out, and any tensor maps.
#pragma once

#include <array>
#include <bit>
#include <optional>
#include <string>
#include <vector>

#include "kiln/scalar.hpp"
#include "runtime/core/integers.hpp"

namespace kiln {

/// The buffer in which a step's blocks pass results to each other.
constexpr int kScratchBuffer = -1;

/// A place in the scratch buffer that is settled once other planners have taken theirs.
constexpr int kLateScratch = -4;

struct Parameters {
  /// A word that is known only at launch.
  struct Blank {
    enum class Content : std::uint8_t {
      address,  ///< Of byte `offset` in buffer `source`.
      integer,  ///< This and the next three: of the scalar argument `source`.
      real_part,
      imaginary_part,
      single_parts,  ///< Both, as f32.
      term,          ///< The real value of the term `source` of the program's Arithmetic.
      status_word,   ///< Where faults are reported.
      fault_site,    ///< The number of `sites[source]`.
      seal,          ///< Of prelude/post.cuh.
    };

    Content content;
    int word;
    int source = 0;
    Int offset = 0;
    int window = -1;  ///< Once loaded: the buffer that `offset` counts in, if that is a window.
  };

  /// Planes of rows, which TMA moves in swizzled boxes whose rows are 128 bytes long.
  struct TensorMap {
    Blank address;
    int element_bytes;
    bool rounds_to_tf32;
    std::array<std::uint64_t, 3> extents;       ///< Columns, rows and planes.
    std::array<std::uint64_t, 2> byte_strides;  ///< Of rows and planes.
    int box_rows;
  };

  std::vector<std::uint64_t> words;
  std::vector<Blank> blanks;
  std::vector<TensorMap> maps;
  std::vector<std::string> sites;  ///< Parts of the program, of which an empty one stands for the anchor.

  /// The first word of each parameter of a user's kernel. Kiln's own take all the words as one.
  std::optional<std::vector<int>> starts;

  void add(Int value) { words.push_back(static_cast<std::uint64_t>(value)); }

  void add_blank(Blank::Content content, int source = 0, Int offset = 0) {
    blanks.push_back({content, static_cast<int>(words.size()), source, offset});
    words.push_back(0);
  }
};

inline std::uint64_t word_of(const Scalar& scalar, Parameters::Blank::Content content) {
  using enum Parameters::Blank::Content;
  if (content == integer) return scalar.integer();
  if (content == single_parts) return std::bit_cast<std::uint64_t>(std::complex<float>(scalar.number()));
  return std::bit_cast<std::uint64_t>(content == real_part ? scalar.number().real() : scalar.number().imag());
}

constexpr int kBoxRowBytes = 128;
constexpr std::size_t kMaxTensorMaps = 5;

/// Every driver takes 4 KB of parameters.
constexpr std::size_t kMaxParameterWords = 512;

}  // namespace kiln
