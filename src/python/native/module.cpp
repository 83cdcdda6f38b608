#include <glog/logging.h>

#include "caffe/program.hpp"
#include "cli/console.hpp"
#include "core/host_limits.hpp"
#include "python/native/native.hpp"

namespace caffe::python {

Floats::Floats(const py::buffer& array, bool writable) : info_(array.request(writable)) {
  if (info_.format != py::format_descriptor<float>::format() ||
      PyBuffer_IsContiguous(info_.view(), 'C') == 0)
    throw py::value_error("the array must be float32 and C-contiguous");
}

RunOptions Opening::run_options() const {
  RunOptions options{.threads = threads, .gpu = gpu, .layer_types = python_layer_types(false)};
  options.avoided_kernels = avoided_kernels;
  return options;
}

Script Opening::script() const {
  return {optimize ? Access::kKept : Access::kEverything, keep, check_for_interrupt};
}

namespace {

// It is never destroyed at exit, when glog may be gone already.
cli::Console* console = nullptr;

void translate(std::exception_ptr thrown) {
  try {
    std::rethrow_exception(std::move(thrown));
  } catch (const py::builtin_exception&) {
    throw;
  } catch (const std::runtime_error& error) {
    // A message may quote a file name or a key that is not UTF-8.
    const py::object text = py::bytes(explain(error)).attr("decode")("utf-8", "backslashreplace");
    PyErr_SetObject(PyExc_RuntimeError, text.ptr());
  }
}

int run_command_line(std::vector<std::string> words) {
  std::vector<char*> arguments;
  arguments.reserve(words.size());
  for (std::string& word : words) arguments.push_back(word.data());
  delete std::exchange(console, nullptr);  // the program opens its own
  return run_program(static_cast<int>(words.size()), arguments.data(), python_layer_types(true));
}

}  // namespace
}  // namespace caffe::python

PYBIND11_MODULE(_caffe, module) {
  using namespace caffe;
  using namespace caffe::python;
  if (!google::IsGoogleLoggingInitialized()) console = new cli::Console("caffe");
  await_threads_at_exit();
  py::register_local_exception_translator(translate);

  module.attr("version") = CAFFE_VERSION;
  module.def("layer_types", [] { return LayerRegistry().types(); });
  module.def("run_command_line", run_command_line, WithoutGil());
  module.def("log", [](const std::string& message) { LOG(INFO) << message; });
  module.def("show_log_from", [](int severity) {
    console != nullptr ? console->show_from(severity) : void(FLAGS_minloglevel = severity);
  });

  py::class_<Memory>(module, "Memory", py::buffer_protocol()).def_buffer([](const Memory& memory) {
    return py::buffer_info(memory.values, memory.count);
  });
  py::class_<Opening>(module, "Opening")
      .def(py::init<>())
      .def_readwrite("threads", &Opening::threads)
      .def_readwrite("avoided_kernels", &Opening::avoided_kernels)
      .def_readwrite("gpu", &Opening::gpu)
      .def_readwrite("optimize", &Opening::optimize)
      .def_readwrite("seed", &Opening::seed)
      .def_readwrite("level", &Opening::level)
      .def_readwrite("stages", &Opening::stages)
      .def_readwrite("keep", &Opening::keep);
  bind_layers(module);
  bind_net(module);
  bind_solver(module);
  bind_images(module);
  bind_drawing(module);
}
