#include "layers/dialect_rewrites.hpp"
#include "layers/implement.hpp"
#include "ops/copy.hpp"

namespace caffe {

/// ShuffleNet's shuffle: the channels, as a matrix with a row for each group, are transposed.
class ShuffleChannelLayer final : public Layer, public OnnxExportable, public DialectExportable {
 public:
  explicit ShuffleChannelLayer(const LayerSetup& setup)
      : Layer({}), groups_(setup.block("shuffle_channel_param").at_least("group", 1)) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    const Shape& x = bottoms[0];
    if (x.rank() < 2) fail("it needs a bottom with channels, not ", x);
    if (x[1] % groups_ != 0) fail("group ", groups_, " does not divide the ", x[1], " channels");
    return {x};
  }

  void forward(const Call& call) override {
    call.device.run(transposition(groups_, call.bottoms[0], call.tops[0]));
  }
  void backward(const Call& call) override {
    const Tensor& dy = call.top_gradients[0];
    call.device.run(transposition(dy.shape[1] / groups_, dy, call.bottom_gradients[0]));
  }

  LayoutUse layout_use(Shapes /*bottoms*/) const override { return LayoutUse::kEither; }
  std::size_t bfloat16_bottoms(Shapes /*bottoms*/) const override { return 1; }

  void to_dialect(DialectExport& target) const override {
    const Index channels = target.top[1];
    const auto weight = [&](Index out, Index in) {
      return in == out % groups_ * (channels / groups_) + out / groups_ ? 1 : 0;
    };
    target.replace_with(rewrite::multiply_axis(target, target.bottoms[0], 1, channels, weight));
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    const Name& x = onnx.bottoms[0];
    const Shape& shape = onnx.shapes[0];
    const Name rest = onnx.sizes(x, 2, shape.rank());
    const Name matrices =
        onnx("Reshape", {x, onnx.join({onnx.list({0, groups_, shape[1] / groups_}), rest})});
    std::vector<Index> order = counting(0, shape.rank() + 1);
    std::swap(order[1], order[2]);
    return {onnx("Reshape", {onnx("Transpose", {matrices}, {{"perm", order}}),
                             onnx.join({onnx.list({0, shape[1]}), rest})})};
  }

 private:
  static ops::StridedCopy transposition(Index rows, const Tensor& from, const Tensor& to) {
    const Index columns = from.shape[1] / rows;
    const Index inner = from.stride(1);
    const Index matrix = from.shape[1] * inner;
    return {.rank = inner == 1 ? 3 : 4,
            .axes = {{from.count() / matrix, matrix, matrix},
                     {columns, inner, rows * inner},
                     {rows, columns * inner, inner},
                     {inner, 1, 1}},
            .from = from.floats(),
            .to = to.floats()};
  }

  Index groups_;
};

template LayerPointer create<ShuffleChannelLayer>(const LayerSetup&);

}  // namespace caffe
