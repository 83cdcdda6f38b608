// Channels-last unpooling. Each task owns whole cache lines of one image's channels and visits the
// pixels in order, so the last write to a cell wins without atomics.
#include "ops/unpooling.hpp"

#include <algorithm>

#include "backend/cpu/kernels.hpp"

namespace caffe::cpu {
namespace {

// Some channels of one image.
struct Planes {
  Index pooled_begin, pooled_end, origin;  // offsets of channel 0
  Index channels, first, last;
};

template <class Work>
bool for_planes(const ops::Mask& mask, Workers& workers, const Work& work) {
  if (mask.whole.layout != Layout::kChannelsLast) return false;
  const Index channels = mask.pooled.channels;
  const Index pieces = divide_up(2 * Index{workers.threads()}, mask.pooled.images);
  const Index width = round_up(divide_up(channels, pieces), kCacheLineFloats);
  const Index blocks = divide_up(channels, width);
  workers.for_each(mask.pooled.images * blocks, [&](Index task, int /*thread*/) {
    const Index image = task / blocks;
    const Index first = task % blocks * width;
    work(Planes{mask.pooled.offset(image, 0, 0, 0), mask.pooled.offset(image + 1, 0, 0, 0),
                mask.whole.offset(image, 0, 0, 0), channels, first, min(channels, first + width)});
  });
  return true;
}

// Cells are zeroed just before they are written, so that they are still in the cache.
bool unpool(const ops::Unpool& given, Workers& workers) {
  return for_planes(given.mask, workers, [&given](const Planes p) {
    const ops::Unpool op = given;
    float* y = op.y + p.origin;
    Index cleared = 0;
    const auto clear_up_to = [&](Index end) {
      for (; cleared < end; ++cleared)
        std::fill_n(y + cleared * p.channels + p.first, p.last - p.first, 0.0F);
    };
    for (Index pixel = p.pooled_begin; pixel < p.pooled_end; pixel += p.channels) {
      for (Index c = p.first; c < p.last; ++c) {
        const Index cell = op.mask.cell(pixel + c);
        if (cell >= cleared) clear_up_to(min(cell + op.mask.whole.columns, op.mask.area()));
        if (cell >= 0) y[cell * p.channels + c] = op.x[pixel + c];
      }
    }
    clear_up_to(op.mask.area());
  });
}

bool unpool_backward(const ops::UnpoolBackward& given, Workers& workers) {
  return for_planes(given.mask, workers, [&given](const Planes p) {
    const ops::UnpoolBackward op = given;
    for (Index pixel = p.pooled_begin; pixel < p.pooled_end; pixel += p.channels) {
      for (Index c = p.first; c < p.last; ++c) {
        const Index cell = op.mask.cell(pixel + c);
        op.dx[pixel + c] = cell >= 0 ? op.dy[p.origin + cell * p.channels + c] : 0;
      }
    }
  });
}

}  // namespace

void install_unpooling(Device& device, Workers& workers) {
  offer(device, workers, unpool);
  offer(device, workers, unpool_backward);
}

}  // namespace caffe::cpu
