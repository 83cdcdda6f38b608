// A C++17 program written against release 0.1. It uses every function, class and field of the
// public headers, and writes its files into the working folder.
#include <caffe/array.hpp>
#include <caffe/caffe.hpp>
#include <caffe/custom_layer.hpp>
#include <caffe/error.hpp>
#include <caffe/net.hpp>
#include <caffe/net_variant.hpp>
#include <caffe/options.hpp>
#include <caffe/program.hpp>
#include <caffe/solver.hpp>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <sstream>
#include <type_traits>
#include <utility>

#define CHECK(condition) check(condition, #condition, __LINE__)

namespace {

using Floats = std::vector<float>;
using Names = std::vector<std::string>;
using std::filesystem::exists;

void check(bool holds, const char* condition, int line) {
  if (holds) return;
  std::cerr << "client.cpp:" << line << ": " << condition << " does not hold\n";
  std::exit(1);
}

template <class Work>
bool throws_error(const Work& work) {
  static_assert(std::is_base_of_v<std::runtime_error, caffe::Error>);
  try {
    work();
  } catch (const caffe::Error& error) {
    return *error.what() != '\0';
  }
  return false;
}

// y = w x, for one learned w that starts at the layer's param_str.
class Gain : public caffe::CustomLayer {
 public:
  explicit Gain(const caffe::LayerInfo& info) : first_(std::stof(info.param_str)) {
    CHECK(info.name == "gain" && info.module == "mine" && info.layer == "Gain");
    CHECK(info.phase == caffe::NetPhase::kTrain || info.phase == caffe::NetPhase::kTest);
    CHECK(info.rank == 0 && info.ranks == 1);
  }

  void setup(const caffe::Blobs& /*bottom*/, const caffe::Blobs& /*top*/) override {
    blobs.push_back(std::make_shared<caffe::Blob>(caffe::Shape{1}));
    *blobs[0]->data() = first_;
  }
  void reshape(const caffe::Blobs& bottom, const caffe::Blobs& top) override {
    top[0]->reshape(bottom[0]->shape());
  }
  void forward(const caffe::Blobs& bottom, const caffe::Blobs& top) override {
    for (caffe::Index i = 0; i < top[0]->count(); ++i)
      top[0]->data()[i] = *blobs[0]->data() * bottom[0]->data()[i];
  }
  void backward(const caffe::Blobs& top, const std::vector<bool>& propagate_down,
                const caffe::Blobs& bottom) override {
    for (caffe::Index i = 0; i < top[0]->count(); ++i) {
      *blobs[0]->diff() += top[0]->diff()[i] * bottom[0]->data()[i];
      if (propagate_down[0]) bottom[0]->diff()[i] = *blobs[0]->data() * top[0]->diff()[i];
    }
  }

 private:
  float first_;
};

// It has only the methods that a layer must have.
class Ones : public caffe::CustomLayer {
 public:
  void reshape(const caffe::Blobs& /*bottom*/, const caffe::Blobs& top) override {
    top[0]->reshape({1, 1});
  }
  void forward(const caffe::Blobs& /*bottom*/, const caffe::Blobs& top) override {
    *top[0]->data() = 1;
  }
};

caffe::LayerTypes layer_types() {
  return {{"Gain", [](const caffe::LayerInfo& info) { return std::make_unique<Gain>(info); }},
          {"Ones", [](const caffe::LayerInfo& /*info*/) { return std::make_unique<Ones>(); }}};
}

void write_files() {
  const std::string gain = R"(
    layer { name: "gain" type: "Gain" bottom: "x" top: "h"
            python_param { module: "mine" layer: "Gain" param_str: "2" } })";
  std::ofstream("deploy.prototxt") << R"(force_backward: true
    layer { name: "x" type: "Input" top: "x" input_param { shape { dim: [1, 2] } } })"
                                   << gain << R"(
    layer { name: "y" type: "InnerProduct" bottom: "h" top: "y"
            inner_product_param { num_output: 1 bias_term: false }
            include { phase: TRAIN stage: "full" min_level: 1 } })";
  std::ofstream("memory.prototxt") << R"(
    layer { name: "data" type: "MemoryData" top: "x" top: "label"
            memory_data_param { batch_size: 1 channels: 1 height: 1 width: 1 } }
    layer { name: "loss" type: "EuclideanLoss" bottom: "x" bottom: "label" top: "loss" })";
  std::ofstream("train.prototxt") << R"(layer { name: "x" type: "Ones" top: "x" })" << gain << R"(
    layer { name: "loss" type: "EuclideanLoss" bottom: "h" bottom: "x" top: "loss" })";
  std::ofstream("solver.prototxt") << R"(net: "train.prototxt"
    base_lr: 0.5 lr_policy: "fixed" max_iter: 5 snapshot_prefix: "run")";
}

void use_arrays() {
  static_assert(std::is_same_v<caffe::Index, std::int64_t>);
  const caffe::Shape shape{2, 3, 4};
  CHECK(caffe::Shape().rank() == 0 && caffe::Shape().count() == 1);
  CHECK(shape == caffe::Shape(std::vector<caffe::Index>{2, 3, 4}));
  CHECK(shape.rank() == 3 && shape[1] == 3 && shape.sizes().back() == 4);
  CHECK(shape.count() == 24 && shape.count(1, 3) == 12 && shape.axis(-1) == 2);
  CHECK(shape.with(0, 5) != shape && shape.slice(1, 3) == caffe::Shape({3, 4}));
  CHECK(throws_error([&] { shape.axis(3); }));
  CHECK(std::string(caffe::Error("mine").what()) == "mine");
  std::ostringstream text;
  text << shape << ' ' << caffe::Shape();
  CHECK(text.str() == "2x3x4 scalar");

  caffe::Blob blob;
  CHECK(blob.count() == 0);
  blob.reshape(shape);
  const std::shared_ptr<void> memory = blob.memory();
  CHECK(memory && blob.shape() == shape && blob.data()[23] == 0 && blob.diff()[23] == 0);
}

