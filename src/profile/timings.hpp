// One run of `caffe time`, ours or another Caffe's.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace caffe {

using Samples = std::vector<double>;
using Facts = std::map<std::string, std::string>;

/// A layer with those fused into it, or some other part of a step, whose type is in brackets.
struct TimedLayer {
  static constexpr const char* kDataWait = "(wait for data)";
  static constexpr const char* kUpdate = "(update)";

  std::string name, type;
  std::vector<std::string> fused;
  std::vector<std::string> kernels;
  double gigaflop = 0;  ///< in a step, if it were computed directly
  Samples forward_ms, backward_ms;

  Samples total_ms() const;
  bool is_wait() const { return type == kDataWait; }
  bool is_update() const { return type == kUpdate; }
};

/// Layers without weights may share a name; the second "relu" of a net becomes "relu#2".
class UniqueNames {
 public:
  std::string next(const std::string& name) {
    const int number = ++uses_[name];
    return number > 1 ? name + "#" + std::to_string(number) : name;
  }

 private:
  std::map<std::string, int> uses_;
};

/// A layer as it is written, before any fusion. What is empty is not known.
struct WrittenLayer {
  std::string name, type;
  std::string output;  ///< the shapes of its tops
  Facts settings;      ///< by their path, such as "convolution_param.kernel_size"
};

struct Timings {
  const TimedLayer* data_wait() const;

  std::string model;
  Facts work;     ///< what was run: the kind of step, the input, iter_size
  Facts options;  ///< how it was run: the phase, the weights. What is absent is not known
  Facts environment;
  Samples step_ms;
  /// The machine's speed in the reference loop, after each step. Empty where it was not measured.
  Samples reference_loop_gflops;
  std::optional<double> peak_gflops;
  std::optional<double> untimed_step_ms;  ///< the median of the steps without per-layer timers
  std::optional<double> loader_cores;     ///< how many cores the data layers kept busy
  std::vector<TimedLayer> layers;
  std::vector<WrittenLayer> net;  ///< empty where it was not recorded
  std::map<std::string, double> memory_bytes;
  bool from_log = false;
};

using Runs = std::vector<Timings>;

void write_timings(const std::string& path, const Timings& timings);

/// The runs in a JSON file of ours, in the log of any Caffe, or in a folder of either, by name.
std::vector<Timings> read_runs(const std::string& path);

}  // namespace caffe
