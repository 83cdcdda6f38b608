#include "profile/benchmark.hpp"

#include <glog/logging.h>
#include <sys/resource.h>

#include <algorithm>
#include <cmath>
#include <iomanip>

#include "profile/costs.hpp"
#include "profile/layer_settings.hpp"
#include "profile/statistics.hpp"
#include "profile/step_timer.hpp"

namespace caffe {
namespace {

void fill_inputs(Executor& net) {
  const std::vector<Value>& values = net.graph().values;
  for (ValueId id = 0; id < std::ssize(values); ++id) {
    if (!values[id].is_input) continue;
    Array array{values[id].shape, std::vector<float>(values[id].shape.count())};
    const Random random(id);
    // Below 1, so that an input which turns out to be labels is valid.
    for (Index i = 0; i < std::ssize(array.values); ++i) array.values[i] = random.uniform(i);
    net.set_input(id, array);
  }
}

// One step's milliseconds, by layer and activity.
struct StepTimes {
  double operator()(int layer, Activity activity) const {
    const auto found = parts.find({layer, activity});
    return found != parts.end() ? found->second : 0;
  }

  std::map<std::pair<int, Activity>, double> parts;
  double total = 0, backward = 0, waiting = 0, loss = 0;
};

class Runner {
 public:
  explicit Runner(const Benchmark& benchmark)
      : b_(benchmark), net_(benchmark.net), timer_(net_, &benchmark.timeline) {}

  Timings run() {
    LOG(INFO) << "Initial loss: " << step(false).loss;
    // Scratch memory reaches its size in the second step, and a GPU has captured its graphs by the
    // fourth.
    const bool asynchronous = net_.device().asynchronous();
    while (steps_ < (asynchronous ? 4 : 2)) step(false);

    LOG(INFO) << "*** Benchmark begins ***";
    LOG(INFO) << "Testing for " << b_.iterations << " iterations.";
    const double loaded_before = b_.timeline.loader_milliseconds();
    // Every other step runs without per-layer timers, to show their overhead. On a GPU the timers
    // break up the CUDA graphs, so the layers are timed in extra steps.
    for (Index i = 1; i <= b_.iterations; ++i) record(i, !asynchronous && i % 2 == 1);
    const double loading = b_.timeline.loader_milliseconds() - loaded_before;
    for (Index i = 0; asynchronous && i < b_.iterations; ++i) by_layer_.push_back(step(true));
    log_averages();

    if (has_loader())
      result_.loader_cores = loading / (mean(result_.step_ms) * static_cast<double>(b_.iterations));
    if (!untimed_.empty()) result_.untimed_step_ms = median(untimed_);
    if (!peaks_.empty()) result_.peak_gflops = quantile(peaks_, 0.9);
    add_rows();
    add_facts();
    return result_;
  }

 private:
  // Settled by the first step, which waits for a batch. Later ones may all find theirs prefetched.
  bool has_loader() const { return b_.timeline.loader_milliseconds() > 0; }

  StepTimes step(bool by_layer) {
    net_.set_tracer(by_layer ? &timer_ : nullptr);
    for (Index part = 0; part < b_.passes; ++part) {
      timer_.begin(Tracer::kNoLayer, Activity::kForward);
      net_.forward(steps_ * b_.passes + part);
      net_.update_statistics();
      timer_.begin(Tracer::kNoLayer, Activity::kBackward);
      net_.backward();
    }
    if (b_.optimizer != nullptr) {
      timer_.begin(Tracer::kNoLayer, Activity::kUpdate);
      b_.optimizer->update(steps_, 0);  // a rate of 0 costs as much, and cannot diverge
    }
    ++steps_;
    StepTimes times;
    for (const auto& [layer, activity, milliseconds] : timer_.finish_step()) {
      times.parts[{layer, activity}] += milliseconds;
      times.total += milliseconds;
      if (activity == Activity::kBackward) times.backward += milliseconds;
      if (activity == Activity::kDataWait) times.waiting += milliseconds;
    }
    net_.set_tracer(nullptr);
    times.loss = net_.collect_loss(Executor::NonFinite::kAllow) /
                 static_cast<double>(b_.passes);  // untrained nets overflow
    return times;
  }

  void record(Index number, bool by_layer) {
    const StepTimes times = step(by_layer);
    LOG(INFO) << "Iteration: " << number << " forward-backward time: " << times.total << " ms.";
    result_.step_ms.push_back(times.total);
    backward_.push_back(times.backward);
    forward_.push_back(times.total - times.backward - times(Tracer::kNoLayer, Activity::kUpdate));
    if (by_layer) {
      by_layer_.push_back(times);
    } else {
      untimed_.push_back(times.total);
    }
    // Loader threads would disturb the microbenchmarks, and would use the pause to get ahead.
    if (has_loader()) return;
    const std::optional<double> peak = net_.device().run_microbenchmark(Microbenchmark::kPeak);
    if (!peak) return;
    peaks_.push_back(*peak);
    // Each reading takes about 1 ms, so that together they take about a tenth of the step's time.
    Samples speeds(std::clamp<Index>(std::llround(times.total / 10), 1, 20));
    for (double& speed : speeds)
      speed = net_.device().run_microbenchmark(Microbenchmark::kReferenceLoop).value_or(0);
    result_.reference_loop_gflops.push_back(mean(speeds));
  }

