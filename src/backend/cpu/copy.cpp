// Copies that avoid an integer division for each element. StridedCopy loops over its two innermost
// axes, and channels-last pixels are converted as one flat array.
#include "ops/copy.hpp"

#include <algorithm>

#include "backend/cpu/kernels.hpp"
#include "backend/cpu/transpose.hpp"

namespace caffe::cpu {
namespace {

constexpr Index kFloatsPerTask = 16384;

using Axis = ops::StridedCopy::Axis;

void copy_block(const Axis& down, Index height, const Axis& across, Index width, const float* from,
                float* to) {
  if (across.from_stride == 1 && across.to_stride == 1) {
    for (Index row = 0; row < height; ++row)
      std::copy_n(from + row * down.from_stride, width, to + row * down.to_stride);
  } else if (down.from_stride == 1 && across.to_stride == 1 && width == 2 && down.to_stride == 2) {
    interleave_two(from, from + across.from_stride, height, to);
  } else if (across.from_stride == 0 && across.to_stride == 1) {
    for (Index row = 0; row < height; ++row)
      std::fill_n(to + row * down.to_stride, width, from[row * down.from_stride]);
  } else if (down.from_stride == 1 && across.to_stride == 1 && width == 3 && down.to_stride == 3) {
    interleave_three(from, across.from_stride, height, to);
  } else if (down.from_stride == 1 && across.to_stride == 1) {
    transpose(width, height, rows_of(from, across.from_stride), rows_of(to, down.to_stride));
  } else if (across.from_stride == 1 && down.to_stride == 1) {
    transpose(height, width, rows_of(from, down.from_stride), rows_of(to, across.to_stride));
  } else {
    for (Index row = 0; row < height; ++row, from += down.from_stride, to += down.to_stride) {
      for (Index i = 0; i < width; ++i) to[i * across.to_stride] = from[i * across.from_stride];
    }
  }
}

bool copy(const ops::StridedCopy& op, Workers& workers) {
  const Axis inner = op.axes[op.rank - 1];
  const Axis middle = op.rank > 1 ? op.axes[op.rank - 2] : Axis{1, 0, 0};
  const Index width = min(inner.size, max<Index>(256, kFloatsPerTask / middle.size));
  const Index height = round_up(divide_up(kFloatsPerTask, width), 4);
  const Index across = divide_up(inner.size, width);
  const Index pieces = divide_up(middle.size, height) * across;
  const Index planes = op.size() / (middle.size * inner.size);

  if (op.rank == 3 && pieces == 1) {  // many small blocks, such as each pixel's channels
    const Axis outer = op.axes[0];
    const Index grain = divide_up(kFloatsPerTask, middle.size * inner.size);
    workers.for_ranges(planes, grain, [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) {
        copy_block(middle, middle.size, inner, inner.size, op.from + i * outer.from_stride,
                   op.to + i * outer.to_stride);
      }
    });
    return true;
  }
  workers.for_each(planes * pieces, [&](Index task, int /*thread*/) {
    const Index top = task % pieces / across * height;
    const Index left = task % across * width;
    const float* from = op.from + top * middle.from_stride + left * inner.from_stride;
    float* to = op.to + top * middle.to_stride + left * inner.to_stride;
    Index plane = task / pieces;
    for (int a = op.rank - 3; a >= 0; plane /= op.axes[a--].size) {
      from += plane % op.axes[a].size * op.axes[a].from_stride;
      to += plane % op.axes[a].size * op.axes[a].to_stride;
    }
    copy_block(middle, min(height, middle.size - top), inner, min(width, inner.size - left), from,
               to);
  });
  return true;
}

bool convert_bytes(const ops::ConvertPixels<std::uint8_t>& op, Workers& workers) {
  if (op.view.inner != 1) return false;
  const Index channels = op.view.size;
  const Index period = channels * divide_up(256, channels);
  const float* means = workers.scratch().tabulate(
      period, [&](Index i) { return op.mean != nullptr ? op.mean[i % channels] : 0; });
  const float* scales = workers.scratch().tabulate(
      period, [&](Index i) { return op.scale != nullptr ? op.scale[i % channels] : 1; });
  workers.for_ranges(op.view.count(), 64 * period, [&](Index begin, Index end) {
    for (; begin < end; begin += period) {
      const std::uint8_t* from = op.pixels + begin;
      float* to = op.y + begin;
      const Index count = min(period, end - begin);
#pragma omp simd
      for (Index i = 0; i < count; ++i)
        to[i] = (static_cast<float>(from[i]) - means[i]) * scales[i];
    }
  });
  return true;
}

}  // namespace

void install_copy(Device& device, Workers& workers) {
  offer(device, workers, copy);
  offer(device, workers, convert_bytes);
}

}  // namespace caffe::cpu
