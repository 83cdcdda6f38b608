// Pooling over regions of interest, as in Fast R-CNN and R-FCN. Each region is a grid of bins.
#pragma once

#include "ops/labels.hpp"
#include "ops/pooling.hpp"

namespace caffe::ops {

/// A row of a layer's regions, with its corners in pixels of the image.
struct RegionRow {
  static constexpr Index kWidth = 5;

  float image, left, top, right, bottom;
};

/// The cells of x under each value of y, which has a sample for each region.
struct RegionBins {
  ImageView x, y;
  /// For each region: its image, then both ends of each row of bins, and of each column.
  std::int32_t* table;

  CAFFE_HOST_DEVICE Index table_width() const { return 1 + 2 * (y.rows + y.columns); }
  CAFFE_HOST_DEVICE Index image(Index region) const { return table[region * table_width()]; }
  CAFFE_HOST_DEVICE Range rows(Index region, Index row) const {
    const std::int32_t* ends = table + region * table_width() + 1 + 2 * row;
    return {ends[0], ends[1]};
  }
  CAFFE_HOST_DEVICE Range columns(Index region, Index column) const {
    return rows(region, y.rows + column);
  }
  CAFFE_HOST_DEVICE float average_weight(Index region, Index row, Index column) const {
    const Range down = rows(region, row);
    const Range across = columns(region, column);
    return 1 /
           static_cast<float>(max<Index>((down.end - down.begin) * (across.end - across.begin), 1));
  }
  /// Where each bin has channels of its own in x, the first of those.
  CAFFE_HOST_DEVICE Index first_channel(Index row, Index column) const {
    return (row * y.columns + column) * y.channels;
  }
};

/// Fills the table of bins, and raises a fault for the first region whose image does not exist.
struct LocateBins : Reduction<FirstPosition> {
  /// Fast R-CNN rounds corners to cells of the feature map, and R-FCN to pixels of the image.
  enum class Rounding { kToCells, kToPixels };

  RegionBins bins;
  const RegionRow* regions;
  float scale;
  Rounding rounding;
  FaultSite fault;

  CAFFE_HOST_DEVICE static Index segments() { return 1; }
  CAFFE_HOST_DEVICE Index length() const { return bins.y.images; }

  CAFFE_HOST_DEVICE void divide(float from, float to, Index parts, Index cells,
                                std::int32_t* ends) const {
    const bool to_cells = rounding == Rounding::kToCells;
    const float start = to_cells ? roundf(from * scale) : roundf(from) * scale;
    const float size = to_cells ? max(roundf(to * scale) - start + 1, 1.0F)
                                : max((roundf(to) + 1) * scale - start, 0.1F);
    const float step = size / static_cast<float>(parts);
    const auto clamped = [cells](float cell) {  // NaN becomes 0
      return static_cast<std::int32_t>(cell > 0 ? min(cell, static_cast<float>(cells)) : 0);
    };
    for (Index i = 0; i < parts; ++i) {
      const float near = static_cast<float>(i) * step;
      const float far = static_cast<float>(i + 1) * step;
      ends[2 * i] = clamped(to_cells ? start + floorf(near) : floorf(start + near));
      ends[2 * i + 1] = clamped(to_cells ? start + ceilf(far) : ceilf(start + far));
    }
  }

  CAFFE_HOST_DEVICE FirstPosition term(Index /*segment*/, Index i) const {
    const RegionRow region = regions[i];
    const Index image = Labels{&region.image, bins.x.images}.at(0);
    std::int32_t* entry = bins.table + i * bins.table_width();
    entry[0] = static_cast<std::int32_t>(max<Index>(image, 0));
    divide(region.top, region.bottom, bins.y.rows, bins.x.rows, entry + 1);
    divide(region.left, region.right, bins.y.columns, bins.x.columns, entry + 1 + 2 * bins.y.rows);
    return image >= 0 ? FirstPosition{} : FirstPosition{i};
  }
  CAFFE_HOST_DEVICE void finish(Index /*segment*/, const FirstPosition& first) const {
    if (first.position == FirstPosition::kNone) return;
    fault.raise(Fault::Kind::kImageOutOfRange, regions[first.position].image, first.position,
                bins.x.images);
  }
};

/// Like MaxPool, with bins for windows.
struct MaxOfBins {
  RegionBins bins;
  const float* x;
  float* y;
  std::int32_t* winner;  ///< optional

