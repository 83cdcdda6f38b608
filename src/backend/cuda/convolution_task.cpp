#include "backend/cuda/convolution_task.hpp"

#include <numeric>

#include "backend/cuda/kernels.hpp"
#include "core/text.hpp"

namespace caffe::cuda {
namespace {

constexpr Index kBestAlignment = 16;
constexpr Index kNotPacked = -1;

FilterForm filter_form(const ConvolutionTask& task, FilterForm::Order order, bool is_bfloat16,
                       int merged = 1) {
  const ops::ConvolutionGeometry& g = task.geometry;
  return {static_cast<int>(g.outputs),
          static_cast<int>(g.group_inputs()),
          static_cast<int>(g.taps()),
          order,
          is_bfloat16,
          merged,
          static_cast<int>(g.group_outputs())};
}

// The slope of the last stage: 1 if there is no ReLU.
float last_slope(const ops::ChannelAffine& a) {
  return a.residual != nullptr ? a.sum_slope : a.activation.slope;
}

// A scale goes into the packed filter.
bool is_scale_and_bias(const ops::ChannelAffine& a) {
  return a.affine.center == nullptr && a.slopes == nullptr;
}

}  // namespace

bool ConvolutionTask::cudnn_can_fuse() const {
  if (pass != CudnnPass::kForward || !affine || !is_scale_and_bias(*affine) ||
      !affine->activation.is_relu())
    return false;
  if (affine->residual != nullptr &&
      (!affine->activation.empty() || affine->residual.is_bfloat16() != y.is_bfloat16()))
    return false;
  return last_slope(*affine) == 0 || last_slope(*affine) == 1;
}

CudnnProblem ConvolutionTask::problem(Precision precision, int merged, bool fused) const {
  CudnnProblem p{geometry, pass, precision};
  p.geometry.groups /= merged;
  if (precision == Precision::kBf16 && !x.is_bfloat16()) p.precision = Precision::kTf32;
  if (x.is_bfloat16()) p.precision = Precision::kBf16;
  p.alignment = std::gcd(kBestAlignment, frozen_address(x) | frozen_address(y));
  if (!fused) return p;
  p.adds_residual = affine->residual != nullptr;
  p.adds_bias = affine->affine.shift != nullptr;
  p.rectifies = last_slope(*affine) == 0;
  p.alignment = std::gcd(p.alignment, frozen_address(affine->residual));
  return p;
}

std::string ConvolutionMethod::name() const {
  if (!engine) return "depthwise";
  return concat("cudnn ", engine->number, fused ? " fused" : "",
                merged > 1 ? concat(" in ", engine->problem.geometry.groups, " groups") : "");
}

// The filter and the bias are at their offsets in scratch memory, if they have those.
struct ConvolutionRunner::Call {
  const CudnnEngine* engine;
  CudnnOperands operands;
  Index filter_offset = kNotPacked, bias_offset = kNotPacked;
};

ConvolutionRunner::ConvolutionRunner(Device& device, Queue& queue)
    : device_(device),
      queue_(queue),
      packing_(queue),
      adding_(queue),
      handle_(make<decltype(handle_)>("starting", cudnnCreate)),
      branch_handle_(make<decltype(handle_)>("starting", cudnnCreate)) {}

void ConvolutionRunner::enqueue(const ConvolutionTask& task, const ConvolutionMethod& method) {
  if (method.engine) return enqueue_cudnn(task, method);
  enqueue_depthwise(task);
}

void ConvolutionRunner::enqueue_depthwise(const ConvolutionTask& task) {
  if (task.pass == CudnnPass::kBackwardFilter) {
    const Queue::OnBranch branch(queue_);
    return enqueue_depthwise_gradient(queue_,
                                      {{}, task.geometry, task.x, task.y, written(task.weights)});
  }
  const bool transposed = task.pass == CudnnPass::kBackwardData;
  const bool fused =
      !task.affine || (is_scale_and_bias(*task.affine) && task.affine->residual == nullptr &&
                       !task.affine->activation.is_curve());
  const ops::ChannelAffine own =
      fused ? task.affine.value_or(ops::ChannelAffine()) : ops::ChannelAffine();
  const FilterPacking::Offsets packed = packing_.pack(
      {filter_form(task, FilterForm::Order::kTapsFirst, false), task.weights, own.affine.scale},
      {});
  cuda::enqueue_depthwise(queue_,
                          {task.geometry, transposed, transposed ? task.y : task.x,
                           written(transposed ? task.x : task.y), own.affine.shift, own.activation,
                           fused && task.gradient ? task.gradient->tail : ops::GradientTail()},
                          packed.filter);
  if (!fused) ops::ConvolutionTail{task.affine, task.gradient}.run(device_);
}

void ConvolutionRunner::enqueue_cudnn(const ConvolutionTask& task,
                                      const ConvolutionMethod& method) {
  const ops::ConvolutionGeometry& g = task.geometry;
  const bool is_bfloat16 = task.x.is_bfloat16();
  const FilterForm form = filter_form(
      task,
      g.layout == Layout::kNchw ? FilterForm::Order::kStored : FilterForm::Order::kChannelsLast,
      is_bfloat16, method.merged);
  const ops::ChannelAffine own = method.fused ? *task.affine : ops::ChannelAffine();
  Call call{method.engine.get(), {task.x, task.weights, task.y, own.residual, own.affine.shift}};
  Effects effects;
  (task.pass == CudnnPass::kBackwardData ? effects.writes(task.x, g.x().count())
                                         : effects.reads(task.x, g.x().count()));
  (task.pass == CudnnPass::kForward ? effects.writes(task.y, g.y().count())
                                    : effects.reads(task.y, g.y().count()));
  if (task.pass == CudnnPass::kBackwardFilter) {
    return adding_.add(form, written(task.weights), effects, [&](Index offset) {
      call.filter_offset = offset;
      push(call, effects);
    });
  }

  const auto is_aligned = [](const float* values) {
    return frozen_address(values) % kBestAlignment == 0;
  };
  const bool packs_filter =
      !form.is_as_stored() || own.affine.scale != nullptr || !is_aligned(task.weights);
  const bool packs_bias =
      own.affine.shift != nullptr && (is_bfloat16 || !is_aligned(own.affine.shift));
  if (packs_filter || packs_bias) {
    const FilterPacking::Offsets packed =
        packing_.pack({form, packs_filter ? task.weights : nullptr, own.affine.scale},
                      {{form.outputs, 1, 1, FilterForm::Order::kStored, is_bfloat16},
                       packs_bias ? own.affine.shift : nullptr});
    if (packs_filter) call.filter_offset = packed.filter;
    if (packs_bias) call.bias_offset = packed.bias;
  }
  push(call, effects.reads(task.weights, form.stored_count())
                 .reads(own.affine.shift, g.outputs)
                 .reads(own.residual, g.y().count()));
  ops::ConvolutionTail{method.fused ? std::nullopt : task.affine, task.gradient}.run(device_);
}

void ConvolutionRunner::push(const Call& call, const Effects& effects) {
  const Queue::Issue issue = [](void* self, const void* on_host, const void* /*on_device*/) {
    static_cast<ConvolutionRunner*>(self)->issue(*static_cast<const Call*>(on_host));
  };
  static_assert(std::has_unique_object_representations_v<Call>);
  queue_.push(issue, this, call, {}, effects);
  queue_.freeze(&call, sizeof call);
}

void ConvolutionRunner::issue(const Call& call) {
  Context& context = queue_.context();
  const bool is_gradient = call.engine->problem.pass == CudnnPass::kBackwardFilter;
  const auto* packed = static_cast<const std::byte*>(
      context.scratch(is_gradient ? Context::kFilterGradients : Context::kFilters, 0));
  CudnnOperands operands = call.operands;
  if (call.filter_offset != kNotPacked) operands.filter = packed + call.filter_offset;
  if (call.bias_offset != kNotPacked) operands.bias = packed + call.bias_offset;
  cudnnHandle_t own = handle(call.engine->problem.pass);
  check(cudnnSetStream(own, context.stream()), "running a convolution");
  call.engine->run(own, operands,
                   context.scratch(Context::kWorkspace, call.engine->workspace_bytes));
}

}  // namespace caffe::cuda
