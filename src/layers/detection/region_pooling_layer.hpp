#pragma once

#include "layers/implement.hpp"
#include "ops/region_pooling.hpp"

namespace caffe {

/// The base of the layers that pool features (bottom 0) over a grid of bins in each region
/// (bottom 1). The top has a sample for each region. Saved tensor 0 is the table of bins.
class RegionPoolingLayer : public Layer, public OnnxExportable {
 public:
  std::vector<Shape> infer(Shapes bottoms) const override {
    require_images(bottoms[0]);
    const Shape& regions = bottoms[1];
    if (bottoms[0].count(2, 4) > INT32_MAX)
      fail("it takes fewer than 2^31 cells in each feature map, not ", bottoms[0]);
    if (regions.rank() < 2 || regions.count(1, regions.rank()) != ops::RegionRow::kWidth)
      fail("its regions must be R x 5, rows of image, x1, y1, x2, y2, but are ", regions);
    return {{regions[0], top_channels(bottoms[0]), rows_, columns_}};
  }

  Role role(std::size_t bottom) const override { return bottom == 0 ? Role::kData : Role::kLabels; }
  LayoutUse layout_use(Shapes /*bottoms*/) const override {
    return LayoutUse::kPrefersChannelsLast;
  }

 protected:
  RegionPoolingLayer(const Settings& settings, const char* rows, const char* columns)
      : Layer({.bottoms = {2, 2}}),
        rows_(settings.at_least(rows, 1)),
        columns_(settings.at_least(columns, 1)),
        scale_(settings.number("spatial_scale")) {
    if (scale_ == 0 && !settings.has("spatial_scale"))
      settings.location().fail("spatial_scale is missing");
    if (!(scale_ > 0)) settings.location("spatial_scale").fail("spatial_scale must be above 0");
  }

  /// Fails if the features do not fit.
  virtual Index top_channels(const Shape& features) const = 0;

  TensorType bin_table(Shapes bottoms) const {
    const ops::RegionBins bins{.y = {.rows = rows_, .columns = columns_}};
    return {.shape = {bottoms[1][0], bins.table_width()}, .element = Element::kInt32};
  }

  static ops::RegionBins bins_of(const Call& call, const Tensor& x, const Tensor& y) {
    return {x.images(), y.images(), call.saved[0].data<std::int32_t>()};
  }

  void locate(const Call& call, const ops::RegionBins& bins,
              ops::LocateBins::Rounding rounding) const {
    call.device.run(
        ops::LocateBins{.bins = bins,
                        .regions = reinterpret_cast<const ops::RegionRow*>(call.bottoms[1].data()),
                        .scale = scale_,
                        .rounding = rounding,
                        .fault = call.fault});
  }

  static Name region_rows(OnnxBuilder& onnx) { return onnx("Flatten", {onnx.bottoms[1]}); }

  Index rows_, columns_;
  float scale_;
};

}  // namespace caffe
