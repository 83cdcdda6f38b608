#pragma once

#include "caffe/custom_layer.hpp"
#include "layers/interfaces.hpp"

namespace caffe {

/// Runs a CustomLayer. Since that may reshape its tops at any time, it computes in `measure`, and
/// `forward` only hands over the results.
class HostLayer final : public Layer, public DynamicShape, public HoldsTops {
 public:
  HostLayer(const LayerSetup& setup, const LayerTypes::mapped_type& make);

  CustomLayer& custom() const { return *custom_; }

  std::vector<Shape> infer(Shapes bottoms) const override;
  std::vector<ParameterSpec> parameters(Shapes bottoms) const override;
  void measure(const Call& call) override;
  void forget_shapes() override { reshaped_for_.reset(); }
  View<const float> bottom_as_left(std::size_t bottom) const override;
  std::optional<Array> top(std::size_t index) const override;
  void set_top(std::size_t index, const View<const float>& values) override;
  void forward(const Call& call) override;
  void backward(const Call& call) override;

 private:
  std::unique_ptr<CustomLayer> custom_;
  Blobs bottoms_, tops_;
  mutable bool is_set_up_ = false;
  mutable std::optional<std::vector<Shape>> reshaped_for_;
};

}  // namespace caffe
