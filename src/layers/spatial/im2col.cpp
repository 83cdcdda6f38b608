#include "layers/spatial/sliding_window.hpp"

namespace caffe {

/// The values under a convolution's window, as channels: one for each input channel and tap.
class Im2colLayer final : public Layer, public OnnxExportable {
 public:
  explicit Im2colLayer(const LayerSetup& setup)
      : Layer({}), window_(setup.block("convolution_param")) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    const Shape y = window_.slide(bottoms[0], false);
    return {y.with(window_.channel_axis(y), window_.im2col_geometry(bottoms[0], y, false).rows())};
  }

  void forward(const Call& call) override {
    call.device.run(ops::Im2col{.shape = im2col_geometry(call),
                                .x = call.bottoms[0].data(),
                                .matrix = call.tops[0].data()});
  }
  void backward(const Call& call) override {
    call.device.run(ops::Col2im{.shape = im2col_geometry(call),
                                .matrix = call.top_gradients[0].data(),
                                .x = call.bottom_gradients[0].data()});
  }

  // A depthwise convolution in which each output has a single tap.
  Names to_onnx(OnnxBuilder& onnx) const override {
    const Shape& x = onnx.shapes[0];
    if (window_.spatial_axes(x) == 0) return onnx.bottoms;
    if (window_.channel_axis(x) != 1) fail("ONNX's convolution needs the channels on axis 1");
    const ops::Im2colGeometry shape = window_.im2col_geometry(x, infer(onnx.shapes)[0], false);
    std::vector<Index> sizes{shape.rows(), 1};
    for (int i = 0; i < shape.rank; ++i) sizes.push_back(shape.axes[i].kernel);
    Array taps{Shape(sizes), std::vector<float>(shape.rows() * shape.taps())};
    for (Index row = 0; row < shape.rows(); ++row)
      taps.values[row * shape.taps() + row % shape.taps()] = 1;
    OnnxBuilder::Attributes attributes = window_.attributes(shape.rank);
    attributes.push_back({"group", shape.channels});
    return {onnx("Conv", {onnx.bottoms[0], onnx.floats(taps)}, attributes)};
  }

 private:
  ops::Im2colGeometry im2col_geometry(const Call& call) const {
    return window_.im2col_geometry(call.bottoms[0].shape, call.tops[0].shape, false);
  }

  SlidingWindow window_;
};

template LayerPointer create<Im2colLayer>(const LayerSetup&);

}  // namespace caffe
