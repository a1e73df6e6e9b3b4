#pragma once

#include <string>
#include <vector>

namespace kiln::cuda {

/// A shared library that stays loaded for the rest of the process.
class Library {
 public:
  explicit Library(const std::string& path);

  /// Why the library or one of its symbols could not be loaded; empty if all is well.
  const std::string& problem() const { return problem_; }

  template <class Pointer>
  void resolve(Pointer& pointer, const char* symbol) {
    pointer = reinterpret_cast<Pointer>(require(symbol));
  }

  /// Null if the library lacks it, which is no problem.
  template <class Pointer>
  void resolve_if_present(Pointer& pointer, const char* symbol) const {
    pointer = reinterpret_cast<Pointer>(find(symbol));
  }

  /// The file that the loader chose.
  std::string path() const;

  /// What a driver loads or a compiler emits: "cubin", unless the library exports kilnObjectFormat.
  std::string object_format() const;

 private:
  void* find(const char* symbol) const;
  void* require(const char* symbol);

  void* handle_;
  std::string problem_;
};

/// The folder of the program or shared library that Kiln is linked into.
std::string own_folder();

}  // namespace kiln::cuda
