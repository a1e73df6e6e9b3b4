// A stack of its own for each emulated thread, and the switch between those.
#pragma once

namespace kiln::emulator {

class Fiber {
 public:
  /// The first `resume` calls `body`.
  explicit Fiber(void (*body)());
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber();

  /// Runs it until it suspends or leaves. No fiber may call this.
  void resume();

  /// These are for the running fiber. One that leaves runs no destructor.
  void suspend();
  [[noreturn]] static void leave();

  struct Stack;

 private:
  Stack* stack_;
  bool has_started_ = false;
};

}  // namespace kiln::emulator
