#pragma once

#include <string>
#include <variant>
#include <vector>

#include "kiln/scalar.hpp"
#include "kiln/tensor.hpp"
#include "kiln/user_code.hpp"

namespace kiln {

using Value = std::variant<Tensor, Scalar>;

struct Argument {
  std::string name;
  Value value;
};

using Arguments = std::vector<Argument>;

/// A tensor without its address.
struct TensorSpec {
  DType dtype = f32;
  Dims shape;
  Dims strides = {};  ///< In elements; empty for row-major order.
  int align = 16;     ///< A power of two that divides the address. More than 16 gains nothing.

  /// As Tensor::constant declares. A launch then takes any tensor for one.
  bool is_constant = false;
};

struct Options {
  /// On sm_90 and later, lets a kernel's launch overlap the end of the kernel before it.
  /// KILN_NO_DEPENDENT_LAUNCH=1 turns it off for every call.
  bool dependent_launch = true;

  /// Which of each planner's candidates to run. 0 is the tuned one, or else the best guess; any number beyond
  /// the last picks the last, which is the general kernel. The others differ between releases.
  int candidate = 0;

  /// Compiles extents and strides into each kernel, which then serves those alone.
  bool exact_shapes = false;

  /// Lets f32 division, roots and functions be approximate, fuses products with sums, and flushes subnormals.
  bool fast_math = false;

  /// Runs the kernels that other architectures get: without wgmma, TMA or clusters.
  bool portable = false;

  /// Lets profilers and sanitizers name the templates' lines. KILN_LINE_INFO=1 sets it for every call.
  bool line_info = false;

  /// Makes the bits of a row's result depend on that row's inputs alone: not on the batch, the layout or
  /// tunings. A call for which that cannot be kept is refused.
  bool batch_invariant = false;
};

/// Two tensor arguments that may share memory.
struct Overlap {
  std::string first;
  std::string second;
  bool same_address = false;  ///< Their first elements coincide, which allows updates in place.
};

/// All that decides which kernels a call runs. It holds no pointers.
struct Signature {
  struct Parameter {
    std::string name;
    /// Of a scalar only the kind counts, unless the program uses it as an extent, an axis or an index.
    std::variant<TensorSpec, Scalar> type;
  };

  std::string program;
  std::vector<Parameter> parameters = {};
  std::vector<Overlap> overlaps = {};
  Options options = {};

  /// What the program may call besides what Runtime::define was given, and in place of that.
  std::vector<UserCode> user_code = {};
};

}  // namespace kiln
