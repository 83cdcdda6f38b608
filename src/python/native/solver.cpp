#include "python/native/native.hpp"
#include "runtime/training.hpp"

namespace caffe::python {
namespace {

using Solver = std::shared_ptr<Training>;

Solver open_solver(const std::string& path, const std::string& overrides,
                   const std::vector<std::string>& removed, const Opening& how) {
  const OthersMayRun others_may_run;
  Settings settings = read_solver(path);
  if (!overrides.empty()) settings = settings.with(overrides, removed);
  if (how.seed && settings.integer("random_seed") < 0)
    settings = settings.with(concat("random_seed: ", *how.seed));
  const SolverOptions options{
      .run = how.run_options(), .stages = how.stages, .level = how.level, .force_cpu = !how.gpu};
  // A test that runs beside the training may need the GIL to end, and cannot get it during exit.
  const auto close = [has_test_thread = settings.has("test_device")](Training* training) {
    if (has_test_thread && Py_IsInitialized() == 0) return;
    const WithGil gil;
    const OthersMayRun test_may_end;
    delete training;
  };
  return {new Training(settings, options, how.script()), close};
}

// Holds the callbacks only during `work`: they refer to the solver, so keeping them would leak it.
void with_callbacks(Trainer& trainer, py::handle on_start, py::handle on_gradients_ready,
                    const std::function<void()>& work) {
  const OthersMayRun others_may_run;
  trainer.on_start = callback(on_start);
  trainer.on_gradients_ready = callback(on_gradients_ready);
  const std::shared_ptr<void> forget(
      nullptr, [&](void* /*nothing*/) { trainer.on_start = trainer.on_gradients_ready = {}; });
  work();
}

}  // namespace

void bind_solver(py::module_& module) {
  py::class_<Training, Solver>(module, "SolverHandle")
      .def(py::init(&open_solver))
      .def("nets",
           [](const Solver& solver) {
             std::vector<NetHandle> nets{
                 {{solver, &solver->trainer().net()}, true, nullptr, &solver->trainer()}};
             for (const auto& test : solver->trainer().test_nets())
               nets.push_back({{solver, test.get()}, false});
             return nets;
           })
      .def("iteration", [](Training& t) { return t.trainer().iteration(); })
      .def("learning_rate", [](Training& t) { return t.trainer().learning_rate(); })
      .def("change_settings",
           [](Training& t, const std::string& fields, const std::vector<std::string>& removed) {
             t.trainer().change_settings(fields, removed);
           })
      .def("step",
           [](Training& t, Index count, py::handle on_start, py::handle on_gradients_ready) {
             with_callbacks(t.trainer(), on_start, on_gradients_ready, [&] {
               for (Index i = 0; i < count; ++i) t.trainer().step();
             });
           })
      .def("solve",
           [](Training& t, py::handle on_start, py::handle on_gradients_ready) {
             with_callbacks(t.trainer(), on_start, on_gradients_ready,
                            [&] { t.trainer().solve({}); });
           })
      .def(
          "apply_update", [](Training& t) { t.trainer().apply_update(); }, WithoutGil())
      .def(
          "snapshot", [](Training& t) { t.trainer().snapshot(); }, WithoutGil())
      .def(
          "restore", [](Training& t, const std::string& path) { t.trainer().restore(path); },
          WithoutGil());
  module.attr("CHANGEABLE_SETTINGS") = Trainer::kChangeable;
  module.def("solver_text",
             [](const std::string& path) { return py::bytes(read_solver(path).print()); });
}

}  // namespace caffe::python
