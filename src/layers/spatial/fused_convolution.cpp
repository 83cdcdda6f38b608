#include "layers/spatial/fused_convolution.hpp"

namespace caffe {
namespace {

// The plan can pass a gradient back through a sum, and through one last ReLU that keeps the sign.
bool plan_can_undo(const Epilogue& stages) {
  const ops::Activation activation = stages.activation.value_or(ops::Activation());
  if (stages.normalization || stages.scale || stages.prelu || !activation.is_relu()) return false;
  if (stages.activation && stages.residual) return false;
  return activation.slope >= 0 && stages.sum_relu_slope.value_or(0) >= 0;
}

}  // namespace

FusedConvolution::FusedConvolution(ConvolutionBase convolution)
    : Layer({.finishes_gradients = true}), convolution_(std::move(convolution)) {}

std::vector<Shape> FusedConvolution::infer(Shapes bottoms) const {
  const Shape top = convolution_.infer(bottoms.first(1))[0];
  return {top, Shape{2, top[1]}};
}

std::vector<TensorType> FusedConvolution::saved(Shapes bottoms) const {
  return prologue_ ? prologue_->saved(bottoms) : std::vector<TensorType>();
}

// The prologue's top is never stored, and its gradient is kept in that of x until it is used up.
Call FusedConvolution::for_prologue(Call call) const {
  call.params = call.params.first(prologue_params_);
  call.param_gradients = call.param_gradients.first(prologue_params_);
  call.top_gradients = call.bottom_gradients;
  return call;
}

Call FusedConvolution::for_convolution(Call call) const {
  const std::size_t count = convolution_.parameter_count();
  call.params = call.params.subspan(prologue_params_, count);
  call.param_gradients = call.param_gradients.subspan(prologue_params_, count);
  call.packed_params = call.packed_params.subspan(prologue_params_, count);
  if (prologue_) call.gradient_tails = {};
  return call;
}

ops::Affine FusedConvolution::folded_affine(const Call& call) {
  const Index channels = call.tops[0].shape[1];
  if (!folded_) {
    factors_ = OwnedTensor(call.device, NormalizationRows::type(channels).shape);
    folded_ = OwnedTensor(call.device, {2, channels});
  }
  const NormalizationRows rows(factors_);
  float* scale = folded_.data();
  float* shift = scale + channels;
  if (!call.params_version || folded_version_ != call.params_version) {
    const Tensors params = call.params.first(call.params.size() - (epilogue_->prelu ? 1 : 0))
                               .subspan(prologue_params_ + convolution_.parameter_count());
    const std::optional<Normalization>& normalization = epilogue_->normalization;
    if (normalization) call.device.run(normalization->factors(params, rows));
    call.device.run(ops::FoldAffine{
        .count = channels,
        .bias = data_or_null(for_convolution(call).params, 1),
        .affine = normalization ? normalization->affine(params, rows)
                                : ops::Affine{nullptr, params[0].data(), data_or_null(params, 1)},
        .scale = scale,
        .shift = shift});
    folded_version_ = call.params_version;
  }
  return {.scale = scale, .shift = shift};
}

void FusedConvolution::forward(const Call& call) {
  ops::Prologue prologue;
  if (prologue_) {
    prologue_->prepare(for_prologue(call));
    prologue = prologue_->prologue(for_prologue(call));
  }
  const Tensor& y = call.tops[0];
  Call own = for_convolution(call);
  ops::ConvolutionTail tail;
  if (epilogue_) {
    const bool folds = epilogue_->normalization || epilogue_->scale;
    tail.affine = {.view = y.around(1),
                   .x = y.floats(),
                   .affine = folds ? folded_affine(call) : ops::Affine(),
                   .y = y.floats(),
                   .activation = epilogue_->activation.value_or(ops::Activation()),
                   .slopes = epilogue_->prelu ? call.params.back().data() : nullptr,
                   .residual = epilogue_->residual ? call.bottoms[1].floats() : nullptr,
                   .sum_slope = epilogue_->sum_relu_slope.value_or(1)};
    if (folds) own.params = own.params.first(1);
  }
  if (float* moments = data_or_null(call.tops, 1)) {
    tail.moments = {
        .view = y.around(1), .x = y.floats(), .mean = moments, .variance = moments + y.shape[1]};
  }
  convolution_.compute_top(own, 0, prologue, tail);
}

void FusedConvolution::backward(const Call& call) {
  if (!prologue_) return convolution_.compute_gradients(for_convolution(call), 0, {}, {});
  const Call before = for_prologue(call);
  convolution_.compute_gradients(for_convolution(call), 0, prologue_->prologue(before),
                                 {.gradient_sums = prologue_->gradient_sums(before)});
  if (call.bottom_gradients[0]) prologue_->backward_from_sums(before);
}

LayerPointer FusedConvolution::fuse(const Epilogue& next, Shapes /*bottoms*/,
                                    bool needs_gradient) const {
  const std::optional<Epilogue> stages = epilogue_ ? epilogue_->then(next) : next;
  if (!stages || (needs_gradient && !plan_can_undo(*stages))) return nullptr;
  const auto fused = std::make_shared<FusedConvolution>(*this);
  fused->epilogue_ = stages;
  fused->traits_.final_relu = stages->final_relu();
  return fused;
}

LayerPointer FusedConvolution::fuse_prologue(const LayerPointer& previous, std::size_t params,
                                             Shapes /*bottoms*/) const {
  const auto normalizing = std::dynamic_pointer_cast<NormalizingLayer>(previous);
  if (!normalizing || !normalizing->can_be_prologue() || convolution_.is_transposed())
    return nullptr;
  const auto fused = std::make_shared<FusedConvolution>(*this);
  fused->prologue_ = normalizing;
  fused->prologue_params_ = params;
  fused->traits_.needs_other_ranks = normalizing->traits().needs_other_ranks;
  return fused;
}

// The forward pass measures its result whenever it is given a second top.
LayerPointer FusedConvolution::giving_moments(Shapes /*bottoms*/) const {
  return std::make_shared<FusedConvolution>(*this);
}

LayerPointer FusedConvolution::taking_moments() const {
  const LayerPointer taking = prologue_ ? prologue_->taking_moments() : nullptr;
  return taking ? fuse_prologue(taking, prologue_params_, {}) : nullptr;
}

}  // namespace caffe
