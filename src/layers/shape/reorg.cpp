#include "layers/implement.hpp"
#include "ops/copy.hpp"

namespace caffe {

/// YOLOv2's pass-through, from N x C x H x W to N x C s^2 x H/s x W/s. It has Darknet's order,
/// which is not space-to-depth: it takes a sample's memory for C/s^2 x H x s x W x s, and moves
/// both axes of size s to the front.
class ReorgLayer final : public Layer, public OnnxExportable {
 public:
  explicit ReorgLayer(const LayerSetup& setup) : Layer({}) {
    const Settings settings = setup.block("reorg_param");
    stride_ = settings.at_least("stride", 1);
    if (settings.flag("reverse")) settings.location("reverse").fail("reverse is not supported");
  }

  std::vector<Shape> infer(Shapes bottoms) const override {
    const Shape& x = bottoms[0];
    require_images(x);
    const Index s = stride_;
    if (x[1] % s != 0 || x[1] / s % s != 0 || x[2] % s != 0 || x[3] % s != 0) {
      fail("stride ", s, " must divide the height and the width, and its square the channels, ",
           "but the bottom is ", x);
    }
    return {{x[0], x[1] * s * s, x[2] / s, x[3] / s}};
  }

  void forward(const Call& call) override {
    const Tensor& x = call.bottoms[0];
    for (Index i = 0; i < stride_; ++i)
      call.device.run(reordering(x.shape, i, x.data(), call.tops[0].data()));
  }

  void backward(const Call& call) override {
    const Tensor& dx = call.bottom_gradients[0];
    for (Index i = 0; i < stride_; ++i) {
      const ops::StridedCopy copy =
          reordering(dx.shape, i, dx.data(), call.top_gradients[0].data());
      call.device.run(copy.inverse(copy.to, dx.data() + i * stride_ * dx.shape[3]));
    }
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    const Name& x = onnx.bottoms[0];
    const Name stride = onnx.list({stride_});
    const Name view =
        onnx("Reshape", {x, onnx.join({onnx.list({0, -1}), stride, onnx.sizes(x, 3, 4), stride})});
    const Name moved = onnx("Transpose", {view}, {{"perm", std::vector<Index>{0, 2, 4, 1, 3}}});
    return {
        onnx("Reshape", {moved, onnx.join({onnx.list({0, onnx.shapes[0][1] * stride_ * stride_}),
                                           onnx("Div", {onnx.sizes(x, 2, 4), stride})})})};
  }

 private:
  // The part at index i of the first axis of size s. That leaves four axes, which a GPU copies
  // fast.
  ops::StridedCopy reordering(const Shape& shape, Index i, const float* x, float* y) const {
    const Index s = stride_;
    const Index width = shape[3];
    const Index sample = shape.count(1, 4);
    const Index part = sample / (s * s);
    float* const to = y + i * s * part;
    return {.rank = 4,
            .axes = {{shape[0], sample, sample},
                     {s, 1, part},
                     {part / width, width * s * s, width},
                     {width, s, 1}},
            .from = x + i * s * width,
            .to = to};
  }

  Index stride_;
};

template LayerPointer create<ReorgLayer>(const LayerSetup&);

}  // namespace caffe
