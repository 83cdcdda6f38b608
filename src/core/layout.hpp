// How a tensor's elements lie in memory, as kernels see it.
#pragma once

#include "core/host_device.hpp"

namespace caffe {

/// Shapes are always (N, C, H, W); a layout only says how a 4-D tensor is stored.
enum class Layout { kNchw, kChannelsLast };

/// Memory seen as [outer][size][inner], around one axis. A position is an (outer, inner) pair;
/// around the channel axis, positions count in N, H, W order in both layouts, as labels do.
struct AxisView {
  Index outer, size, inner;

  CAFFE_HOST_DEVICE Index count() const { return outer * size * inner; }
  CAFFE_HOST_DEVICE Index positions() const { return outer * inner; }
  CAFFE_HOST_DEVICE Index offset(Index position, Index along) const {
    if (inner == 1) return position * size + along;
    return (position / inner * size + along) * inner + position % inner;
  }
  /// The index along the axis of the element at `offset`.
  CAFFE_HOST_DEVICE Index along(Index offset) const {
    return (inner == 1 ? offset : offset / inner) % size;
  }
};

/// Values that belong to channels: those along the axis of `each`. It repeats `samples` times, and
/// each sample has channels of its own.
struct ChannelView {
  ChannelView() = default;
  CAFFE_HOST_DEVICE ChannelView(const AxisView& view, Index count = 1)
      : each(view), samples(count) {}
  CAFFE_HOST_DEVICE ChannelView(Index outer, Index size, Index inner) : each{outer, size, inner} {}

  CAFFE_HOST_DEVICE Index count() const { return samples * each.count(); }
  CAFFE_HOST_DEVICE Index channels() const { return samples * each.size; }
  CAFFE_HOST_DEVICE Index positions() const { return each.positions(); }
  CAFFE_HOST_DEVICE Index offset(Index position, Index channel) const {
    if (samples == 1) return each.offset(position, channel);
    return channel / each.size * each.count() + each.offset(position, channel % each.size);
  }
  /// The channel of the element at `offset`.
  CAFFE_HOST_DEVICE Index along(Index offset) const {
    return (samples == 1 ? 0 : offset / each.count() * each.size) + each.along(offset);
  }

  AxisView each;
  Index samples = 1;
};

struct Pixel {
  Index image, channel, row, column;
};

/// A 4-D tensor's geometry.
struct ImageView {
  Index images, channels, rows, columns;
  Layout layout;

  CAFFE_HOST_DEVICE Index count() const { return images * channels * rows * columns; }
  CAFFE_HOST_DEVICE Index offset(Index n, Index c, Index y, Index x) const {
    return layout == Layout::kNchw ? ((n * channels + c) * rows + y) * columns + x
                                   : ((n * rows + y) * columns + x) * channels + c;
  }
  CAFFE_HOST_DEVICE AxisView around_channels() const {
    const Index inner = layout == Layout::kNchw ? rows * columns : 1;
    return {count() / (channels * inner), channels, inner};
  }
  CAFFE_HOST_DEVICE Pixel pixel(Index offset) const {
    const bool nchw = layout == Layout::kNchw;
    const Index area = rows * columns;
    const Index spot = (nchw ? offset : offset / channels) % area;
    return {offset / (area * channels), (nchw ? offset / area : offset) % channels, spot / columns,
            spot % columns};
  }
};

}  // namespace caffe
