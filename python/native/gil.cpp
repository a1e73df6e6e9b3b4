#include "python/native/gil.hpp"

#include <unistd.h>

namespace kiln::python {
namespace {

// An interpreter that is ending answers a request for the GIL with pthread_exit, and unwinding a destructor
// aborts the process. The thread sleeps instead, as it does from Python 3.14.
template <class Take>
void take_gil(Take take) {
  struct Sleeper {
    bool has_gil = false;
    ~Sleeper() {
      while (!has_gil) pause();
    }
  } sleeper;
  take();
  sleeper.has_gil = true;
}

// Kept out of line, since a caller that cannot throw would not run the sleeper's destructor.
[[gnu::noinline]] void restore(PyThreadState* thread) {
  take_gil([&] { PyEval_RestoreThread(thread); });
}

void drop(void* object) {
  with_gil([&] { Py_DECREF(static_cast<PyObject*>(object)); });
}

}  // namespace

[[gnu::noinline]] void with_gil(const std::function<void()>& work) {
  if (!nb::is_alive() || Py_IsInitialized() == 0) return;
  PyGILState_STATE state = PyGILState_UNLOCKED;
  take_gil([&] { state = PyGILState_Ensure(); });
  work();
  PyGILState_Release(state);
}

WithoutGil::~WithoutGil() { restore(thread_); }

std::shared_ptr<void> keep(nb::object object) { return {object.release().ptr(), drop}; }

}  // namespace kiln::python
