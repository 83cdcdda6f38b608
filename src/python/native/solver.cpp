#include "python/native/native.hpp"
#include "runtime/training.hpp"

namespace caffe::python {
namespace {

using Solver = std::shared_ptr<Training>;
using Callback = std::function<void()>;

Solver open_solver(const std::string& path, const std::string& overrides, const Opening& how) {
  Settings settings = read_solver(path);
  if (!overrides.empty()) settings = settings.with(overrides);
  if (how.seed && settings.integer("random_seed") < 0)
    settings = settings.with(concat("random_seed: ", *how.seed));
  const SolverOptions options{
      .run = how.run_options(), .stages = how.stages, .level = how.level, .force_cpu = !how.gpu};
  // A test that runs beside the training may need the GIL to end.
  return {new Training(settings, options, how.script()), [](Training* training) {
            std::optional<py::gil_scoped_release> others_may_run;
            if (PyGILState_Check() != 0) others_may_run.emplace();
            delete training;
          }};
}

// Holds the callbacks only during `work`: they refer to the solver, so keeping them would leak it.
void with_callbacks(Trainer& trainer, const Callback& on_start, const Callback& on_gradients_ready,
                    const Callback& work) {
  trainer.on_start = on_start;
  trainer.on_gradients_ready = on_gradients_ready;
  const std::shared_ptr<void> forget(
      nullptr, [&](void* /*nothing*/) { trainer.on_start = trainer.on_gradients_ready = {}; });
  work();
}

}  // namespace

void bind_solver(py::module_& module) {
  py::class_<Training, Solver>(module, "Solver")
      .def(py::init(&open_solver), WithoutGil())
      .def("nets",
           [](const Solver& solver) {
             std::vector<NetHandle> nets{{{solver, &solver->trainer().net()}, true}};
             for (const auto& test : solver->trainer().test_nets())
               nets.push_back({{solver, test.get()}, false});
             return nets;
           })
      .def("iteration", [](Training& t) { return t.trainer().iteration(); })
      .def(
          "step",
          [](Training& t, Index count, const Callback& on_start,
             const Callback& on_gradients_ready) {
            with_callbacks(t.trainer(), on_start, on_gradients_ready, [&] {
              for (Index i = 0; i < count; ++i) t.trainer().step();
            });
          },
          WithoutGil())
      .def(
          "solve",
          [](Training& t, const Callback& on_start, const Callback& on_gradients_ready) {
            with_callbacks(t.trainer(), on_start, on_gradients_ready,
                           [&] { t.trainer().solve({}); });
          },
          WithoutGil())
      .def(
          "apply_update", [](Training& t) { t.trainer().apply_update(); }, WithoutGil())
      .def(
          "snapshot", [](Training& t) { t.trainer().snapshot(); }, WithoutGil())
      .def(
          "restore", [](Training& t, const std::string& path) { t.trainer().restore(path); },
          WithoutGil());
  module.def("solver_text",
             [](const std::string& path) { return py::bytes(read_solver(path).print()); });
}

}  // namespace caffe::python
