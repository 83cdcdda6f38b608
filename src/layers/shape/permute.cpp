#include "layers/dialect_rewrites.hpp"
#include "layers/implement.hpp"
#include "ops/copy.hpp"

namespace caffe {

/// Axis i of the top is axis `order[i]` of the bottom; those not listed follow in their own order.
class PermuteLayer final : public Layer, public OnnxExportable, public DialectExportable {
 public:
  explicit PermuteLayer(const LayerSetup& setup)
      : Layer({}),
        order_(setup.spec.type == "Transpose" ? setup.block("transpose_param").integers("dim")
                                              : setup.block("permute_param").integers("order")) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    std::vector<Index> sizes;
    for (const Index axis : full_order(bottoms[0]))
      sizes.push_back(bottoms[0][static_cast<int>(axis)]);
    return {Shape(sizes)};
  }

  void forward(const Call& call) override {
    call.device.run(permutation(call.bottoms[0], call.tops[0]));
  }

  void backward(const Call& call) override {
    const Tensor& dy = call.top_gradients[0];
    const Tensor& dx = call.bottom_gradients[0];
    call.device.run(permutation(dx, dy).inverse(dy.data(), dx.data()));
  }

  void to_dialect(DialectExport& target) const override {
    const ExportedBlob& x = target.bottoms[0];
    if (!target.has_type()) target.replace_with(rewrite::permute(target, x, full_order(x.shape)));
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    return {onnx("Transpose", onnx.bottoms, {{"perm", full_order(onnx.shapes[0])}})};
  }

 private:
  std::vector<Index> full_order(const Shape& x) const {
    if (x.rank() < 1 || x.rank() > ops::StridedCopy::kMaxAxes)
      fail("it takes 1 to ", ops::StridedCopy::kMaxAxes, " axes, not ", x);
    std::vector<Index> order = order_;
    for (Index axis = 0; axis < x.rank(); ++axis) {
      if (std::ranges::count(order_, axis) == 0) order.push_back(axis);
    }
    if (std::ssize(order) != x.rank())
      fail("the order ", join(order_, ", "), " repeats an axis, or names one that ", x, " lacks");
    return order;
  }

  ops::StridedCopy permutation(const Tensor& x, const Tensor& y) const {
    ops::StridedCopy copy{.rank = 0, .axes = {}, .from = x.data(), .to = y.data()};
    for (const Index axis : full_order(x.shape)) {
      copy.axes[copy.rank] = {y.shape[copy.rank], x.stride(static_cast<int>(axis)),
                              y.stride(copy.rank)};
      ++copy.rank;
    }
    return copy;
  }

  std::vector<Index> order_;
};

template LayerPointer create<PermuteLayer>(const LayerSetup&);

}  // namespace caffe
