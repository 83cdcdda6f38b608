#include "layers/spatial/pool_op.hpp"

#include <cfloat>

namespace caffe {

ops::PoolingGeometry PoolingWindow::over(const TensorType& x) const {
  const auto along = [&](int axis) {
    ops::Window w{x.shape[2 + axis], 0, kernel[axis], stride[axis], pad[axis], 1};
    const Index slack = w.input + 2 * w.pad - w.kernel + (rounds_up ? w.stride - 1 : 0);
    if (slack < 0)
      fail("kernel_size ", w.kernel, " is larger than the input of size ", w.input, " with pad ",
           w.pad);
    w.output = slack / w.stride + 1;
    // Caffe drops a last window that starts beyond the input, but only if some axis is padded.
    if (pad != SizePair{} && w.source(w.output - 1, 0) >= w.input) --w.output;
    return w;
  };
  if (x.shape.count(2, 4) > INT32_MAX) fail("pooling takes at most 2^31 pixels, not ", x.shape);
  return {.images = x.shape[0],
          .channels = x.shape[1],
          .rows = along(0),
          .columns = along(1),
          .layout = x.layout,
          .counts_padding = counts_padding};
}

void PoolOp::forward(const Call& call, const ops::PoolingGeometry& g, ConstFloats x, Floats y,
                     std::int32_t* winner) const {
  if (method_ == Method::kMaximum)
    call.device.run(ops::MaxPool{.geometry = g, .x = x, .y = y, .winner = winner});
  if (method_ == Method::kAverage) call.device.run(ops::AveragePool{.geometry = g, .x = x, .y = y});
  if (method_ == Method::kStochastic)
    call.device.run(ops::StochasticPool{
        .geometry = g,
        .x = x,
        .y = y,
        .winner = winner,
        .training = training_,
        .random = random_.derive(call.pass).from(rank_ * g.images * g.channels)});
}

void PoolOp::backward(const Call& call, const ops::PoolingGeometry& g, ConstFloats dy,
                      const std::int32_t* winner, Floats dx, const ops::GradientTail& tail) const {
  if (picks())
    return call.device.run(
        ops::MaxPoolBackward{.geometry = g, .dy = dy, .winner = winner, .dx = dx, .tail = tail});
  call.device.run(ops::AveragePoolBackward{.geometry = g, .dy = dy, .dx = dx, .tail = tail});
}

Name PoolOp::method_to_onnx(OnnxBuilder& onnx, const std::function<Name(const Name&)>& pool) const {
  const Name& x = onnx.bottoms[0];
  if (!is_stochastic()) return pool(x);
  const Name mean = pool(x);
  const Name weighted =
      onnx("Div", {pool(onnx("Mul", {x, x})), onnx("Max", {mean, onnx.number(FLT_MIN)})});
  return onnx("Where", {onnx("Greater", {mean, onnx.number(0)}), weighted, onnx.number(0)});
}

Name PoolOp::global_to_onnx(OnnxBuilder& onnx) const {
  return method_to_onnx(onnx, [&](const Name& x) {
    return onnx(method_ == Method::kMaximum ? "GlobalMaxPool" : "GlobalAveragePool", {x});
  });
}

// Runtimes disagree about ceil_mode. Rounding down after more padding at the end gives Caffe's
// windows at every image size.
Names PoolOp::to_onnx(OnnxBuilder& onnx, const PoolingWindow& window) const {
  const ops::PoolingGeometry g = window.over({onnx.shapes[0]});
  std::vector<Index> ends;
  for (const ops::Window& w : {g.rows, g.columns}) {
    ends.push_back(window.rounds_up ? min(w.pad + w.stride - 1, w.kernel - 1) : w.pad);
    if (!window.rounds_up || window.pad != SizePair{} || w.stride <= w.kernel) continue;
    if (w.source(w.output - 1, 0) >= w.input)
      fail("its last window lies wholly outside the image, which ONNX cannot express");
    onnx.fix_sizes();  // at another size, the last window could lie outside
  }
  const Index top = window.pad[0];
  const Index left = window.pad[1];
  OnnxBuilder::Attributes attributes{{"kernel_shape", std::vector{g.rows.kernel, g.columns.kernel}},
                                     {"strides", std::vector{g.rows.stride, g.columns.stride}}};
  if (is_maximum() || !window.counts_padding) {
    attributes.push_back({"pads", std::vector{top, left, ends[0], ends[1]}});
    const Name& x = onnx.bottoms[0];
    if (!is_maximum()) return {onnx("AveragePool", {x}, attributes)};
    Names tops = onnx.apply("MaxPool", {x}, attributes, onnx.tops);
    if (tops.size() > 1)  // ONNX's indices run across all planes
      tops[1] = onnx.to_float(onnx("Mod", {tops[1], onnx("ReduceProd", {onnx.sizes(x, 2, 4)})}));
    return tops;
  }
  // The padding counts in an average, and the overhang beyond it does not. ONNX Runtime would merge
  // a Pad of zeros into the pooling and lose that difference, so this pads with the smallest
  // positive float instead.
  attributes.push_back({"pads", std::vector<Index>{0, 0, ends[0] - top, ends[1] - left}});
  return {method_to_onnx(onnx, [&](const Name& x) {
    const Name padded = window.pad == SizePair{}
                            ? x
                            : onnx("Pad", {x, onnx.list({0, 0, top, left, 0, 0, top, left}),
                                           onnx.number(FLT_TRUE_MIN)});
    return onnx("AveragePool", {padded}, attributes);
  })};
}

}  // namespace caffe
