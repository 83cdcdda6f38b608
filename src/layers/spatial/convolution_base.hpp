#pragma once

#include "layers/spatial/conv_op.hpp"
#include "layers/spatial/sliding_window.hpp"

namespace caffe {

/// The base of Convolution and Deconvolution: settings, parameters and the bias gradient. Each
/// bottom gives one top, through the same weights.
class ConvolutionBase : public Layer,
                        public Linear,
                        public DialectExportable,
                        public OnnxExportable {
 public:
  std::vector<Shape> infer(Shapes bottoms) const override;
  std::vector<ParameterSpec> parameters(Shapes bottoms) const override;
  std::vector<TensorType> saved(Shapes bottoms) const override;
  double multiply_adds(Shapes bottoms) const override;
  LayoutUse layout_use(Shapes bottoms) const override;
  BackwardReads backward_reads(const std::vector<bool>& learned) const override {
    return {.bottoms = learned[0]};
  }
  LinearShape linear_shape(Shapes bottoms) const override;
  void to_dialect(DialectExport& target) const override;
  Names to_onnx(OnnxBuilder& onnx) const override;

 protected:
  ConvolutionBase(const LayerSetup& setup, bool transposed);

  /// The convolution from bottom to top, or for a deconvolution, from top to bottom.
  ConvOp conv_op(const TensorType& bottom, const Shape& top) const;
  void add_bias_gradient(const Call& call, const Tensor& top_gradient) const;

  bool has_bias() const { return has_bias_; }

 private:
  Index groups_for(const Shape& bottom) const {
    return groups_ > 0 ? groups_ : bottom[window_.channel_axis(bottom)];
  }

  Settings settings_;
  bool transposed_;
  SlidingWindow window_;
  Index outputs_ = 0, groups_ = 0;  // 0: as many as the bottom has channels
  Filler weight_filler_, bias_filler_;
  bool has_bias_, own_kernels_;
};

}  // namespace caffe
