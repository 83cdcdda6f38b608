#include "layers/dialect_rewrites.hpp"
#include "layers/implement.hpp"
#include "ops/box.hpp"
#include "ops/broadcasting.hpp"

namespace caffe {

/// The sum, mean, maximum or minimum over each listed `axis`, or over all axes if none is listed.
/// Values that tie share the gradient equally.
class ReduceLayer final : public Layer, public OnnxExportable, public DialectExportable {
 public:
  explicit ReduceLayer(const LayerSetup& setup)
      : Layer({}),
        operation_(static_cast<Operation>(
            setup.block("reduce_param").choice("operation", {"SUM", "MEAN", "MAX", "MIN"}))),
        axes_(setup.block("reduce_param").integers("axis")),
        keeps_axes_(setup.block("reduce_param").flag("keep_dims")) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    const Shape y = reduced(bottoms[0], keeps_axes_);
    if (bottoms[0].count() == 0 && y.count() > 0)
      fail("it cannot reduce an empty axis of ", bottoms[0]);
    return {y};
  }

  /// Working space for the backward pass.
  std::vector<TensorType> saved(Shapes bottoms) const override { return {{infer(bottoms)[0]}}; }

  void forward(const Call& call) override {
    const Tensor& x = call.bottoms[0];
    const Tensor y = aligned(call.tops[0], x);
    if (is_sum()) return call.device.run(ops::reduce_to(y, x, {}, weight(x, y)));
    ops::ReduceAxes<ops::Greatest> extreme = ops::reduce_to<ops::Greatest>(y, x);
    if (operation_ == Operation::kMin) extreme.sign = extreme.factor = -1;
    call.device.run(extreme);
  }

  void backward(const Call& call) override {
    using Kind = ops::Combine::Kind;
    const Tensor& dx = call.bottom_gradients[0];
    const Tensor dy = aligned(call.top_gradients[0], dx);
    const Tensor share = aligned(call.saved[0], dx);
    if (is_sum()) {
      call.device.run(ops::WeightedSum{
          .count = dy.count(), .alpha = weight(dx, dy), .a = dy.data(), .y = share.data()});
      return call.device.run(ops::copy_broadcast(share, dx));
    }
    const Tensor& x = call.bottoms[0];
    const Tensor y = aligned(call.tops[0], dx);
    call.device.run(operation_ == Operation::kMax ? ops::combine(Kind::kAtLeast, x, y, dx)
                                                  : ops::combine(Kind::kAtLeast, y, x, dx));
    call.device.run(ops::reduce_to(share, dx));
    call.device.run(ops::combine(Kind::kDivide, dy, share, share));
    call.device.run(ops::combine(Kind::kMultiply, dx, share, dx));
  }

  LayoutUse layout_use(Shapes /*bottoms*/) const override { return LayoutUse::kEither; }
  BackwardReads backward_reads(const std::vector<bool>& /*learned*/) const override {
    return {.bottoms = !is_sum(), .tops = !is_sum()};
  }

  void to_dialect(DialectExport& target) const override {
    const Shape& shape = target.bottoms[0].shape;
    const std::vector<bool> listed = listed_axes(shape);
    float factor = operation_ == Operation::kMin ? -1 : 1;
    ExportedBlob x = target.power(target.bottoms[0], factor, 0);
    for (int first = 0, last = 0; first < shape.rank(); first = last + 1) {
      for (last = first; last < shape.rank() && listed[last];) ++last;
      x = rewrite::reduce(target, is_sum() ? "AVE" : "MAX", x, first, last);
      if (operation_ != Operation::kSum || first == last) continue;
      factor *= static_cast<float>(shape.count(first, last));
      target.fix_size(last - 1);
    }
    target.replace_with(target.power(target.reshape(x, target.top), factor, 0));
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    constexpr std::array kOps = {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"};
    Names inputs = onnx.bottoms;
    OnnxBuilder::Attributes attributes{{"keepdims", keeps_axes_ ? 1 : 0}};
    if (!axes_.empty() && operation_ == Operation::kSum) inputs.push_back(onnx.list(axes_));
    if (!axes_.empty() && operation_ != Operation::kSum) attributes.push_back({"axes", axes_});
    return {onnx(kOps[static_cast<int>(operation_)], inputs, attributes)};
  }

 private:
  enum class Operation { kSum, kMean, kMax, kMin };

  bool is_sum() const { return operation_ == Operation::kSum || operation_ == Operation::kMean; }
  float weight(const Tensor& x, const Tensor& y) const {
    const Index terms = x.count() / y.count();
    return operation_ == Operation::kMean ? 1 / static_cast<float>(terms) : 1;
  }

  std::vector<bool> listed_axes(const Shape& x) const {
    std::vector<bool> listed(x.rank(), axes_.empty());
    for (const Index axis : axes_) {
      if (listed[x.axis(axis)]) fail("it lists axis ", x.axis(axis), " twice");
      listed[x.axis(axis)] = true;
    }
    return listed;
  }

  Shape reduced(const Shape& x, bool keeps_axes) const {
    const std::vector<bool> listed = listed_axes(x);
    std::vector<Index> sizes;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (!listed[axis] || keeps_axes) sizes.push_back(listed[axis] ? 1 : x[axis]);
    }
    return Shape(sizes);
  }

  // A tensor of the top's size, with all the axes of x.
  Tensor aligned(const Tensor& y, const Tensor& x) const {
    return {{reduced(x.shape, true), keeps_axes_ ? x.layout : Layout::kNchw}, y.address};
  }

  Operation operation_;
  std::vector<Index> axes_;
  bool keeps_axes_;
};

template LayerPointer create<ReduceLayer>(const LayerSetup&);

}  // namespace caffe
