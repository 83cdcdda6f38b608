#include "layers/implement.hpp"
#include "ops/rows.hpp"

namespace caffe {

/// Each top has the samples of its bottom for which the last bottom, the selector, is not zero.
class FilterLayer final : public Layer, public DynamicShape, public OnnxExportable {
 public:
  explicit FilterLayer(const LayerSetup& setup)
      : FilterLayer(max<std::size_t>(setup.spec.bottoms.size(), 2) - 1) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    const Index samples = bottoms.back().count();
    std::vector<Shape> tops;
    for (const Shape& x : bottoms) {
      if (x[x.axis(0)] != samples)
        fail("the selector needs one value for each sample, but the bottoms are ",
             join(bottoms, ", "));
      tops.push_back(x.with(0, min(selected_, samples)));
    }
    return tops;
  }
  std::vector<TensorType> saved(Shapes bottoms) const override { return {{bottoms.back()}}; }

  void measure(const Call& call) override {
    const std::vector<float> selector = read(call.device, call.bottoms.back()).values;
    selected_ = std::ssize(selector) - std::ranges::count(selector, 0.0F);
  }

  void forward(const Call& call) override {
    if (call.tops[0].count() == 0) return;
    const Tensor& selector = call.bottoms.back();
    call.device.run(ops::ListNonZero{
        .count = selector.count(), .values = selector.data(), .positions = call.saved[0].data()});
    for (std::size_t i = 0; i < filtered_; ++i) {
      const Tensor& y = call.tops[i];
      call.device.run(ops::GatherRows{.indices = indices(call),
                                      .count = y.shape[0],
                                      .width = y.stride(0),
                                      .table = call.bottoms[i].data(),
                                      .y = y.data()});
    }
  }

  void backward(const Call& call) override {
    for (std::size_t i = 0; i < filtered_; ++i) {
      const Tensor& dx = call.bottom_gradients[i];
      if (!dx) continue;
      call.device.zero(dx.address, dx.bytes());
      if (call.tops[i].count() == 0) continue;
      call.device.run(ops::AddToRows{.indices = indices(call),
                                     .count = call.tops[i].shape[0],
                                     .width = dx.stride(0),
                                     .y = call.top_gradients[i].data(),
                                     .table = dx.data()});
    }
  }

  Role role(std::size_t bottom) const override {
    return bottom < filtered_ ? Role::kData : Role::kLabels;
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    const Name chosen =
        onnx("Not", {onnx("Equal", {onnx.reshape(onnx.bottoms.back(), {-1}), onnx.number(0)})});
    Names tops;
    for (std::size_t i = 0; i < filtered_; ++i)
      tops.push_back(onnx("Compress", {onnx.bottoms[i], chosen}, {{"axis", 0}}));
    return tops;
  }

 private:
  explicit FilterLayer(std::size_t filtered)
      : Layer({.bottoms = {2, Arity::kAny}, .tops = {filtered, filtered}}), filtered_(filtered) {}

  static ops::Labels indices(const Call& call) {
    return {call.saved[0].data(), call.saved[0].count()};
  }

  std::size_t filtered_;
  Index selected_ = INT64_MAX;
};

template LayerPointer create<FilterLayer>(const LayerSetup&);

}  // namespace caffe
