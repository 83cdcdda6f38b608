// Python's global lock. When the interpreter exits, it ends a daemon thread that asks for the lock
// by unwinding its stack, which aborts in C++. With these, such a thread sleeps instead.
#pragma once

#include <pybind11/pybind11.h>

#include <functional>

namespace caffe::python {

/// While it lives, the thread computes without the GIL.
class OthersMayRun {
 public:
  OthersMayRun();
  OthersMayRun(const OthersMayRun&) = delete;
  OthersMayRun& operator=(const OthersMayRun&) = delete;
  ~OthersMayRun();
};

/// While it lives, the thread has the GIL, whether or not it had it before.
class WithGil {
 public:
  WithGil();
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil();

 private:
  bool was_computing_;
  PyGILState_STATE state_{};
};

/// Calls Python code, which may give up the GIL at any time.
pybind11::object call(pybind11::handle function,
                      const pybind11::tuple& arguments = pybind11::tuple());

/// For the engine to call during a pass; empty for None. The function must outlive the result.
std::function<void()> callback(pybind11::handle function);

/// Raises a pending KeyboardInterrupt.
void check_for_interrupt();

/// Makes the process wait at its exit until no thread computes, since libraries are destroyed then.
void await_threads_at_exit();

}  // namespace caffe::python
