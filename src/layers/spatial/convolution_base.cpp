#include "layers/spatial/convolution_base.hpp"

#include "layers/dialect_export.hpp"
#include "layers/implement.hpp"
#include "layers/spatial/fused_convolution.hpp"

namespace caffe {

ConvolutionBase::ConvolutionBase(const LayerSetup& setup, bool transposed)
    : Layer({.bottoms = {1, Arity::kAny},
             .tops = {setup.spec.bottoms.size(), setup.spec.bottoms.size()},
             .finishes_gradients = true}),
      settings_(setup.block("convolution_param")),
      transposed_(transposed),
      window_(settings_),
      weight_filler_(Filler::read(settings_, "weight_filler")),
      bias_filler_(Filler::read(settings_, "bias_filler")),
      has_bias_(settings_.flag("bias_term")),
      own_kernels_(settings_.text("engine") == "CAFFE") {
  // The depthwise types take the fields that they do not read from their bottom.
  if (setup.spec.type == "ConvolutionDepthwise") return;
  outputs_ = settings_.at_least("num_output", 1);
  if (setup.spec.type == "DepthwiseConvolution") return;
  groups_ = settings_.at_least("group", 1);
  if (weight_filler_.is_bilinear() && outputs_ > groups_) {
    settings_.location("weight_filler")
        .warn("the bilinear filler mixes the ", outputs_ / groups_, " channels of each group; to ",
              "upsample each channel by itself, set group to ", outputs_);
  }
}

std::vector<Shape> ConvolutionBase::infer(Shapes bottoms) const {
  require_same_shapes(bottoms);
  const Shape& x = bottoms[0];
  const int axis = window_.channel_axis(x);
  const Index groups = groups_for(x);
  if (outputs_ % groups != 0)
    settings_.location("group").fail("group ", groups, " does not divide num_output ", outputs_);
  if (x[axis] % groups != 0)
    settings_.location("group").fail("group ", groups, " does not divide the ", x[axis],
                                     " input channels");
  return {bottoms.size(),
          window_.slide(x, transposed_).with(axis, outputs_ > 0 ? outputs_ : x[axis])};
}

std::vector<ParameterSpec> ConvolutionBase::parameters(Shapes bottoms) const {
  const Shape& x = bottoms[0];
  const int axis = window_.channel_axis(x);
  const Index outputs = outputs_ > 0 ? outputs_ : x[axis];
  std::vector<Index> sizes{transposed_ ? x[axis] : outputs,
                           (transposed_ ? outputs : x[axis]) / groups_for(x)};
  for (int i = 0, count = window_.spatial_axes(x); i < count; ++i)
    sizes.push_back(window_.along(i, count).kernel);
  using Kind = ParameterSpec::Kind;
  std::vector<ParameterSpec> specs{{Shape(sizes), weight_filler_, Kind::kWeights}};
  if (has_bias_)
    specs.push_back({{outputs}, bias_filler_, axis == 1 ? Kind::kChannelBias : Kind::kOther});
  return specs;
}

std::vector<TensorType> ConvolutionBase::saved(Shapes bottoms) const {
  return conv_op({bottoms[0]}, infer(bottoms)[0]).workspace();
}

// Each weight is used once at each position of the side that the window slides over.
double ConvolutionBase::multiply_adds(Shapes bottoms) const {
  const Shape side = transposed_ ? bottoms[0] : infer(bottoms)[0];
  const Index positions = side.count() / side[window_.channel_axis(side)] * std::ssize(bottoms);
  return static_cast<double>(positions) * static_cast<double>(parameters(bottoms)[0].shape.count());
}

LayoutUse ConvolutionBase::layout_use(Shapes bottoms) const {
  const bool images = bottoms[0].rank() == 4 && window_.channel_axis(bottoms[0]) == 1;
  return images ? LayoutUse::kPrefersChannelsLast : LayoutUse::kNchwOnly;
}

ConvOp ConvolutionBase::conv_op(const TensorType& bottom, const Shape& top) const {
  const Shape& x = transposed_ ? top : bottom.shape;
  const Shape& y = transposed_ ? bottom.shape : top;
  return {window_.im2col_geometry(x, y, true), y[window_.channel_axis(y)], groups_for(bottom.shape),
          bottom.layout, own_kernels_};
}

void ConvolutionBase::forward(const Call& call) {
  for (std::size_t i = 0; i < call.tops.size(); ++i) compute_top(call, i, {}, {});
}

void ConvolutionBase::backward(const Call& call) {
  for (std::size_t i = 0; i < call.tops.size(); ++i) compute_gradients(call, i, {}, {});
}

void ConvolutionBase::compute_top(const Call& call, std::size_t i, const ops::Prologue& prologue,
                                  ops::ConvolutionTail tail) const {
  const Tensor& x = call.bottoms[i];
  const Tensor& y = call.tops[i];
  if (call.whole) {
    const Index channels = y.shape[1];
    tail.placement = {
        .rank = 2,
        .axes = {{y.count() / channels, channels, call.whole.shape[1]}, {channels, 1, 1}},
        .from = y.floats(),
        .to = call.whole.data() + call.first_channel};
  }
  const ConvOp conv = conv_op(x, y.shape);
  const ConvOp::Filter filter{call.params[0].data(), data_or_null(call.params, 1), call.packed(0)};
  if (transposed_) return conv.convolve_transposed(call, x.floats(), filter, y.floats(), tail);
  conv.convolve(call, x.floats(), filter, y.floats(), tail, prologue);
}

void ConvolutionBase::compute_gradients(const Call& call, std::size_t i,
                                        const ops::Prologue& prologue,
                                        ops::ConvolutionTail tail) const {
  const Tensor& x = call.bottoms[i];
  const Tensor& dy = call.top_gradients[i];
  const ConvOp conv = conv_op(x, dy.shape);
  std::optional<ops::ChannelSum> bias;
  if (float* db = data_or_null(call.param_gradients, 1))
    bias = {.view = dy.around(window_.channel_axis(dy.shape)), .a = dy.floats(), .sums = db};
  float* dw = call.param_gradients[0].data();
  const Floats dx = call.bottom_gradients[i].floats();
  if (const ops::GradientTail rest = call.gradient_tail(i); !rest.empty())
    tail.gradient = {.width = x.count(), .from = dx, .tail = rest, .to = dx};
  const ConvOp::Filter filter{call.params[0].data(), nullptr, call.packed(0)};
  if (!transposed_)
    return conv.backward(call, x.floats(), dy.floats(), filter, {dx, dw, bias}, prologue, tail);

  if (bias) call.device.run(*bias);
  if (dw != nullptr) conv.add_weight_gradient(call, dy.floats(), x.floats(), dw);
  if (dx != nullptr) conv.convolve(call, dy.floats(), filter, dx, tail);
}

LayerPointer ConvolutionBase::fuse(const Epilogue& next, Shapes bottoms,
                                   bool needs_gradient) const {
  return can_fuse(bottoms) ? FusedConvolution(*this).fuse(next, bottoms, needs_gradient) : nullptr;
}

LayerPointer ConvolutionBase::fuse_prologue(const LayerPointer& previous, std::size_t params,
                                            Shapes bottoms) const {
  return can_fuse(bottoms) ? FusedConvolution(*this).fuse_prologue(previous, params, bottoms)
                           : nullptr;
}

LayerPointer ConvolutionBase::giving_moments(Shapes bottoms) const {
  return can_fuse(bottoms) ? FusedConvolution(*this).giving_moments(bottoms) : nullptr;
}

LinearShape ConvolutionBase::linear_shape(Shapes bottoms) const {
  const Shape& x = bottoms[0];
  const int axis = window_.channel_axis(x);
  bool reads_padding = transposed_;
  for (int i = 0, count = window_.spatial_axes(x); i < count; ++i)
    reads_padding |= window_.along(i, count).pad > 0;
  return {.axis = axis,
          .inputs = x[axis],
          .outputs = infer(bottoms)[0][axis],
          .weights = parameters(bottoms)[0].shape,
          .inputs_first = transposed_,
          .is_flattened = false,
          .reads_padding = reads_padding,
          .bias_field = "convolution_param { bias_term: true }"};
}

// No other Caffe has the depthwise types, but a Convolution with groups is the same.
void ConvolutionBase::to_dialect(DialectExport& target) const {
  if (groups_ > 0) return;
  ExportedLayer& layer = target.layer;
  layer.weights.type = "Convolution";
  layer.set("convolution_param", "group", concat(groups_for(target.bottoms[0].shape)));
  layer.set("convolution_param", "num_output", concat(layer.weights.blobs[0].shape[0]));
}

Names ConvolutionBase::to_onnx(OnnxBuilder& onnx) const {
  const Shape& shape = onnx.shapes[0];
  const int axis = window_.channel_axis(shape);
  const int spatial = window_.spatial_axes(shape);
  // ONNX has exactly one axis before the channels, and at least one after them.
  const auto with_spatial_axis = [&](const Name& x) {
    return spatial > 0 ? x : onnx("Unsqueeze", {x, onnx.list({2})});
  };
  OnnxBuilder::Attributes attributes;
  if (spatial > 0) attributes = window_.attributes(spatial);
  attributes.push_back({"group", groups_for(shape)});
  Names inputs{"", with_spatial_axis(onnx.parameter(0))};
  if (has_bias_) inputs.push_back(onnx.parameter(1));
  Names tops;
  for (const Name& x : onnx.bottoms) {
    inputs[0] = with_spatial_axis(
        axis == 1 ? x
                  : onnx("Reshape",
                         {x, onnx.join({onnx.list({-1}), onnx.sizes(x, axis, shape.rank())})}));
    Name y = onnx(transposed_ ? "ConvTranspose" : "Conv", inputs, attributes);
    if (spatial == 0) y = onnx("Squeeze", {y, onnx.list({2})});
    tops.push_back(
        axis == 1 ? y
                  : onnx("Reshape", {y, onnx.join({onnx.sizes(x, 0, axis),
                                                   onnx.sizes(y, 1, shape.rank() - axis + 1)})}));
  }
  return tops;
}

}  // namespace caffe
