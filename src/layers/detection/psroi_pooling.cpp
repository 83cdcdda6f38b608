#include "layers/detection/region_pooling_layer.hpp"
#include "ops/copy.hpp"

namespace caffe {

/// R-FCN's position-sensitive pooling: y[r, d, i, j] is the mean of channel (d g + i) g + j over
/// bin (i, j) of region r, for g x g bins. It works on a channels-last copy of the features in
/// which the channels of each bin lie side by side.
class PsroiPoolingLayer final : public RegionPoolingLayer {
 public:
  explicit PsroiPoolingLayer(const LayerSetup& setup)
      : PsroiPoolingLayer(setup.block("psroi_pooling_param")) {}

  std::vector<TensorType> saved(Shapes bottoms) const override {
    return {bin_table(bottoms), {bottoms[0], Layout::kChannelsLast}};
  }

  void forward(const Call& call) override {
    const Tensor& by_bin = call.saved[1];
    call.device.run(regrouping(call.bottoms[0], by_bin));
    const ops::RegionBins bins = bins_of(call, by_bin, call.tops[0]);
    locate(call, bins, ops::LocateBins::Rounding::kToPixels);
    call.device.run(ops::MeanOfBins{.bins = bins, .x = by_bin.data(), .y = call.tops[0].data()});
  }

  void backward(const Call& call) override {
    const Tensor& by_bin = call.saved[1];
    call.device.zero(by_bin.address, by_bin.bytes());
    call.device.run(ops::MeanOfBinsBackward{.bins = bins_of(call, by_bin, call.top_gradients[0]),
                                            .dy = call.top_gradients[0].data(),
                                            .dx = by_bin.data()});
    const Tensor& dx = call.bottom_gradients[0];
    call.device.run(regrouping(dx, by_bin).inverse(by_bin.data(), dx.data()));
  }

  /// ONNX has no such operator, but the mean of a bin is two products: with weights for the rows,
  /// and with weights for the columns. The images are stacked, so the first also picks the image.
  Names to_onnx(OnnxBuilder& onnx) const override {
    const Name& x = onnx.bottoms[0];
    const Name regions = region_rows(onnx);
    const Name width = onnx.sizes(x, 3, 4);
    const auto reshape = [&](const Name& tensor, const Names& sizes) {
      return onnx("Reshape", {tensor, onnx.join(sizes)}, {{"allowzero", 1}});
    };
    const auto transpose = [&](const Name& tensor, const std::vector<Index>& order) {
      return onnx("Transpose", {tensor}, {{"perm", order}});
    };
    const Name split =
        reshape(x, {onnx.list({-1, outputs_, rows_, columns_}), onnx.sizes(x, 2, 4)});
    const Name maps = onnx.reshape(transpose(split, {2, 3, 0, 4, 1, 5}), {0, 0, -1});
    const Name height = onnx("Mul", {onnx.sizes(x, 0, 1), onnx.sizes(x, 2, 3)});
    const Name first_row = onnx("Mul", {onnx.to_float(onnx("Cast", {onnx.slice(regions, 1, 0, 1)},
                                                           {{"to", OnnxBuilder::kInteger}})),
                                        onnx.to_float(onnx.sizes(x, 2, 3))});
    const Name down = bin_weights(onnx, regions, 2, first_row, height);
    const Name across = bin_weights(onnx, regions, 3, onnx.number(0), width);

    // The axes are [row of bins][column of bins][region][channel][column].
    const Name strips = reshape(
        onnx("MatMul", {onnx("Unsqueeze", {down, onnx.list({1})}),
                        reshape(maps, {onnx.list({rows_, columns_}), height, onnx.list({-1})})}),
        {onnx.list({rows_, columns_}), onnx.sizes(regions, 0, 1), onnx.list({outputs_}), width});
    const Name means = onnx("MatMul", {strips, onnx("Unsqueeze", {across, onnx.list({0, 4})})});
    return {transpose(onnx("Squeeze", {means, onnx.list({4})}), {2, 3, 0, 1})};
  }

 private:
  explicit PsroiPoolingLayer(const Settings& settings)
      : RegionPoolingLayer(settings, "group_size", "group_size"),
        outputs_(settings.at_least("output_dim", 1)) {}

  Index top_channels(const Shape& features) const override {
    if (features[1] != Shape{outputs_, rows_, columns_}.count()) {
      fail("output_dim ", outputs_, " and group_size ", rows_, " need ",
           outputs_ * rows_ * columns_, " channels, but the bottom is ", features);
    }
    return outputs_;
  }

  ops::StridedCopy regrouping(const Tensor& x, const Tensor& by_bin) const {
    const Index bins = rows_ * columns_;
    return {.rank = 4,
            .axes = {{x.shape[0], x.stride(0), by_bin.stride(0)},
                     {x.shape.count(2, 4), x.stride(3), by_bin.stride(3)},
                     {bins, x.stride(1), outputs_},
                     {outputs_, bins * x.stride(1), 1}},
            .from = x.data(),
            .to = by_bin.data()};
  }

  // [bin][region][cell] along an axis of the features: 1 over the bin's length for its own cells,
  // and 0 for the others. A region's cells start at `first`, among `cells` in all.
  Name bin_weights(OnnxBuilder& onnx, const Name& regions, Index axis, const Name& first,
                   const Name& cells) const {
    const auto rounded = [&](Index column) {  // ONNX's Round takes halves to even numbers
      const Name corner = onnx.slice(regions, 1, column, column + 1);
      return onnx("Mul", {onnx("Sign", {corner}),
                          onnx("Floor", {onnx.affine(onnx("Abs", {corner}), 1, 0.5)})});
    };
    const Name start = onnx.affine(rounded(4 - axis), scale_, 0);
    const Name end = onnx.affine(onnx.affine(rounded(6 - axis), 1, 1), scale_, 0);
    const Name step = onnx("Div", {onnx("Max", {onnx("Sub", {end, start}), onnx.number(0.1F)}),
                                   onnx.number(static_cast<float>(rows_))});
    const Name length = onnx.to_float(onnx.sizes(onnx.bottoms[0], axis, axis + 1));
    const auto edge = [&](const char* rounding, Index shift) {
      const Name bins = onnx.to_float(onnx.integers({rows_, 1, 1}, counting(shift, rows_ + shift)));
      const Name cell = onnx(rounding, {onnx("Add", {start, onnx("Mul", {bins, step})})});
      return onnx("Add", {first, onnx("Min", {onnx("Relu", {cell}), length})});
    };
    const Name near = edge("Floor", 0);
    const Name far = edge("Ceil", 1);
    const Name cell =
        onnx.to_float(onnx("Range", {onnx.integer(0), onnx("Squeeze", {cells}), onnx.integer(1)}));
    const Name inside =
        onnx("And", {onnx("GreaterOrEqual", {cell, near}), onnx("Less", {cell, far})});
    return onnx("Div",
                {onnx.to_float(inside), onnx("Max", {onnx("Sub", {far, near}), onnx.number(1)})});
  }

  Index outputs_;
};

template LayerPointer create<PsroiPoolingLayer>(const LayerSetup&);

}  // namespace caffe
