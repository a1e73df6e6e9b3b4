// An application's own CUDA code, for its programs to call. docs/user-kernels.md has examples.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "kiln/export.h"

namespace kiln {

namespace detail {
struct UserCodeState;
}

struct SourceFile {
  std::string name;  ///< As `#include` spells it and as errors cite it, such as "lib/noise.cuh".
  std::string text;
};

/// A pointwise function, which fuses like Kiln's own: `template <class T> __device__ T name(T x, ...)`.
struct UserFunction {
  std::string name;
  int arity = 1;
  SourceFile source;
  std::vector<SourceFile> headers = {};

  /// Without this, integers and bools reach it as f32. Halves and fp8 always do.
  bool takes_integers = false;
};

/// `extern "C" __global__ void name(...)`, which the statement `name(..., grid=G, block=B)` launches.
struct UserKernel {
  std::string name;

  /// What it takes, such as "const T* x, T* y, i64 n". A type is a dtype, or one of `parameters`.
  std::string arguments;

  SourceFile source;
  std::vector<SourceFile> headers = {};

  /// Types and constants that are declared before the source. A launch gives their values by name, or a
  /// type by way of its tensors.
  std::vector<std::string> parameters = {};
};

/// Either of them, checked. The source itself is first read when a program needs it.
class KILN_API UserCode {
 public:
  UserCode(UserFunction function);
  UserCode(UserKernel kernel);

  // Moving copies, so that none is ever without a value.
  UserCode(const UserCode&) = default;
  UserCode& operator=(const UserCode&) = default;
  ~UserCode() = default;

  bool operator==(const UserCode& other) const;

 private:
  friend struct detail::UserCodeState;
  std::shared_ptr<const detail::UserCodeState> state_;
};

}  // namespace kiln
