// Copies that avoid an integer division for each element. StridedCopy loops over its two innermost
// axes, and channels-last pixels are converted as one flat array.
#include "ops/copy.hpp"

#include <algorithm>

#include "backend/cpu/kernels.hpp"

namespace caffe::cpu {
namespace {

constexpr Index kFloatsPerTask = 16384;

bool copy(const ops::StridedCopy& op, Workers& workers) {
  using Axis = ops::StridedCopy::Axis;
  const Axis inner = op.axes[op.rank - 1];
  const Axis middle = op.rank > 1 ? op.axes[op.rank - 2] : Axis{1, 0, 0};
  const Index grain = divide_up(kFloatsPerTask, inner.size);
  const Index pieces = divide_up(middle.size, grain);
  const Index planes = op.size() / (middle.size * inner.size);

  workers.for_each(planes * pieces, [&](Index task, int /*thread*/) {
    const Index first = task % pieces * grain;
    const float* from = op.from + first * middle.from_stride;
    float* to = op.to + first * middle.to_stride;
    Index plane = task / pieces;
    for (int a = op.rank - 3; a >= 0; plane /= op.axes[a--].size) {
      from += plane % op.axes[a].size * op.axes[a].from_stride;
      to += plane % op.axes[a].size * op.axes[a].to_stride;
    }
    for (Index row = first; row < min(middle.size, first + grain); ++row) {
      if (inner.from_stride == 1 && inner.to_stride == 1) {
        std::copy_n(from, inner.size, to);
      } else {
        for (Index i = 0; i < inner.size; ++i)
          to[i * inner.to_stride] = from[i * inner.from_stride];
      }
      from += middle.from_stride;
      to += middle.to_stride;
    }
  });
  return true;
}

bool convert_bytes(const ops::ConvertPixels<std::uint8_t>& op, Workers& workers) {
  if (op.view.inner != 1) return false;
  const Index channels = op.view.size;
  const Index period = channels * divide_up(256, channels);
  const float* means = workers.scratch().tabulate(
      period, [&](Index i) { return op.mean != nullptr ? op.mean[i % channels] : 0; });
  workers.for_ranges(op.view.count(), 64 * period, [&](Index begin, Index end) {
    const float scale = op.scale;
    for (; begin < end; begin += period) {
      const std::uint8_t* from = op.pixels + begin;
      float* to = op.y + begin;
      const Index count = min(period, end - begin);
#pragma omp simd
      for (Index i = 0; i < count; ++i) to[i] = (static_cast<float>(from[i]) - means[i]) * scale;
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
