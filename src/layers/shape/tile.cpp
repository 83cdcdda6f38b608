#include "layers/implement.hpp"
#include "ops/copy.hpp"
#include "ops/rows.hpp"

namespace caffe {

/// Repeats the whole of `axis`, `tiles` times.
class TileLayer final : public Layer, public OnnxExportable {
 public:
  explicit TileLayer(const LayerSetup& setup)
      : Layer({}),
        axis_(setup.block("tile_param")),
        tiles_(setup.block("tile_param").at_least("tiles", 1)) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    const int axis = axis_.in(bottoms[0]);
    return {bottoms[0].with(axis, bottoms[0][axis] * tiles_)};
  }

  void forward(const Call& call) override {
    const auto [outer, tiles, inner] = view(call.bottoms[0].shape);
    call.device.run(
        ops::StridedCopy{.rank = 3,
                         .axes = {{outer, inner, tiles * inner}, {tiles, 0, inner}, {inner, 1, 1}},
                         .from = call.bottoms[0].data(),
                         .to = call.tops[0].data()});
  }

  void backward(const Call& call) override {
    const Tensor& dx = call.bottom_gradients[0];
    call.device.run(ops::SumAlong{.view = view(dx.shape),
                                  .f = {ops::Function::Kind::kPower},
                                  .factor = 1,
                                  .x = call.top_gradients[0].data(),
                                  .y = dx.data()});
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    std::vector<Index> repeats(onnx.shapes[0].rank(), 1);
    repeats[axis_.in(onnx.shapes[0])] = tiles_;
    return {onnx("Tile", {onnx.bottoms[0], onnx.list(repeats)})};
  }

 private:
  AxisView view(const Shape& x) const {
    return {x.count(0, axis_.in(x)), tiles_, x.count(axis_.in(x), x.rank())};
  }

  AxisSetting axis_;
  Index tiles_;
};

template LayerPointer create<TileLayer>(const LayerSetup&);

}  // namespace caffe
