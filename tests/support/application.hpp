// What an application does with the driver, beside Kiln.
#pragma once

#include "runtime/cuda/context.hpp"
#include "tests/support/harness.hpp"
#include "tools/support/devices.hpp"

namespace kiln::test {

const cuda::Driver& driver();
void ok(cuda::Status status);
cuda::ContextHandle current_context();

/// The emulator, even beside a GPU: it counts its memory, and has two devices.
Settings emulated(int device = 0);

/// Work that was captured in global mode.
class Recording {
 public:
  Recording(const cuda::Driver& used, const Stream& stream, const std::function<void()>& work);
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording() { driver_.cuGraphExecDestroy(exec_); }

  void replay() const { ok(driver_.cuGraphLaunch(exec_, stream_.handle())); }

 private:
  const cuda::Driver& driver_;
  cuda::ContextScope scope_;
  Stream stream_;
  cuda::GraphExec exec_ = nullptr;
};

/// Holds a stream of a real GPU with a running kernel, until it is opened or half a minute has passed.
class Gate {
 public:
  explicit Gate(const Stream& stream);
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate() { open(); }

  void open() const;

  /// False once anything has waited for it.
  bool is_holding() const { return !end_.is_reached(); }

 private:
  cuda::StatusWord flag_;
  Event end_;
};

}  // namespace kiln::test
