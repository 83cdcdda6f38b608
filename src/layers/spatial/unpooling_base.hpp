#pragma once

#include "layers/implement.hpp"
#include "layers/spatial/window_settings.hpp"
#include "ops/unpooling.hpp"

namespace caffe {

/// The base of Upsample and Unpooling, which undo a pooling. With its mask as a second bottom, each
/// value goes back to where it came from; without, it goes to its window.
class UnpoolingBase : public Layer, public OnnxExportable {
 public:
  std::vector<Shape> infer(Shapes bottoms) const override;
  std::vector<TensorType> saved(Shapes bottoms) const override;
  void forward(const Call& call) override;
  void backward(const Call& call) override;

  Role role(std::size_t bottom) const override {
    return bottom == 0 ? Role::kData : Role::kPositions;
  }
  LayoutUse layout_use(Shapes /*bottoms*/) const override {
    return LayoutUse::kPrefersChannelsLast;
  }
  BackwardReads backward_reads(const std::vector<bool>& /*learned*/) const override {
    return {.labels = true};
  }

  Names to_onnx(OnnxBuilder& onnx) const override;

 protected:
  /// kCorner writes a value to its window's first cell, kAverage divides it evenly over the window,
  /// and kTile copies it to every cell.
  enum class Method { kCorner, kAverage, kTile, kMask };

  UnpoolingBase() : Layer({.bottoms = {1, 2}}) {}

  Method method_ = Method::kMask;
  SizePair kernel_{1, 1}, stride_{1, 1};
  /// The top's size; if 0, it is the bottom's size times the stride, minus the trim.
  SizePair size_{};
  SizePair trim_{};

 private:
  bool scatters() const { return method_ == Method::kMask || method_ == Method::kCorner; }
  ops::PoolingGeometry pooling(const TensorType& x) const;
  ops::Mask mask(const Call& call) const;
  Name windows_to_onnx(OnnxBuilder& onnx) const;
};

}  // namespace caffe
