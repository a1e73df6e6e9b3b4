// Giving up the GIL, and taking it on any thread, up to the interpreter's very end.
#pragma once

#include <nanobind/nanobind.h>

#include <functional>
#include <memory>

namespace kiln::python {

namespace nb = nanobind;

/// Releases the GIL for its own lifetime.
class WithoutGil {
 public:
  WithoutGil() : thread_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* thread_;
};

/// On any thread, with or without the GIL. Once the interpreter has ended, it does nothing. `work` must not
/// throw.
void with_gil(const std::function<void()>& work);

/// A reference that any thread may drop, with or without the GIL.
std::shared_ptr<void> keep(nb::object object);

}  // namespace kiln::python
