#include "cli/flags.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>

#include "format/text_lines.hpp"
#include "runtime/gpu.hpp"
#include "runtime/runtime.hpp"
#include "solver/evaluation.hpp"
#include "transform/synthetic_data.hpp"

DEFINE_int32(threads, 0, "the number of CPU threads (default: all cores)");

DEFINE_string(model, "", "the net's prototxt; convert, predict, summary and time take .onnx too");
DEFINE_string(solver, "", "the solver's prototxt");
DEFINE_string(phase, "TRAIN", "TRAIN (forward and backward passes) or TEST (forward pass only)");
DEFINE_string(synthetic, "", "N,C,H,W: replace the data layers with synthetic data of this shape");
DEFINE_string(output, "", "where to write the results");
DEFINE_string(blobs, "", "comma-separated blobs to output (default: the net's outputs)");
DEFINE_string(trace, "", "write a timeline to this file, in Chrome's trace format (for Perfetto)");
DEFINE_string(report, "", "write an HTML report to this file");
DEFINE_string(avoid_kernels, "", "tuned kernel families to disable, such as winograd,depthwise");
DEFINE_string(weights, "", "comma-separated caffemodels to load");
DEFINE_string(json, "", "write the results to this JSON file");
DEFINE_string(class_names, "", "a file with one class name per line, starting with class 0");
DEFINE_string(iterations, "50", "the number of batches to run; in a test, all is each sample once");
DEFINE_string(gpu, "", "the ID of the GPU to run on; train also takes 0,1 or all");
DEFINE_string(precision, "", "the compute precision on a GPU: fp32, tf32 (the default) or bf16");
DEFINE_bool(deterministic, false, "on a GPU, use only deterministic (bit-reproducible) algorithms");
DEFINE_uint32(workspace_mb, 1024, "on a GPU, the maximum size of cuDNN's workspace, in MiB");
DEFINE_uint32(cache_mb, 512, "the size of each data layer's cache of decoded images, in MiB");
DEFINE_string(memory_limit, "",
              "limit activation memory, as in 2G or 500M, by gradient checkpointing");
DEFINE_bool(cpu, false, "run on the CPU, overriding the solver's solver_mode");
DEFINE_int32(level, 0, "the net's level, for include and exclude rules");
DEFINE_string(stage, "", "the net's stages, comma-separated, for include and exclude rules");
DEFINE_bool(optimize, true, "fuse layers and reuse memory; -nooptimize runs the net as written");

namespace caffe::cli {
namespace {

LayerTypes added_layer_types;

std::optional<Precision> precision() {
  if (FLAGS_precision.empty()) return std::nullopt;
  return static_cast<Precision>(choice("precision", FLAGS_precision, {"fp32", "tf32", "bf16"}));
}

std::optional<std::size_t> memory_limit() {
  if (FLAGS_memory_limit.empty()) return std::nullopt;
  char* end = nullptr;
  const double number = std::strtod(FLAGS_memory_limit.c_str(), &end);
  std::string unit = lower_case(end);
  std::erase(unit, ' ');
  if (unit.ends_with('b')) unit.pop_back();
  const bool binary = unit.size() == 2 && unit[1] == 'i';
  const Arguments units{"", "k", "m", "g", "t"};
  const auto power = std::ranges::find(units, binary ? unit.substr(0, 1) : unit) - units.begin();
  const double bytes = std::round(number * std::pow(binary ? 1024 : 1000, power));
  if (power == std::ssize(units) || !std::isfinite(bytes) || bytes < 1)
    fail("-memory_limit takes a size such as 2G or 500M, not ", quote(FLAGS_memory_limit));
  return static_cast<std::size_t>(min(bytes, 1e18));
}

}  // namespace

Arguments with_net_flags(Arguments own) {
  own.insert(own.end(), {"level", "stage", "gpu", "cpu", "precision", "deterministic",
                         "workspace_mb", "cache_mb", "memory_limit", "optimize", "avoid_kernels"});
  return own;
}

int threads() { return resolve_threads(FLAGS_threads); }

std::vector<int> gpus(const std::string& list) {
  std::vector<int> ids(list == "all" ? count_gpus() : 0);
  std::iota(ids.begin(), ids.end(), 0);
  if (list == "all") return ids;
  for (const std::string& word : split(list, ',')) {
    const char* end = word.data() + word.size();
    const auto [stop, error] = std::from_chars(word.data(), end, ids.emplace_back());
    if (stop != end || error != std::errc())
      fail("-gpu takes comma-separated GPU IDs, or all, not ", quote(list));
  }
  return ids;
}

void use_layer_types(LayerTypes types) { added_layer_types = std::move(types); }

RunOptions options_without_gpu() {
  RunOptions options{threads(), FLAGS_optimize};
  options.on_gpu = {precision(), FLAGS_deterministic, std::size_t{FLAGS_workspace_mb} << 20};
  options.avoided_kernels = split(FLAGS_avoid_kernels, ',');
  options.memory_limit = memory_limit();
  options.cache_bytes = std::size_t{FLAGS_cache_mb} << 20;
  options.layer_types = added_layer_types;
  return options;
}

RunOptions run_options() {
  RunOptions options = options_without_gpu();
  const std::vector<int> ids = gpus(FLAGS_cpu ? "" : FLAGS_gpu);
  if (ids.size() > 1)
    fail("-gpu names ", ids.size(), " GPUs, but only caffe train can use more than one");
  if (!ids.empty()) options.gpu = ids[0];
  return options;
}

NetVariant variant(NetPhase phase) {
  return {phase, is_set("level") ? std::optional(FLAGS_level) : std::nullopt,
          split(FLAGS_stage, ',')};
}

NetDescription model(NetPhase phase) {
  return describe_net(read_net(required(FLAGS_model, "model", "the net's prototxt")),
                      variant(phase));
}

NetPhase phase() { return static_cast<NetPhase>(choice("phase", FLAGS_phase, {"TRAIN", "TEST"})); }

NetDescription with_requested_data(const NetDescription& net) {
  if (!is_set("synthetic")) return net;
  const Shape shape = shape_of(FLAGS_synthetic, "synthetic");
  if (shape.rank() < 2)
    fail("-synthetic takes the shape of a batch, as in N,C,H,W, not ", quote(FLAGS_synthetic));
  return with_synthetic_data(net, shape);
}

Arguments required_weights() {
  Arguments paths = split(FLAGS_weights, ',');
  required(join(paths, ""), "weights", "the trained caffemodel");
  return paths;
}

Index iterations() {
  const std::optional<int> count = whole_number(trim(FLAGS_iterations));
  if (!count) fail(quote(FLAGS_iterations), " is not a valid value for -iterations");
  if (*count < 1) fail("-iterations is ", *count, "; it must be at least 1");
  return *count;
}

Index test_iterations() { return FLAGS_iterations == "all" ? kWholeSet : iterations(); }

}  // namespace caffe::cli
