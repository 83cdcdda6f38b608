#include "layers/spatial/pooler.hpp"

namespace caffe {

/// The maximum, the average or a random pick of each window. A second top, for MAX, tells where
/// each maximum was.
class PoolingLayer final : public Layer {
 public:
  explicit PoolingLayer(const LayerSetup& setup)
      : PoolingLayer(setup.block("pooling_param"), Pooler(setup, setup.block("pooling_param"))) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    require_images(bottoms[0]);
    const ImageView y = place_.blame([&] { return geometry({bottoms[0]}).y(); });
    return {2, Shape{y.images, y.channels, y.rows, y.columns}};
  }

  std::vector<TensorType> saved(Shapes bottoms) const override {
    return {{.shape = pooler_.picks() ? infer(bottoms)[0] : Shape(), .element = Element::kInt32}};
  }

  void forward(const Call& call) override {
    const Tensor& x = call.bottoms[0];
    auto* winner = call.saved[0].data<std::int32_t>();
    pooler_.forward(call, geometry(x), x.data(), call.tops[0].data(), winner);
    if (float* mask = data_or_null(call.tops, 1))
      call.device.run(ops::PoolingMask{{call.tops[0].count()}, winner, mask});
  }

  void backward(const Call& call) override {
    const Tensor& dx = call.bottom_gradients[0];
    pooler_.backward(call, geometry(dx), call.top_gradients[0].data(),
                     call.saved[0].data<std::int32_t>(), dx.data());
  }

  LayoutUse layout_use(Shapes /*bottoms*/) const override {
    return LayoutUse::kPrefersChannelsLast;
  }

  Names express(Expression& onnx) const override {
    if (onnx.tops > 1) fail("ONNX does not number the maxima as its mask does");
    return {global_ ? pooler_.express_global(onnx) : pooler_.express(onnx, window_)};
  }

 private:
  PoolingLayer(const Settings& settings, const Pooler& pooler)
      : Layer({.tops = {1, settings.text("pool") == "MAX" ? 2U : 1U},
               .differentiable = pooler.differentiable()}),
        pooler_(pooler),
        place_(settings.place("kernel_size")),
        global_(settings.flag("global_pooling")),
        window_{read_pair(settings, "kernel", "kernel_size", global_ ? 0 : 1, 0),
                read_pair(settings, "stride", "stride", 1, 1),
                read_pair(settings, "pad", "pad", 0, 0),
                settings.text("round_mode") == "CEIL" && !settings.flag("torch_pooling")} {
    const auto& [kernel, stride, pad, rounds_up] = window_;
    if (pooler.is_stochastic() && pad != SizePair{})
      settings.place("pad").fail("STOCHASTIC pooling takes no pad");
    if (global_ && (kernel != SizePair{} || pad != SizePair{} || stride != SizePair{1, 1})) {
      settings.place("global_pooling").fail("global_pooling takes no kernel_size, pad or stride");
    }
    for (int axis = 0; axis < 2 && !global_; ++axis) {
      if (pad[axis] >= kernel[axis])
        settings.place("pad").fail("pad ", pad[axis], " must be below kernel_size ", kernel[axis]);
    }
  }

  static SizePair read_pair(const Settings& settings, const std::string& stem,
                            std::string_view both, Index minimum, Index otherwise) {
    std::vector<Index> values;
    if (settings.has(both)) values.push_back(settings.integer(both));
    return read_size_pair(settings, stem, both, values, minimum, otherwise);
  }

  ops::PoolingGeometry geometry(const TensorType& x) const {
    return (global_ ? PoolingWindow{{x.shape[2], x.shape[3]}, {1, 1}, {0, 0}} : window_).over(x);
  }

  Pooler pooler_;
  Place place_;
  bool global_;
  PoolingWindow window_;
};

template LayerPointer create<PoolingLayer>(const LayerSetup&);

}  // namespace caffe
