#pragma once

#include <sys/types.h>

#include <atomic>
#include <functional>
#include <future>
#include <mutex>
#include <vector>

namespace kiln {

/// Work on threads of its own, which ends with this object.
class Background {
 public:
  Background() = default;
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;
  ~Background() { stop(); }

  /// To drop the future neither waits for the work nor stops it.
  std::shared_future<void> start(std::function<void()> work);

  /// Sets `is_stopping`, for good, and waits for the work to notice.
  void stop() noexcept;
  const std::atomic<bool>& is_stopping() const { return is_stopping_; }

 private:
  struct Task {
    std::shared_future<void> end;
    pid_t process;
  };

  std::atomic<bool> is_stopping_ = false;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Task>> tasks_;
};

}  // namespace kiln
