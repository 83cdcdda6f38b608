#include "layers/detection/region_pooling_layer.hpp"

namespace caffe {

/// Fast R-CNN's pooling: the maximum of each bin of each region, or 0 for an empty bin.
class RoiPoolingLayer final : public RegionPoolingLayer {
 public:
  explicit RoiPoolingLayer(const LayerSetup& setup)
      : RegionPoolingLayer(setup.block("roi_pooling_param"), "pooled_h", "pooled_w") {}

  std::vector<TensorType> saved(Shapes bottoms) const override {
    return {bin_table(bottoms), {.shape = infer(bottoms)[0], .element = Element::kInt32}};
  }

  void forward(const Call& call) override {
    const ops::RegionBins bins = bins_of(call, call.bottoms[0], call.tops[0]);
    locate(call, bins, ops::LocateBins::Rounding::kToCells);
    call.device.run(ops::MaxOfBins{.bins = bins,
                                   .x = call.bottoms[0].data(),
                                   .y = call.tops[0].data(),
                                   .winner = call.has_backward ? winners(call) : nullptr});
  }

  void backward(const Call& call) override {
    const Tensor& dx = call.bottom_gradients[0];
    call.device.zero(dx.address, dx.bytes());
    call.device.run(ops::MaxOfBinsBackward{.bins = bins_of(call, dx, call.top_gradients[0]),
                                           .dy = call.top_gradients[0].data(),
                                           .winner = winners(call),
                                           .dx = dx.data()});
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    return {onnx("MaxRoiPool", {onnx.bottoms[0], region_rows(onnx)},
                 {{"pooled_shape", std::vector{rows_, columns_}}, {"spatial_scale", scale_}})};
  }

 private:
  Index top_channels(const Shape& features) const override { return features[1]; }
  static std::int32_t* winners(const Call& call) { return call.saved[1].data<std::int32_t>(); }
};

template LayerPointer create<RoiPoolingLayer>(const LayerSetup&);

}  // namespace caffe
