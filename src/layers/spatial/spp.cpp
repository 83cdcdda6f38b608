#include "layers/spatial/pool_op.hpp"
#include "ops/box.hpp"

namespace caffe {

/// Spatial pyramid pooling: into 1x1, 2x2, 4x4 and so on bins, each level flattened, and all
/// joined.
class SppLayer final : public Layer, public OnnxExportable {
 public:
  explicit SppLayer(const LayerSetup& setup)
      : SppLayer(setup.block("spp_param"), PoolOp(setup, setup.block("spp_param"))) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    const Shape& x = bottoms[0];
    require_images(x);
    Index bins = 0;
    for (Index level = 0; level < levels_; ++level) bins += pooled(x, level)[1];
    return {levels_ == 1 ? Shape{x[0], x[1], 1, 1} : Shape{x[0], bins}};
  }

  // Scratch space for one level's output and its bottom gradient, and then the winners
  // of each level.
  std::vector<TensorType> saved(Shapes bottoms) const override {
    std::vector<TensorType> types{{infer(bottoms)[0]}, {bottoms[0]}};
    for (Index level = 0; level < levels_; ++level)
      types.push_back({.shape = pooled(bottoms[0], level), .element = Element::kInt32});
    return types;
  }

  void forward(const Call& call) override {
    for_levels(call, call.tops[0],
               [&](const ops::PoolingGeometry& g, const Tensor& bins, const ops::Corner& part,
                   std::int32_t* winner) {
                 pool_op_.forward(call, g, call.bottoms[0].data(), bins.data(), winner);
                 call.device.run(ops::copy_box(bins.shape, {bins}, part));
               });
  }

  void backward(const Call& call) override {
    const Tensor& dx = call.bottom_gradients[0];
    call.device.zero(dx.address, dx.bytes());
    for_levels(
        call, call.top_gradients[0],
        [&](const ops::PoolingGeometry& g, const Tensor& bins, const ops::Corner& part,
            std::int32_t* winner) {
          call.device.run(ops::copy_box(bins.shape, part, {bins}));
          pool_op_.backward(call, g, bins.data(), winner, call.saved[1].data());
          call.device.run(ops::WeightedSum{
              .count = dx.count(), .a = dx.data(), .b = call.saved[1].data(), .y = dx.data()});
        });
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    if (levels_ == 1) return {pool_op_.global_to_onnx(onnx)};
    onnx.fix_sizes();  // ONNX's windows are constants
    Names levels;
    for (Index level = 0; level < levels_; ++level)
      levels.push_back(onnx("Flatten", {pool_op_.to_onnx(onnx, window(onnx.shapes[0], level))[0]}));
    return {onnx.join(levels, 1)};
  }

 private:
  SppLayer(const Settings& settings, const PoolOp& pool_op)
      : Layer({.differentiable = pool_op.differentiable()}),
        pool_op_(pool_op),
        levels_(settings.at_least("pyramid_height", 1)) {}

  static PoolingWindow window(const Shape& x, Index level) {
    const Index bins = Index{1} << level;
    PoolingWindow w;
    for (int axis = 0; axis < 2; ++axis) {
      w.kernel[axis] = w.stride[axis] = divide_up(x[2 + axis], bins);
      w.pad[axis] = divide_up(w.kernel[axis] * bins - x[2 + axis], 2);
      if (w.pad[axis] >= w.kernel[axis])
        fail("a bottom of shape ", x, " is too small for ", bins, "x", bins, " bins");
    }
    return w;
  }
  static Shape pooled(const Shape& x, Index level) {
    return {x[0], window(x, level).over({x.with(0, 1)}).y().count()};
  }

  template <class Visit>
  void for_levels(const Call& call, const Tensor& top, const Visit& visit) const {
    const Shape& x = call.bottoms[0].shape;
    const Tensor rows{{{x[0], top.count() / x[0]}}, top.address};
    for (Index level = 0, start = 0; level < levels_; ++level) {
      const Tensor bins{{pooled(x, level)}, call.saved[0].address};
      visit(window(x, level).over({x}), bins, ops::Corner{rows, start},
            call.saved[2 + level].data<std::int32_t>());
      start += bins.shape[1];
    }
  }

  PoolOp pool_op_;
  Index levels_;
};

template LayerPointer create<SppLayer>(const LayerSetup&);

}  // namespace caffe
