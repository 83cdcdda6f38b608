#include "python/native/gil.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>
#include <utility>

namespace caffe::python {
namespace {

std::atomic<int> computing_threads = 0;
thread_local PyThreadState* computing = nullptr;  // the thread's state, while it has no GIL

template <class Work>
auto or_sleep(const Work& work) {
  try {
    return work();
  } catch (...) {  // Python's C functions throw nothing but the end of the thread
    while (true) pause();
  }
}

void give_up_gil() {
  ++computing_threads;
  computing = PyEval_SaveThread();
}

void take_gil() {
  --computing_threads;
  or_sleep([] { PyEval_RestoreThread(std::exchange(computing, nullptr)); });
}

}  // namespace

OthersMayRun::OthersMayRun() { give_up_gil(); }
OthersMayRun::~OthersMayRun() { take_gil(); }

WithGil::WithGil() : was_computing_(computing != nullptr) {
  if (was_computing_) {
    take_gil();
  } else {
    state_ = or_sleep(PyGILState_Ensure);
  }
}

WithGil::~WithGil() { was_computing_ ? give_up_gil() : PyGILState_Release(state_); }

pybind11::object call(pybind11::handle function, const pybind11::tuple& arguments) {
  PyObject* result = or_sleep([&] { return PyObject_CallObject(function.ptr(), arguments.ptr()); });
  if (result == nullptr) throw pybind11::error_already_set();
  return pybind11::reinterpret_steal<pybind11::object>(result);
}

std::function<void()> callback(pybind11::handle function) {
  if (function.is_none()) return {};
  return [function] {
    const WithGil gil;
    call(function);
  };
}

void check_for_interrupt() {
  if (computing == nullptr) return;  // the engine's own threads get no signals
  const WithGil gil;
  if (PyErr_CheckSignals() != 0) throw pybind11::error_already_set();
}

void await_threads_at_exit() {
  pthread_atfork(nullptr, nullptr, [] { computing_threads = computing != nullptr ? 1 : 0; });
  Py_AtExit([] {
    while (computing_threads > 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  });
}

}  // namespace caffe::python
