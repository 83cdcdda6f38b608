#pragma once

#include "caffe/custom_layer.hpp"
#include "layers/interfaces.hpp"

namespace caffe {

/// Runs a CustomLayer. Since that may reshape its tops at any time, it computes in `measure`, and
/// `forward` only hands over the results.
class HostLayer final : public Layer, public DynamicShape {
 public:
  HostLayer(const LayerSetup& setup, const LayerTypes::mapped_type& make);

  CustomLayer& custom() const { return *custom_; }

  std::vector<Shape> infer(Shapes bottoms) const override;
  std::vector<ParameterSpec> parameters(Shapes bottoms) const override;
  void measure(const Call& call) override;
  void forward(const Call& call) override;
  void backward(const Call& call) override;

 private:
  std::unique_ptr<CustomLayer> custom_;
  Blobs bottoms_, tops_;
  mutable bool is_set_up_ = false;
  mutable std::optional<std::vector<Shape>> reshaped_for_;
};

}  // namespace caffe
