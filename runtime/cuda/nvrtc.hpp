#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/cuda/api.hpp"

namespace kiln::cuda {

/// Both strings end in a null character.
struct Header {
  std::string_view name;
  std::string_view text;
};

struct Compilation {
  std::string object;
  std::string ptx;
  std::string log;
};

constexpr int kOldestMajor = 12;

/// Stands for the driver's major version where there is no driver to suit. A lookup tries each up to it.
constexpr int kAnyMajor = 20;

/// As errors and line information have it.
std::string generated_file_name(const std::string& name, std::string_view source);

struct Nvrtc : NvrtcApi {
  std::string path;
  std::string object_format;
  int major = 0;
  int minor = 0;
  std::vector<int> archs;

  std::string origin;                    ///< As in NvrtcPlace.
  std::vector<std::string> passed_over;  ///< What is wrong with each that came before it.
  std::string builtins_problem;          ///< Empty if the library that it needs to compile was found.

  /// Loads `setting`, or else KILN_NVRTC, or else searches for one whose cubins a driver of `driver_major`
  /// loads. It prefers one that knows `arch`, if that is given.
  static Nvrtc load(const std::string& setting, int driver_major, int arch = 0);

  /// `arch`, or else an older one whose cubins run on it, or else 0.
  int nearest_arch(int arch) const;

  std::string version() const { return std::to_string(major) + "." + std::to_string(minor); }

  /// `is_chip_specific` adds the "a" of sm_90a.
  Compilation compile(const std::string& name, const std::string& source, std::span<const Header> headers,
                      int arch, bool is_chip_specific, std::span<const char* const> options) const;
};

}  // namespace kiln::cuda
