#include "layers/spatial/unpooling_base.hpp"

namespace caffe {

ops::PoolingGeometry UnpoolingBase::pooling(const TensorType& x) const {
  const auto along = [&](int axis) {
    const Index pooled = x.shape[2 + axis];
    const Index whole = size_[axis] > 0 ? size_[axis] : pooled * stride_[axis] - trim_[axis];
    return ops::Window{whole, pooled, kernel_[axis], stride_[axis], 0, 1};
  };
  return {x.shape[0], x.shape[1], along(0), along(1), x.layout, method_ == Method::kTile};
}

std::vector<Shape> UnpoolingBase::infer(Shapes bottoms) const {
  require_images(bottoms[0]);
  require_same_shapes(bottoms);
  const ImageView y = pooling({bottoms[0]}).x();
  const Shape top{y.images, y.channels, y.rows, y.columns};
  if (scatters() && max(top.count(2, 4), bottoms[0].count(2, 4)) > ops::kLargestMaskedPlane)
    fail("a mask can number at most 2^24 pixels, but the top is ", top);
  return {top};
}

std::vector<TensorType> UnpoolingBase::saved(Shapes bottoms) const {
  return {{method_ == Method::kCorner ? bottoms[0] : Shape()}};
}

ops::Mask UnpoolingBase::mask(const Call& call) const {
  return {call.bottoms[0].images(), call.tops[0].images(),
          (method_ == Method::kMask ? call.bottoms[1] : call.saved[0]).data()};
}

void UnpoolingBase::forward(const Call& call) {
  const Tensor& x = call.bottoms[0];
  float* y = call.tops[0].data();
  if (!scatters())
    return call.device.run(
        ops::AveragePoolBackward{.geometry = pooling(x), .dy = x.data(), .dx = y});
  if (method_ == Method::kCorner) {
    call.device.run(ops::MaskCorners{pooling(x), call.saved[0].data()});
  } else {
    checked(call, call.bottoms[1], {call.bottoms[1].data(), mask(call).area()});
  }
  call.device.run(ops::Unpool{.mask = mask(call), .x = x.data(), .y = y});
}

void UnpoolingBase::backward(const Call& call) {
  const Tensor& dx = call.bottom_gradients[0];
  const float* dy = call.top_gradients[0].data();
  if (scatters())
    return call.device.run(ops::UnpoolBackward{.mask = mask(call), .dy = dy, .dx = dx.data()});
  call.device.run(ops::AveragePool{.geometry = pooling(dx), .x = dy, .y = dx.data()});
}

Names UnpoolingBase::to_onnx(OnnxBuilder& onnx) const {
  if (method_ != Method::kMask) return {windows_to_onnx(onnx)};
  const Name& x = onnx.bottoms[0];
  const Name sizes =
      size_[0] > 0
          ? onnx.list({size_[0], size_[1]})
          : onnx("Sub", {onnx("Mul", {onnx.sizes(x, 2, 4), onnx.list({stride_[0], stride_[1]})}),
                         onnx.list({trim_[0], trim_[1]})});
  if (size_[0] > 0) onnx.fix_sizes();
  const Name shape = onnx.join({onnx.sizes(x, 0, 2), sizes});
  const auto planes = [&](const Name& images) { return onnx.reshape(images, {0, 0, -1}); };
  const Name cells = onnx("Cast", {onnx.bottoms[1]}, {{"to", OnnxBuilder::kInteger}});
  const Name y = onnx("ScatterElements",
                      {planes(onnx("Expand", {onnx.number(0), shape})), planes(cells), planes(x)},
                      {{"axis", 2}});
  return {onnx("Reshape", {y, shape})};
}

// Windows are separable, so at a fixed size this is a matrix product on the left and one
// on the right.
Name UnpoolingBase::windows_to_onnx(OnnxBuilder& onnx) const {
  const Name& x = onnx.bottoms[0];
  if (size_[0] == 0) {
    const Array scales{{4}, {1, 1, static_cast<float>(stride_[0]), static_cast<float>(stride_[1])}};
    return onnx("Resize", {x, "", onnx.floats(scales)}, {{"mode", "nearest"}});
  }
  onnx.fix_sizes();
  const auto weight = [&](const ops::Window& w, Index cell, Index from) -> double {
    const auto corner = [&](Index i) { return min(w.source(i, 0), w.input - 1); };
    if (method_ == Method::kCorner)
      return corner(from) == cell && (from + 1 == w.output || corner(from + 1) != cell) ? 1 : 0;
    const auto [begin, end] = ops::cells(w, from);
    if (cell < begin || cell >= end) return 0;
    return method_ == Method::kTile ? 1 : 1 / static_cast<double>(end - begin);
  };
  const ops::PoolingGeometry g = pooling({onnx.shapes[0]});
  const Name down = onnx.matrix(g.rows.input, g.rows.output,
                                [&](Index i, Index j) { return weight(g.rows, i, j); });
  const Name across = onnx.matrix(g.columns.output, g.columns.input,
                                  [&](Index i, Index j) { return weight(g.columns, j, i); });
  return onnx("MatMul", {onnx("MatMul", {down, x}), across});
}

}  // namespace caffe