caffe::RunOptions run_options() {
  caffe::GpuOptions on_gpu;
  CHECK(!on_gpu.precision && !on_gpu.deterministic && on_gpu.workspace_bytes == 1U << 30);
  for (const caffe::Precision precision :
       {caffe::Precision::kFp32, caffe::Precision::kTf32, caffe::Precision::kBf16})
    on_gpu = {precision, true, 1U << 20};

  const caffe::RunOptions defaults;
  CHECK(defaults.threads == 0 && defaults.optimize && !defaults.gpu && !defaults.on_gpu.precision);
  CHECK(defaults.cache_bytes == 512U << 20 && defaults.avoided_kernels.empty());
  CHECK(!defaults.memory_limit && defaults.layer_types.empty());
  // C++17 initializes fields by position, so their order is part of the interface.
  return {1, true, std::nullopt, on_gpu, 1U << 20, {"winograd"}, 1U << 30, layer_types()};
}

void use_net() {
  const caffe::NetOptions defaults;
  CHECK(defaults.variant.phase == caffe::NetPhase::kTest && !defaults.variant.level);
  CHECK(defaults.variant.stages.empty() && defaults.run.optimize && defaults.keep.empty() &&
        defaults.seed == 0);
  const caffe::NetOptions options{
      caffe::NetVariant{caffe::NetPhase::kTrain, 1, {"full"}}, run_options(), {"h"}, 7};
  caffe::Net opened("deploy.prototxt", options);
  caffe::Net net(std::move(opened));
  const caffe::Net& view = net;
  CHECK(view.inputs() == Names{"x"} && view.outputs() == Names{"y"});
  CHECK(view.layers_with_parameters() == Names({"gain", "y"}));

  net.set_parameter("y", 0, {{1, 2}, {3, 4}});
  net.set_input("x", caffe::Array{{2, 2}, {1, 2, 0, 1}});
  CHECK(net.forward() == 0);
  CHECK(view.blob("h").values == Floats({2, 4, 0, 2}));
  CHECK(view.blob("y").shape == caffe::Shape({2, 1}) && view.blob("y").values == Floats({22, 8}));
  net.set_gradient("y", {{2, 1}, {1, 0}});
  net.backward();
  CHECK(view.gradient("x").values == Floats({6, 8, 0, 0}));
  CHECK(view.parameter_gradients("gain").at(0).values == Floats{11});
  net.clear_parameter_gradients();
  CHECK(view.parameter_gradients("y").at(0).values == Floats({0, 0}));

  view.save_weights("net.caffemodel");
  net = caffe::Net("deploy.prototxt", options);
  net.load_weights("net.caffemodel");
  CHECK(view.parameters("y").at(0).values == Floats({3, 4}));

  caffe::Net memory("memory.prototxt");
  memory.set_input_arrays({{1, 1, 1, 1}, {5}}, {{1}, {1}});
  CHECK(memory.forward() == 8);
  CHECK(throws_error([] { caffe::Net("missing.prototxt"); }));
}

// Each step halves w - 1, which starts at 1, and the loss is (w - 1)^2 / 2.
void use_solver() {
  caffe::SolverOptions options;
  CHECK(options.weights.empty() && options.snapshot.empty() && options.stages.empty() &&
        !options.level);
  CHECK(!options.force_cpu && options.trace.empty() && options.report.empty() &&
        !options.sync_batch_norm);
  caffe::Collective* const no_ranks = options.ranks;
  CHECK(no_ranks == nullptr);
  CHECK(throws_error([] { caffe::Solver("missing.prototxt"); }));

  options.run = run_options();
  caffe::Solver opened("solver.prototxt", options);
  caffe::Solver solver(std::move(opened));
  CHECK(solver.step() == 0.5 && std::as_const(solver).iteration() == 1);
  solver.snapshot();
  std::as_const(solver).save_weights("first.caffemodel");

  options = {run_options(), {"first.caffemodel"}, "latest",      {"full"}, 1,
             true,          "trace.json",         "report.html", false,    no_ranks};
  solver = caffe::Solver("solver.prototxt", options);
  CHECK(solver.iteration() == 1);
  const caffe::SolverHook hook = [](const caffe::TrainingProgress& progress) {
    CHECK(progress.max_iteration == 5 && progress.images_per_iteration == 1);
    if (progress.iteration == 2) return caffe::SolverAction::kSnapshot;
    return progress.iteration < 4 ? caffe::SolverAction::kContinue : caffe::SolverAction::kStop;
  };
  solver.solve(hook);
  CHECK(solver.iteration() == 4 && exists("trace.json") && exists("report.html"));
  CHECK(exists("run_iter_2.solverstate") && !exists("run_iter_3.solverstate") &&
        exists("run_iter_4.solverstate"));

  options.snapshot.clear();
  solver = caffe::Solver("solver.prototxt", options);
  CHECK(solver.step() == 0.125);
  solver.solve();
  CHECK(solver.iteration() == 5);
}

void use_program() {
  Names words{"client", "train", "-solver", "solver.prototxt"};
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  std::filesystem::remove("run_iter_5.caffemodel");
  CHECK(caffe::run_program(4, arguments.data(), layer_types()) == 0 &&
        exists("run_iter_5.caffemodel"));
  CHECK(caffe::run_program(1, arguments.data()) == 1);
}

}  // namespace

int main() {
  try {
    write_files();
    use_arrays();
    use_net();
    use_solver();
    use_program();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
  std::cout << "All checks passed.\n";
}
