#include "ops/normalize.hpp"

#include "layers/implement.hpp"

namespace caffe {

/// SSD's y = s x / sqrt(sum(x^2) + eps), summed over the channels or a whole sample, with a learned
/// s.
class NormalizeLayer final : public Layer, public OnnxExportable {
 public:
  explicit NormalizeLayer(const LayerSetup& setup) : Layer({}) {
    const Settings settings = setup.block("norm_param");
    whole_sample_ = settings.flag("across_spatial");
    shared_ = settings.flag("channel_shared");
    eps_ = settings.number("eps");
    filler_ = Filler::read(settings, "scale_filler", 1);
  }

  std::vector<Shape> infer(Shapes bottoms) const override {
    bottoms[0].axis(1);
    return {bottoms[0]};
  }
  std::vector<ParameterSpec> parameters(Shapes bottoms) const override {
    return {{shared_ ? Shape() : Shape{bottoms[0][1]}, filler_}};
  }
  std::vector<TensorType> saved(Shapes bottoms) const override {
    return {{bottoms[0]}, {Shape{vectors({bottoms[0]}).positions()}}};
  }

  void forward(const Call& call) override {
    const Tensor& x = call.bottoms[0];
    float* unit = call.saved[0].data();
    call.device.run(ops::UnitLength{.view = vectors(x),
                                    .x = x.data(),
                                    .eps = eps_,
                                    .y = unit,
                                    .lengths = call.saved[1].data()});
    call.device.run(ops::ChannelAffine{.view = channels(x),
                                       .x = unit,
                                       .affine = {.scale = call.params[0].data()},
                                       .y = call.tops[0].data()});
  }

  void backward(const Call& call) override {
    const Tensor& dy = call.top_gradients[0];
    const float* unit = call.saved[0].data();
    if (float* ds = call.param_gradients[0].data())
      call.device.run(ops::ChannelSum{.view = channels(dy), .a = dy.data(), .b = unit, .sums = ds});
    if (float* dx = call.bottom_gradients[0].data()) {
      call.device.run(ops::ChannelAffine{.view = channels(dy),
                                         .x = dy.data(),
                                         .affine = {.scale = call.params[0].data()},
                                         .y = dx});
      call.device.run(ops::UnitLengthBackward{
          .view = vectors(dy), .y = unit, .lengths = call.saved[1].data(), .gradient = dx});
    }
  }

  LayoutUse layout_use(Shapes /*bottoms*/) const override { return LayoutUse::kEither; }

  Names to_onnx(OnnxBuilder& onnx) const override {
    const Name& x = onnx.bottoms[0];
    const int rank = onnx.shapes[0].rank();
    const Name squares =
        onnx("ReduceSumSquare", {x}, {{"axes", counting(1, whole_sample_ ? rank : 2)}});
    return {onnx("Mul", {onnx("Div", {x, onnx("Sqrt", {onnx.affine(squares, 1, eps_)})}),
                         onnx.parameter(0, rank - 2)})};
  }

 private:
  AxisView vectors(const TensorType& x) const {
    return whole_sample_ ? AxisView{x.shape[0], x.count() / x.shape[0], 1} : x.around(1);
  }
  AxisView channels(const Tensor& x) const {
    return shared_ ? AxisView{x.count(), 1, 1} : x.around(1);
  }

  bool whole_sample_, shared_;
  float eps_;
  Filler filler_;
};

template LayerPointer create<NormalizeLayer>(const LayerSetup&);

}  // namespace caffe
