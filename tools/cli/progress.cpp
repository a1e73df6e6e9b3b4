#include "tools/cli/progress.hpp"

#include <unistd.h>

#include <cmath>
#include <cstdio>

#include "base/formatted.hpp"

namespace kiln::cli {

Progress::Progress(std::string label, Int total)
    : label_(std::move(label)), total_(total), is_shown_(isatty(STDERR_FILENO) == 1) {
  draw();
}

void Progress::advance() {
  ++done_;
  draw();
}

void Progress::draw() const {
  constexpr Int kWidth = 30;
  if (total_ == 0) return show(label_);
  const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start_;
  const double left =
      spent.count() * static_cast<double>(total_ - done_) / static_cast<double>(std::max<Int>(done_, 1));
  show(formatted("{} [{:<{}}] {}/{}{}", label_, std::string(done_ * kWidth / total_, '#'), kWidth, done_,
                 total_, done_ > 0 ? formatted(", {} s left", std::ceil(left)) : ""));
}

void Progress::show(const std::string& line) const noexcept {
  if (is_shown_) static_cast<void>(std::fprintf(stderr, "\r\033[K%s", line.c_str()));
}

}  // namespace kiln::cli
