// The module caffe._caffe. It deals in the buffer protocol, and so works with any NumPy.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "exec/executor.hpp"
#include "python/native/gil.hpp"
#include "runtime/runtime.hpp"

namespace caffe {
class Trainer;
}  // namespace caffe

namespace caffe::python {

namespace py = pybind11;
using WithoutGil = py::call_guard<OthersMayRun>;
using Sizes = std::vector<Index>;

/// Floats that Python may look at for as long as it likes.
struct Memory {
  std::shared_ptr<void> owner;
  float* values;
  Index count;
};

/// The floats of a C-contiguous array, for the time of a call.
class Floats {
 public:
  explicit Floats(const py::buffer& array, bool writable = false);

  float* data() const { return static_cast<float*>(info_.ptr); }
  Shape shape() const { return Shape(Sizes(info_.shape.begin(), info_.shape.end())); }
  View<const float> view() const { return {shape(), data()}; }

 private:
  py::buffer_info info_;
};

/// How a net or solver is opened.
struct Opening {
  int threads = 0;
  std::vector<std::string> avoided_kernels;
  std::optional<int> gpu;
  bool optimize = false;
  std::optional<std::uint64_t> seed;
  std::optional<int> level;
  std::vector<std::string> stages, keep;

  RunOptions run_options() const;
  Script script() const;
};

/// A net that a script has opened itself.
struct ScriptNet;

/// An executor, whose pointer also keeps its net or solver alive.
struct NetHandle {
  std::shared_ptr<Executor> net;
  bool updates_statistics;
  ScriptNet* opened = nullptr;  ///< absent in a solver's net
  Trainer* trainer = nullptr;   ///< for a solver's train net
};

/// With `as_errors`, a layer's exception becomes an Error with its traceback.
LayerTypes python_layer_types(bool as_errors);

/// The caffe.layer.Adapter that a layer calls; None if it is not a Python layer.
py::object adapter_of(Layer& layer);

void bind_layers(py::module_& module);
void bind_net(py::module_& module);
void bind_solver(py::module_& module);
void bind_images(py::module_& module);
void bind_drawing(py::module_& module);

}  // namespace caffe::python
