#include "backend/cuda/convolution.hpp"

#include <glog/logging.h>

#include <algorithm>

#include "backend/cuda/convolution_kernels.hpp"
#include "core/error.hpp"

namespace caffe::cuda {
namespace {

constexpr Index kOperandAlignment = 256;
// Inputs whose size keeps changing must not each pay for a timed algorithm search.
constexpr int kMaxSizesTimed = 6;

Storage storage_for(Precision precision) {
  return precision == Precision::kBf16 ? Storage::kBfloat16 : Storage::kFloat;
}

// cuDNN counts elements in 32 bits, so only a batch beyond that takes more than one call.
Index images_in_a_call(const ops::ConvolutionGeometry& g) {
  const Index per_image = max(g.x().count(), g.y().count()) / g.images;
  return std::clamp<Index>(INT32_MAX / per_image, 1, g.images);
}

float* written(const float* output) { return const_cast<float*>(output); }

}  // namespace

Convolutions::Convolutions(Device& device, Queue& queue, const GpuOptions& options)
    : device_(device),
      queue_(queue),
      context_(queue.context()),
      options_(options),
      handle_(make<decltype(handle_)>("starting", cudnnCreate)) {
  check(cudnnSetStream(handle_.get(), context_.stream()), "starting");
  device.prefer<ops::Convolve>([this](const ops::Convolve& op) {
    return op.prologue.empty() &&
           enqueue({op.geometry, CudnnPass::kForward, op.x, op.weights, op.y, op.bias});
  });
  device.prefer<ops::ConvolveTransposed>([this](const ops::ConvolveTransposed& op) {
    return enqueue({op.geometry, CudnnPass::kBackwardData, op.x, op.weights, op.y, op.bias});
  });
  device.prefer<ops::ConvolutionWeightGradient>([this](const ops::ConvolutionWeightGradient& op) {
    return op.prologue.empty() &&
           enqueue({op.geometry, CudnnPass::kBackwardFilter, op.x, op.gradient, op.dy, nullptr});
  });
  device.name_kernels("depthwise");  // so that it can be avoided
}

bool Convolutions::has_direct_kernel(const Task& task) const {
  return task.pass != CudnnPass::kBackwardFilter && suits_depthwise_kernel(task.geometry) &&
         !device_.avoids_kernels("depthwise");
}

std::vector<Algorithm> Convolutions::usable(std::vector<Algorithm> algorithms,
                                            std::size_t workspace) const {
  std::erase_if(algorithms, [&](const Algorithm& a) {
    return a.workspace > workspace || (options_.deterministic && !a.deterministic);
  });
  return algorithms;
}

bool Convolutions::cudnn_offers_algorithm(Task task) {
  task.geometry.images = images_in_a_call(task.geometry);
  const auto [known, fresh] = offered_.try_emplace(key_of(task), false);
  if (!fresh) return known->second;
  std::string reason =
      concat("none fits in ", format_bytes(options_.workspace_bytes), " of workspace",
             options_.deterministic ? " and is deterministic" : "");
  try {
    const Descriptors descriptors(task.geometry, precision());
    known->second =
        !usable(rank_algorithms({handle_.get(), task.pass, descriptors}), options_.workspace_bytes)
             .empty();
  } catch (const Error& error) {
    reason = error.what();
  }
  LOG_IF(WARNING, !known->second && !has_direct_kernel(task))
      << "cuDNN has no algorithm for a pass of the convolution from " << task.geometry.inputs
      << " to " << task.geometry.outputs << " channels (" << reason
      << "), so a slow kernel does it";
  return known->second;
}

bool Convolutions::enqueue(Task task) {
  task.geometry.own_kernels = task.geometry.own_kernels || !cudnn_offers_algorithm(task);
  if (task.geometry.own_kernels && !has_direct_kernel(task))
    return false;  // use the reference kernel
  const Queue::Issue issue = [](void* self, const void* on_host, const void* /*on_device*/) {
    static_cast<Convolutions*>(self)->issue(*static_cast<const Task*>(on_host));
  };
  queue_.push(issue, this, task,
              {static_cast<Index>(task.pass), static_cast<Index>(precision()),
               static_cast<Index>(task.geometry.own_kernels), frozen_address(task.x),
               frozen_address(task.weights), frozen_address(task.y), frozen_address(task.bias)});
  const ops::ConvolutionGeometry::Key key = task.geometry.key();
  queue_.freeze(key.data(), key.size());
  return true;
}

void Convolutions::issue(Task task) {
  if (task.geometry.own_kernels) return run_direct(task);
  ops::ConvolutionGeometry& g = task.geometry;
  const Index max_images = images_in_a_call(g);
  for (Index left = g.images; left > 0; left -= g.images) {
    g.images = min(left, max_images);
    issue_part(task);
    task.x += g.x().count();
    task.y += g.y().count();
  }
}

void Convolutions::issue_part(const Task& task) {
  const Key key = key_of(task);
  auto known = methods_.find(key);
  if (known == methods_.end()) known = methods_.emplace(key, search(task)).first;
  const auto& [descriptors, algorithm] = known->second;
  if (algorithm) {
    run_cudnn(task, descriptors, *algorithm);
  } else {
    run_direct(task);
  }
}

void Convolutions::run_direct(const Task& task) const {
  device_.announce_kernel("depthwise");
  const bool transposed = task.pass == CudnnPass::kBackwardData;
  run_depthwise(context_.stream(), task.geometry, transposed, transposed ? task.y : task.x,
                task.weights, task.bias, written(transposed ? task.x : task.y));
}

// The filter always goes through scratch memory, so a search cannot harm a gradient being summed.
// In bfloat16, x and y do too.
CudnnCall Convolutions::prepare_operands(const Task& task, const Descriptors& descriptors) {
  const ops::ConvolutionGeometry& g = task.geometry;
  const Storage storage = storage_for(precision());
  const bool narrow = storage == Storage::kBfloat16;
  const auto aligned_bytes = [&](const ImageView& v) {
    return round_up(v.count() * (narrow ? 2 : 4), kOperandAlignment);
  };
  const Index bytes =
      aligned_bytes(g.weights()) + (narrow ? aligned_bytes(g.x()) + aligned_bytes(g.y()) : 0);
  auto* scratch = static_cast<std::byte*>(context_.scratch(Context::kOperands, bytes));

  CudnnCall call{handle_.get(), task.pass, descriptors, written(task.x), scratch, written(task.y)};
  if (task.pass != CudnnPass::kBackwardFilter)
    pack_filter(context_.stream(), g, task.weights, call.filter, storage);
  if (!narrow) return call;
  call.x = scratch + aligned_bytes(g.weights());
  call.y = scratch + aligned_bytes(g.weights()) + aligned_bytes(g.x());
  if (task.pass != CudnnPass::kBackwardData)
    narrow_to_bfloat16(context_.stream(), g.x().count(), task.x, call.x);
  if (task.pass != CudnnPass::kForward)
    narrow_to_bfloat16(context_.stream(), g.y().count(), task.y, call.y);
  return call;
}

void Convolutions::run_cudnn(const Task& task, const Descriptors& descriptors,
                             const Algorithm& algorithm) {
  const ops::ConvolutionGeometry& g = task.geometry;
  const Storage storage = storage_for(precision());
  CudnnCall call = prepare_operands(task, descriptors);
  call.workspace = context_.scratch(Context::kWorkspace, algorithm.workspace);
  call.workspace_bytes = algorithm.workspace;
  run_algorithm(call, algorithm.id);
  device_.announce_kernel(concat("cudnn ", algorithm.id));

  if (task.pass == CudnnPass::kBackwardFilter) {
    add_packed_gradient(context_.stream(), g, call.filter, storage, written(task.weights));
  } else if (task.bias != nullptr || storage != Storage::kFloat) {
    const bool forward = task.pass == CudnnPass::kForward;
    widen_with_bias(context_.stream(), forward ? g.y() : g.x(), forward ? call.y : call.x, storage,
                    task.bias, written(forward ? task.y : task.x));
  }
}

template <class Work>
float Convolutions::milliseconds_for(const Work& work) const {
  const Event start = make_event(true);
  const Event end = make_event(true);
  work();  // the first launch of a kernel also loads it
  check(cudaEventRecord(start.get(), context_.stream()), "timing a kernel");
  for (int i = 0; i < 3; ++i) work();
  check(cudaEventRecord(end.get(), context_.stream()), "timing a kernel");
  return milliseconds_between(start, end);
}

bool Convolutions::worth_timing(Task task) {
  task.geometry.images = task.geometry.rows.input = task.geometry.columns.input = 0;
  return !options_.deterministic && sizes_timed_[key_of(task)]++ < kMaxSizesTimed;
}

// The search has its own workspace, or the shared one would grow to fit algorithms that are not
// chosen. It runs in stream order just before the operation, and overwrites only that operation's
// output.
std::vector<Algorithm> Convolutions::timed(CudnnCall call,
                                           const std::vector<Algorithm>& ranked) const {
  const std::size_t limit = min(options_.workspace_bytes, free_memory() / 2);
  for (const Algorithm& a : usable(ranked, limit))
    call.workspace_bytes = max(call.workspace_bytes, a.workspace);
  const DeviceMemory workspace = allocate_device(call.workspace_bytes);
  call.workspace = workspace.get();
  return usable(time_algorithms(call), limit);
}

Convolutions::Method Convolutions::search(const Task& task) {
  Method method{Descriptors(task.geometry, precision())};
  const bool by_timing = worth_timing(task);
  if (!by_timing && has_direct_kernel(task)) return method;

  const CudnnCall call = prepare_operands(task, method.descriptors);
  std::vector<Algorithm> algorithms = usable(rank_algorithms(call), options_.workspace_bytes);
  if (by_timing) {
    const std::vector<Algorithm> fastest_first = timed(call, algorithms);
    algorithms.insert(algorithms.begin(), fastest_first.begin(), fastest_first.end());
  }
  for (Algorithm algorithm : algorithms) {
    // A result may report "default" math, which would allow TF32 again in an fp32 run. It is then
    // ignored, and so the workspace size has to be queried again.
    if (precision() != Precision::kFp32) method.descriptors.set_math(algorithm.math);
    const std::optional<std::size_t> workspace = workspace_for(call, algorithm.id);
    if (!workspace || *workspace > options_.workspace_bytes) continue;
    algorithm.workspace = *workspace;
    const bool direct_wins = has_direct_kernel(task) &&
                             milliseconds_for([&] { run_direct(task); }) < milliseconds_for([&] {
                               run_cudnn(task, method.descriptors, algorithm);
                             });
    if (!direct_wins) method.algorithm = algorithm;
    return method;
  }
  if (has_direct_kernel(task)) return method;
  fail("cuDNN cannot run the convolution from ", task.geometry.inputs, " to ",
       task.geometry.outputs, " channels within ", format_bytes(options_.workspace_bytes),
       " of workspace; raise -workspace_mb, or give the layer engine: CAFFE");
}

}  // namespace caffe::cuda
