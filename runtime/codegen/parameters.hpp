// A kernel's parameters: the 8-byte words that its struct in templates/ lays out, and any tensor maps.
#pragma once

#include <array>
#include <bit>
#include <optional>
#include <string>
#include <vector>

#include "base/integers.hpp"
#include "kiln/scalar.hpp"

namespace kiln {

/// The buffer in which a step's launches and blocks pass results to each other.
constexpr int kScratchBuffer = -1;

struct Parameters {
  /// A word that is known only at launch.
  struct Relocation {
    enum class Content : std::uint8_t {
      address,  ///< Of byte `offset` in buffer `source`.
      integer,  ///< This and the next three: of the scalar argument `source`.
      real_part,
      imaginary_part,
      single_parts,  ///< Both, as f32.
      term,          ///< The real value of the term `source` of the program's Arithmetic.
      status_word,   ///< Where faults are reported.
      fault_site,    ///< The number of `sites[source]`.
      tag,           ///< Of prelude/mailbox.cuh.
    };

    Content content;
    int word;
    int source = 0;
    Int offset = 0;
    int window = -1;  ///< Once loaded: the buffer that `offset` counts in, if that is a window.

    bool operator==(const Relocation&) const = default;
  };

  /// Planes of rows, which TMA moves in swizzled boxes whose rows are 128 bytes long.
  struct TensorMap {
    Relocation address;
    int element_bytes;
    bool rounds_to_tf32;
    std::array<std::uint64_t, 3> extents;       ///< Columns, rows and planes.
    std::array<std::uint64_t, 2> byte_strides;  ///< Of rows and planes.
    int box_rows;

    bool operator==(const TensorMap&) const = default;
  };

  std::vector<std::uint64_t> words;
  std::vector<Relocation> relocations;
  std::vector<TensorMap> maps;
  std::vector<std::string> sites;  ///< Parts of the program, of which an empty one stands for the anchor.

  /// The first word of each parameter of a user's kernel. Kiln's own take all the words as one.
  std::optional<std::vector<int>> starts;

  void add(Int value) { words.push_back(static_cast<std::uint64_t>(value)); }

  void add_relocation(Relocation::Content content, int source = 0, Int offset = 0) {
    relocations.push_back({content, static_cast<int>(words.size()), source, offset});
    words.push_back(0);
  }

  bool operator==(const Parameters&) const = default;
};

inline std::uint64_t word_of(const Scalar& scalar, Parameters::Relocation::Content content) {
  using enum Parameters::Relocation::Content;
  if (content == integer) return scalar.integer();
  if (content == single_parts) return std::bit_cast<std::uint64_t>(std::complex<float>(scalar.number()));
  return std::bit_cast<std::uint64_t>(content == real_part ? scalar.number().real() : scalar.number().imag());
}

constexpr int kBoxRowBytes = 128;
constexpr std::size_t kMaxTensorMaps = 6;

/// Every driver takes 4 KB of parameters.
constexpr std::size_t kMaxParameterWords = 512;

}  // namespace kiln
