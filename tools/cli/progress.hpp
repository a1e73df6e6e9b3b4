#pragma once

#include <chrono>
#include <string>

#include "base/integers.hpp"

namespace kiln::cli {

/// One line on stderr, if that is a terminal. It is erased in the end.
class Progress {
 public:
  /// With a total of 0, it shows only the label.
  explicit Progress(std::string label, Int total = 0);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { show(""); }

  void advance();

 private:
  void draw() const;
  void show(const std::string& line) const noexcept;

  const std::string label_;
  const Int total_;
  const bool is_shown_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  Int done_ = 0;
};

}  // namespace kiln::cli
