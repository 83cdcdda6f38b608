#include "runtime/runtime.hpp"

#include <glog/logging.h>

#include "backend/cpu/cpu_device.hpp"
#include "compress/quantize_pass.hpp"
#include "core/host_limits.hpp"
#include "format/files.hpp"
#include "graph/passes.hpp"
#include "layers/host_layer.hpp"
#include "parallel/ranks.hpp"
#include "runtime/gpu.hpp"
#include "transform/splits.hpp"

namespace caffe {
namespace {

std::unique_ptr<Device> open_device(const RunOptions& options) {
  if (options.gpu) return open_gpu(*options.gpu, options.on_gpu);
  LOG_IF(WARNING, options.on_gpu.precision.value_or(Precision::kFp32) != Precision::kFp32)
      << "The precision applies to a GPU; the CPU computes in fp32.";
  return cpu::make_device(resolve_threads(options.threads));
}

}  // namespace

Runtime::Runtime(const RunOptions& options, SpanSink* spans)
    : device_(open_device(options)), context_{*device_,
                                              layers_,
                                              {},
                                              resolve_threads(options.threads),
                                              options.cache_bytes,
                                              spans} {
  reserve_standard_descriptors();
  context_.memory_limit = options.memory_limit.value_or(SIZE_MAX);
  context_.rewrites = {simulate_quantization};
  for (const auto& [type, make] : options.layer_types) {
    layers_.add(type, [make = make](const LayerSetup& setup) {
      return std::make_shared<HostLayer>(setup, make);
    });
  }
  device_->set_spans(spans);
  for (const std::string& name : options.avoided_kernels) device_->avoid_kernels(name);
  if (options.optimize) context_.passes = graph_passes(*device_);
}

NetContext Runtime::context(const Script& script) const {
  NetContext scripted = context_;
  scripted.access = script.access;
  if (script.access == Access::kEverything) scripted.transform = with_splits;
  scripted.kept_if_present = script.kept_if_present;
  scripted.before_pass = script.before_pass;
  return scripted;
}

Collective& Runtime::join(Collective& hosts) {
  ranks_ = for_device(hosts, *device_);
  return ranks_ ? *ranks_ : hosts;
}

Runtime Runtime::for_solver(const Settings& solver, const SolverOptions& requested,
                            SpanSink* spans) {
  RunOptions options = requested.run;
  // The schema's default is GPU, but Caffe's program uses the field only if the file sets it.
  const bool asks_for_gpu = solver.has("solver_mode") && solver.text("solver_mode") == "GPU";
  if (asks_for_gpu || options.gpu) solver.skip("device_id");  // flags may override it
  if (requested.force_cpu) options.gpu.reset();
  if (requested.force_cpu || options.gpu || !asks_for_gpu) return Runtime(options, spans);
  options.gpu = static_cast<int>(solver.integer("device_id")) +
                (requested.ranks != nullptr ? requested.ranks->local.rank : 0);
  return solver.location("solver_mode").with_context([&] { return Runtime(options, spans); });
}

std::unique_ptr<Runtime> Runtime::for_tests(const Settings& solver, const SolverOptions& requested,
                                            const Runtime& training) {
  // Several ranks divide the test batches among them instead, and the unread field gets a warning.
  if (requested.ranks != nullptr || !solver.has("test_device")) return nullptr;
  RunOptions options = requested.run;
  const std::string name = solver.text("test_device");
  options.gpu = name == "CPU" || requested.force_cpu ? std::nullopt
                                                     : std::optional(std::stoi(name.substr(3)));
  if (!options.gpu) options.on_gpu = {};
  // Two thread pools that each use all cores would spend their time waiting for one another.
  if (!training.device_->gpu()) options.threads = max(1, training.context_.threads / 4);
  return solver.location("test_device").with_context([&] {
    return std::make_unique<Runtime>(options);
  });
}

std::mutex& shared_description_mutex() {
  static std::mutex mutex;
  return mutex;
}

int resolve_threads(int requested) {
  constexpr int kMaxThreads = 1024;
  if (requested < 0 || requested > kMaxThreads) {
    fail("threads is ", requested, "; it must be from 1 to ", kMaxThreads, ", or 0 for all cores");
  }
  return requested > 0 ? requested : available_cores();
}

}  // namespace caffe
