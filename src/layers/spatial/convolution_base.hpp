#pragma once

#include "layers/fusion.hpp"
#include "layers/spatial/conv_op.hpp"
#include "layers/spatial/sliding_window.hpp"

namespace caffe {

/// The work of Convolution and Deconvolution, of which each is the other's backward pass. Each
/// bottom gives one top, through the same weights.
class ConvolutionBase : public Layer,
                        public Fusable,
                        public Linear,
                        public DialectExportable,
                        public OnnxExportable {
 public:
  std::vector<Shape> infer(Shapes bottoms) const override;
  std::vector<ParameterSpec> parameters(Shapes bottoms) const override;
  std::vector<TensorType> saved(Shapes bottoms) const override;
  void forward(const Call& call) override;
  void backward(const Call& call) override;
  double multiply_adds(Shapes bottoms) const override;
  LayoutUse layout_use(Shapes bottoms) const override;
  std::size_t bfloat16_bottoms(Shapes bottoms) const override { return can_fuse(bottoms) ? 1 : 0; }
  BackwardReads backward_reads(const std::vector<bool>& learned) const override {
    return {.bottoms = learned[0]};
  }
  LinearShape linear_shape(Shapes bottoms) const override;
  void to_dialect(DialectExport& target) const override;
  Names to_onnx(OnnxBuilder& onnx) const override;

  LayerPointer fuse(const Epilogue& next, Shapes bottoms, bool needs_gradient) const override;
  LayerPointer fuse_prologue(const LayerPointer& previous, std::size_t params,
                             Shapes bottoms) const override;
  bool can_place_top(Shapes bottoms) const override { return can_fuse(bottoms); }
  LayerPointer giving_moments(Shapes bottoms) const override;

  // ---- The two passes for bottom and top i, with other layers' work fused in

  bool is_transposed() const { return transposed_; }
  std::size_t parameter_count() const { return has_bias_ ? 2 : 1; }
  void compute_top(const Call& call, std::size_t i, const ops::Prologue& prologue,
                   ops::ConvolutionTail tail) const;
  void compute_gradients(const Call& call, std::size_t i, const ops::Prologue& prologue,
                         ops::ConvolutionTail tail) const;

 protected:
  ConvolutionBase(const LayerSetup& setup, bool transposed);

 private:
  bool can_fuse(Shapes bottoms) const {
    return bottoms.size() == 1 && layout_use(bottoms) == LayoutUse::kPrefersChannelsLast;
  }
  /// The convolution from bottom to top, or for a deconvolution, from top to bottom.
  ConvOp conv_op(const TensorType& bottom, const Shape& top) const;
  Index groups_for(const Shape& bottom) const {
    return groups_ > 0 ? groups_ : max<Index>(bottom[window_.channel_axis(bottom)], 1);
  }

  Settings settings_;
  bool transposed_;
  SlidingWindow window_;
  Index outputs_ = 0, groups_ = 0;  // 0: as many as the bottom has channels
  Filler weight_filler_, bias_filler_;
  bool has_bias_, own_kernels_;
};

}  // namespace caffe
