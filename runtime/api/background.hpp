#pragma once

#include <atomic>
#include <functional>
#include <future>

namespace kiln {

/// Work on threads of its own, which ends with this object, or before `exit` destroys the statics that it
/// uses.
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

  /// For an `exit` on another thread than the main one, which meets the latest statics first. NVRTC makes its
  /// own as it compiles.
  static void stop_before_present_statics();

 private:
  std::atomic<bool> is_stopping_ = false;
};

}  // namespace kiln