  Samples samples(int layer, Activity activity) const {
    Samples all;
    for (const StepTimes& times : by_layer_) all.push_back(times(layer, activity));
    return all;
  }

  void log_averages() const {
    LOG(INFO) << "Average time per layer: ";
    for (const Node& node : net_.graph().nodes) {
      const auto average = [&](Activity activity) { return mean(samples(node.index, activity)); };
      LOG(INFO) << std::setfill(' ') << std::setw(10) << node.spec.name
                << "\tforward: " << average(Activity::kForward) + average(Activity::kDataWait)
                << " ms.";
      LOG(INFO) << std::setfill(' ') << std::setw(10) << node.spec.name
                << "\tbackward: " << average(Activity::kBackward) << " ms.";
    }
    LOG(INFO) << "Average Forward pass: " << mean(forward_) << " ms.";
    LOG(INFO) << "Average Backward pass: " << mean(backward_) << " ms.";
    LOG(INFO) << "Average Forward-Backward: " << mean(result_.step_ms) << " ms.";
    LOG(INFO) << "Total Time: " << mean(result_.step_ms) * static_cast<double>(b_.iterations)
              << " ms.";
    LOG(INFO) << "*** Benchmark ends ***";
  }

  void add_rows() {
    const Graph& unoptimized = net_.plan().unoptimized;
    UniqueNames unique;
    std::vector<std::string> names;
    names.reserve(unoptimized.nodes.size());
    for (const Node& node : unoptimized.nodes) {
      names.push_back(unique.next(node.spec.name));
      result_.net.push_back({names.back(), node.spec.type,
                             join(unoptimized.shapes(node.tops), ", "),
                             layer_settings(node.spec.settings.print())});
    }
    for (const Node& node : net_.plan().graph.nodes) {
      TimedLayer row{
          .name = names[node.index],
          .type = node.spec.type,
          .kernels = {timer_.kernels(node.index).begin(), timer_.kernels(node.index).end()},
          .gigaflop = 2e-9 *
                      multiply_adds_with_gradients(unoptimized, unoptimized.nodes[node.index]) *
                      static_cast<double>(b_.passes),
          .forward_ms = samples(node.index, Activity::kForward),
          .backward_ms = samples(node.index, Activity::kBackward)};
      for (const int index : node.fused) row.fused.push_back(names[index]);
      result_.layers.push_back(std::move(row));
    }
    const Samples none(by_layer_.size());
    Samples waiting;
    for (const StepTimes& times : by_layer_) waiting.push_back(times.waiting);
    if (has_loader())
      result_.layers.push_back({.name = TimedLayer::kDataWait,
                                .type = TimedLayer::kDataWait,
                                .forward_ms = waiting,
                                .backward_ms = none});
    if (b_.optimizer != nullptr) {
      result_.layers.push_back({.name = TimedLayer::kUpdate,
                                .type = TimedLayer::kUpdate,
                                .forward_ms = none,
                                .backward_ms = samples(Tracer::kNoLayer, Activity::kUpdate)});
    }
  }

  void add_facts() {
    const Graph& graph = net_.plan().unoptimized;
    result_.model = graph.name.empty() ? graph.location.file : graph.name;
    const char* kind = std::ranges::any_of(graph.values, &Value::has_gradient)
                           ? "forward and backward"
                           : "forward";
    result_.work = {{"input", concat(graph.values[0].shape)},
                    {"step", b_.optimizer != nullptr ? "training" : kind}};
    if (b_.passes > 1) result_.work["iter_size"] = concat(b_.passes);
    result_.environment = net_.device().facts();
    result_.memory_bytes = planned_memory(net_);
    result_.memory_bytes["workspace"] = static_cast<double>(net_.device().workspace_bytes());
    if (b_.optimizer != nullptr)
      result_.memory_bytes["solver history"] = static_cast<double>(b_.optimizer->history_bytes());
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    result_.memory_bytes["whole process"] = 1024 * static_cast<double>(usage.ru_maxrss);
  }

  const Benchmark& b_;
  Executor& net_;
  StepTimer timer_;
  Index steps_ = 0;
  std::vector<StepTimes> by_layer_;
  Samples forward_, backward_, untimed_, peaks_;
  Timings result_;
};

}  // namespace

Timings run_benchmark(const Benchmark& benchmark) {
  fill_inputs(benchmark.net);
  return Runner(benchmark).run();
}

}  // namespace caffe
