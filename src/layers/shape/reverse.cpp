#include "layers/implement.hpp"
#include "ops/copy.hpp"
#include "ops/time.hpp"

namespace caffe {

/// Flips `axis`. With the valid lengths of N lines as a second bottom, it flips each line of
/// T x N x ... within its own length.
class ReverseLayer final : public Layer, public OnnxExportable {
 public:
  explicit ReverseLayer(const LayerSetup& setup)
      : Layer({.bottoms = {1, 2}}), axis_(setup.block("reverse_param")) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    const Shape& x = bottoms[0];
    const int axis = axis_.in(x);
    if (bottoms.size() > 1 && (axis != 0 || x.rank() < 2 || bottoms[1].count() != x[1]))
      fail("with two bottoms it flips axis 0 of T x N x ... within N valid lengths, but they are ",
           join(bottoms, " and "));
    return {x};
  }

  void forward(const Call& call) override { flip(call, call.bottoms[0], call.tops[0]); }
  void backward(const Call& call) override {
    flip(call, call.top_gradients[0], call.bottom_gradients[0]);
  }

  Role role(std::size_t bottom) const override { return bottom == 0 ? Role::kData : Role::kLabels; }
  BackwardReads backward_reads(const std::vector<bool>& /*learned*/) const override {
    return {.labels = true};
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    if (onnx.bottoms.size() > 1)
      fail("ONNX cannot use valid lengths that are fractions of the width");
    return {onnx("Slice", {onnx.bottoms[0], onnx.list({-1}), onnx.list({INT64_MIN}),
                           onnx.list({axis_.in(onnx.shapes[0])}), onnx.list({-1})})};
  }

 private:
  void flip(const Call& call, const Tensor& from, const Tensor& to) const {
    const auto [outer, size, inner] = to.around(axis_.in(to.shape));
    if (const float* valid_lengths = data_or_null(call.bottoms, 1))
      return call.device.run(ops::ReverseValid{.steps = size,
                                               .items = to.shape[1],
                                               .width = inner / to.shape[1],
                                               .valid_lengths = valid_lengths,
                                               .x = from.data(),
                                               .y = to.data()});
    call.device.run(ops::StridedCopy{
        .rank = 3,
        .axes = {{outer, size * inner, size * inner}, {size, -inner, inner}, {inner, 1, 1}},
        .from = from.data() + (size - 1) * inner,
        .to = to.data()});
  }

  AxisSetting axis_;
};

template LayerPointer create<ReverseLayer>(const LayerSetup&);

}  // namespace caffe
