#include "layers/dialect_export.hpp"
#include "layers/implement.hpp"
#include "ops/metrics.hpp"

namespace caffe {

/// The indices of the `top_k` largest values. With `axis`, it ranks along that axis, and
/// `out_max_val` gives the values instead. Without, it ranks each whole sample, and `out_max_val`
/// gives the values as well.
class ArgMaxLayer final : public Layer, public DialectExportable, public OnnxExportable {
 public:
  explicit ArgMaxLayer(const LayerSetup& setup) : Layer({.differentiable = false}) {
    const Settings settings = setup.block("argmax_param");
    k_ = settings.at_least("top_k", 1);
    with_values_ = settings.flag("out_max_val");
    first_wins_ = settings.flag("first_wins");
    if (settings.has("axis")) axis_.emplace(settings);
  }

  std::vector<Shape> infer(Shapes bottoms) const override {
    const Shape& x = bottoms[0];
    const Index candidates = axis_ ? x[axis_->in(x)] : x.count(x.axis(0) + 1, x.rank());
    if (k_ > candidates)
      fail("top_k is ", k_, ", but there are only ", candidates, " values to rank");
    if (axis_) return {x.with(axis_->in(x), k_)};
    std::vector<Index> sizes{x[0], with_values_ ? 2 : 1, k_};
    sizes.resize(max(3, x.rank()), 1);
    return {Shape(sizes)};
  }

  void forward(const Call& call) override {
    const Tensor& x = call.bottoms[0];
    const Tensor& y = call.tops[0];
    if (axis_) {
      const int axis = axis_->in(x.shape);
      call.device.run(ops::TopK{.view = x.around(axis),
                                .scores = x.data(),
                                .k = k_,
                                .result = y.around(axis),
                                .indices = with_values_ ? nullptr : y.data(),
                                .values = with_values_ ? y.data() : nullptr,
                                .first_wins = first_wins_});
    } else {
      const Index samples = x.shape[0];
      call.device.run(ops::TopK{.view = {samples, x.count() / samples, 1},
                                .scores = x.data(),
                                .k = k_,
                                .result = {samples, y.count() / samples, 1},
                                .indices = y.data(),
                                .values = with_values_ ? y.data() + k_ : nullptr,
                                .first_wins = first_wins_});
    }
  }

  LayoutUse layout_use(Shapes /*bottoms*/) const override {
    return axis_ ? LayoutUse::kEither : LayoutUse::kNchwOnly;
  }

  void to_dialect(DialectExport& target) const override {
    target.layer.unset("argmax_param", "first_wins");
    if (first_wins_)
      target.spec.location().warn(
          "among equal values, that Caffe picks the last and not the first");
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    const Name x = axis_ ? onnx.bottoms[0] : onnx.reshape(onnx.bottoms[0], {0, 1, -1});
    const Index axis = axis_ ? axis_->in(onnx.shapes[0]) : 2;
    if (axis_ && k_ == 1 && !with_values_)
      return {onnx.to_float(
          onnx("ArgMax", {x}, {{"axis", axis}, {"select_last_index", first_wins_ ? 0 : 1}}))};
    // Among equal values TopK ranks the first first, so for Caffe's rule the axis is reversed.
    const Name ranked = first_wins_ ? x
                                    : onnx("Slice", {x, onnx.list({-1}), onnx.list({INT64_MIN}),
                                                     onnx.list({axis}), onnx.list({-1})});
    const Names best = onnx.apply("TopK", {ranked, onnx.list({k_})}, {{"axis", axis}}, 2);
    const Name indices =
        first_wins_
            ? onnx.to_float(best[1])
            : onnx.affine(onnx.to_float(onnx("Sub", {onnx.sizes(x, axis, axis + 1), best[1]})), 1,
                          -1);
    if (axis_) return {with_values_ ? best[0] : indices};
    std::vector<Index> sizes(3, 0);
    sizes.resize(max(3, onnx.shapes[0].rank()), 1);
    return {onnx.reshape(with_values_ ? onnx.join({indices, best[0]}, 1) : indices, sizes)};
  }

 private:
  Index k_;
  bool with_values_, first_wins_;
  std::optional<AxisSetting> axis_;
};

template LayerPointer create<ArgMaxLayer>(const LayerSetup&);

}  // namespace caffe
