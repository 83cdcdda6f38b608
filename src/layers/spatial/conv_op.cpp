#include "layers/spatial/conv_op.hpp"

#include "ops/copy.hpp"
#include "ops/matrix.hpp"

namespace caffe {
namespace {

constexpr ops::Window kAbsentAxis{1, 1, 1, 1, 0, 1};

}  // namespace

ConvOp::ConvOp(const ops::Im2colGeometry& x, Index outputs, Index groups, Layout layout,
               bool own_kernels)
    : x_(x),
      images_{x.images,
              x.channels,
              outputs,
              groups,
              x.rank > 1 ? x.axes[0] : kAbsentAxis,
              x.rank > 0 ? x.axes[x.rank - 1] : kAbsentAxis,
              layout,
              own_kernels},
      outputs_(outputs / groups),
      depth_(x.rows() / groups) {}

std::vector<TensorType> ConvOp::workspace() const {
  if (!uses_im2col()) return {};
  return {{Shape{x_.rows(), columns()}}, {Shape{images_.outputs, columns()}}};
}

void ConvOp::regroup(const Call& call, const float* from, Floats to, bool to_product) const {
  const Index positions = x_.positions();
  const Index outer = to_product ? x_.images : images_.outputs;
  const Index middle = to_product ? images_.outputs : x_.images;
  call.device.run(ops::StridedCopy{.rank = 3,
                                   .axes = {{outer, middle * positions, positions},
                                            {middle, positions, outer * positions},
                                            {positions, 1, 1}},
                                   .from = from,
                                   .to = to});
}

void ConvOp::convolve(const Call& call, ConstFloats x, const Filter& filter, Floats y,
                      const ops::ConvolutionTail& tail, const ops::Prologue& prologue) const {
  const auto [weights, bias, packed] = filter;
  if (!uses_im2col())
    return ops::Fused<ops::Convolve>{{}, {images_, x, weights, bias, y, prologue, packed}, tail}
        .run(call.device);
  float* matrix = call.saved[0].data();
  float* product = call.saved[1].data();
  call.device.run(ops::Im2col{.shape = x_, .x = x, .matrix = matrix});
  for (Index g = 0; g < images_.groups; ++g) {
    call.device.run(ops::MatrixProduct{outputs_,
                                       columns(),
                                       depth_,
                                       {weights + g * outputs_ * depth_, false},
                                       {matrix + g * depth_ * columns(), false},
                                       product + g * outputs_ * columns(),
                                       false});
  }
  regroup(call, product, y, false);
  if (bias != nullptr)
    call.device.run(ops::ChannelAffine{.view = {x_.images, images_.outputs, x_.positions()},
                                       .x = y,
                                       .affine = {.shift = bias},
                                       .y = y});
  tail.run(call.device);
}

void ConvOp::convolve_transposed(const Call& call, ConstFloats y, const Filter& filter, Floats x,
                                 const ops::ConvolutionTail& tail) const {
  const auto [weights, bias, packed] = filter;
  if (!uses_im2col())
    return ops::Fused<ops::ConvolveTransposed>{{}, {images_, y, weights, bias, x, packed}, tail}
        .run(call.device);
  float* matrix = call.saved[0].data();
  float* product = call.saved[1].data();
  regroup(call, y, product, true);
  for (Index g = 0; g < images_.groups; ++g) {
    call.device.run(ops::MatrixProduct{depth_,
                                       columns(),
                                       outputs_,
                                       {weights + g * outputs_ * depth_, true},
                                       {product + g * outputs_ * columns(), false},
                                       matrix + g * depth_ * columns(),
                                       false});
  }
  call.device.run(ops::Col2im{.shape = x_, .matrix = matrix, .x = x});
  if (bias != nullptr)
    call.device.run(ops::ChannelAffine{
        .view = {x_.images, x_.channels, x_.cells()}, .x = x, .affine = {.shift = bias}, .y = x});
  tail.run(call.device);
}

void ConvOp::add_weight_gradient(const Call& call, ConstFloats x, ConstFloats dy, float* gradient,
                                 const std::optional<ops::ChannelSum>& bias,
                                 const ops::Prologue& prologue) const {
  if (!uses_im2col()) {
    const ops::ConvolutionWeightGradient op{
        .geometry = images_, .x = x, .dy = dy, .gradient = gradient, .prologue = prologue};
    return bias ? call.device.run(ops::ConvolutionGradients{.weights = op, .bias = *bias})
                : call.device.run(op);
  }
  if (bias) call.device.run(*bias);
  float* matrix = call.saved[0].data();
  float* product = call.saved[1].data();
  call.device.run(ops::Im2col{.shape = x_, .x = x, .matrix = matrix});
  regroup(call, dy, product, true);
  for (Index g = 0; g < images_.groups; ++g) {
    call.device.run(ops::MatrixProduct{outputs_,
                                       depth_,
                                       columns(),
                                       {product + g * outputs_ * columns(), false},
                                       {matrix + g * depth_ * columns(), true},
                                       gradient + g * outputs_ * depth_,
                                       true});
  }
}

void ConvOp::backward(const Call& call, ConstFloats x, ConstFloats dy, const Filter& filter,
                      const Gradients& to, const ops::Prologue& prologue,
                      const ops::ConvolutionTail& tail) const {
  if (to.weights != nullptr && to.x != nullptr && !uses_im2col()) {
    return call.device.run(ops::ConvolutionBackward{
        .weights = {{}, images_, x, dy, to.weights, prologue},
        .bias = to.bias,
        .data = {{}, {images_, dy, filter.weights, nullptr, to.x, filter.packed}, tail}});
  }
  if (to.weights != nullptr) {
    add_weight_gradient(call, x, dy, to.weights, to.bias, prologue);
  } else if (to.bias) {
    call.device.run(*to.bias);
  }
  if (to.x != nullptr) convolve_transposed(call, dy, filter, to.x, tail);
}

}  // namespace caffe