  CAFFE_HOST_DEVICE Index size() const { return bins.y.count(); }
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    const Pixel out = bins.y.pixel(i);
    const Peak peak = peak_of(x, bins.x, bins.image(out.image), out.channel,
                              bins.rows(out.image, out.row), bins.columns(out.image, out.column));
    y[i] = peak.value;
    if (winner != nullptr) winner[i] = peak.position;
  }
};

/// Each bin averages channels of its own: see RegionBins::first_channel.
struct MeanOfBins {
  RegionBins bins;
  const float* x;
  float* y;

  CAFFE_HOST_DEVICE Index size() const { return bins.y.count(); }
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    const Pixel out = bins.y.pixel(i);
    y[i] = sum_of(x, bins.x, bins.image(out.image),
                  bins.first_channel(out.row, out.column) + out.channel,
                  bins.rows(out.image, out.row), bins.columns(out.image, out.column)) *
           bins.average_weight(out.image, out.row, out.column);
  }
};

// Regions overlap, so in the backward passes each call has a channel of dx to itself. They add to
// dx in the order of the regions, which needs no atomics and gives the same sums in every run.

struct MaxOfBinsBackward {
  RegionBins bins;
  const float* dy;
  const std::int32_t* winner;
  float* dx;

  CAFFE_HOST_DEVICE Index size() const { return bins.x.channels; }
  CAFFE_HOST_DEVICE void operator()(Index channel) const { add(channel, channel + 1); }

  CAFFE_HOST_DEVICE void add(Index first_channel, Index end) const {
    const AxisView from = bins.y.around_channels();
    const AxisView to = bins.x.around_channels();
    const Index cell_stride = to.inner == 1 ? to.size : 1;
    for (Index bin = 0; bin < from.positions(); ++bin) {
      const Index source = from.offset(bin, 0);
      float* image = dx + bins.x.offset(bins.image(bin / (bins.y.rows * bins.y.columns)), 0, 0, 0);
      for (Index c = first_channel; c < end; ++c) {
        const Index i = source + c * from.inner;
        if (winner[i] >= 0) image[winner[i] * cell_stride + c * to.inner] += dy[i];
      }
    }
  }
};

/// dx is channels-last.
struct MeanOfBinsBackward {
  RegionBins bins;
  const float* dy;
  float* dx;

  CAFFE_HOST_DEVICE Index size() const { return bins.x.channels; }
  CAFFE_HOST_DEVICE void operator()(Index channel) const {
    const Index own = channel % bins.y.channels;
    add(channel / bins.y.channels, own, own + 1);
  }

  /// For one bin of every region, and these channels of y.
  CAFFE_HOST_DEVICE void add(Index bin, Index first_channel, Index end) const {
    const Index row = bin / bins.y.columns;
    const Index column = bin % bins.y.columns;
    const Index stride = bins.y.around_channels().inner;
    for (Index region = 0; region < bins.y.images; ++region) {
      const Range rows = bins.rows(region, row);
      const Range columns = bins.columns(region, column);
      const float weight = bins.average_weight(region, row, column);
      const float* from = dy + bins.y.offset(region, 0, row, column);
      for (Index h = rows.begin; h < rows.end; ++h) {
        for (Index w = columns.begin; w < columns.end; ++w) {
          float* to = dx + bins.x.offset(bins.image(region), bins.first_channel(row, column), h, w);
          for (Index c = first_channel; c < end; ++c) to[c] += weight * from[c * stride];
        }
      }
    }
  }
};

}  // namespace caffe::ops
