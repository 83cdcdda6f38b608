#include "layers/fusion.hpp"
#include "layers/implement.hpp"
#include "ops/box.hpp"

namespace caffe {

/// Joins the bottoms along `axis`.
class ConcatLayer final : public Layer, public Fusable, public OnnxExportable {
 public:
  explicit ConcatLayer(const LayerSetup& setup) : ConcatLayer(setup.block("concat_param")) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    const int axis = axis_.in(bottoms[0]);
    Index total = 0;
    for (const Shape& shape : bottoms) {
      if (shape.rank() != bottoms[0].rank() || shape.with(axis, 1) != bottoms[0].with(axis, 1)) {
        fail("its bottoms may differ only along axis ", axis, ", but are ", join(bottoms, " and "));
      }
      total += shape[axis];
    }
    return {bottoms[0].with(axis, total)};
  }

  void forward(const Call& call) override {
    if (call.tops[0].count() == 0) return;
    ops::for_parts(call.bottoms, call.tops[0], axis_.in(call.tops[0].shape),
                   [&](const Tensor& x, const ops::Corner& y) {
                     if (x && x.count() > 0) call.device.run(ops::copy_box(x.shape, {x}, y));
                   });
  }

  void backward(const Call& call) override {
    const Tensor& dy = call.top_gradients[0];
    if (dy.count() == 0) return;
    const int axis = axis_.in(dy.shape);
    const AxisView whole = dy.around(axis);
    ConstFloats from = dy.floats();
    for (std::size_t i = 0; i < call.bottoms.size(); ++i) {
      const Index width = call.bottoms[i].shape[axis] * whole.inner;
      if (const Floats dx = call.bottom_gradients[i].floats(); dx != nullptr && width > 0) {
        call.device.run(ops::FinishGradient{whole.outer, width, whole.size * whole.inner, from,
                                            call.gradient_tail(i), dx});
      }
      from = from.from(width);
    }
  }

  LayoutUse layout_use(Shapes /*bottoms*/) const override { return LayoutUse::kEither; }
  std::size_t bfloat16_bottoms(Shapes /*bottoms*/) const override { return Arity::kAny; }
  bool joins_channels(Shapes bottoms) const override {
    return bottoms[0].rank() == 4 && axis_.in(bottoms[0]) == 1;
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    return {onnx.join(onnx.bottoms, axis_.in(onnx.shapes[0]))};
  }

 private:
  explicit ConcatLayer(const Settings& settings)
      : Layer(
            {.bottoms = {1, Arity::kAny}, .takes_empty_bottoms = true, .finishes_gradients = true}),
        axis_(settings, settings.has("concat_dim") ? "concat_dim" : "axis") {
    if (settings.has("concat_dim") && settings.has("axis")) {
      settings.location("concat_dim").fail("give axis or concat_dim, but not both");
    }
  }

  AxisSetting axis_;
};

template LayerPointer create<ConcatLayer>(const LayerSetup&);

}  // namespace caffe
