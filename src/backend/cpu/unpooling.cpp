// Channels-last unpooling. A task has a cache line's worth of one image's channels to itself, and
// goes through the pixels in order, so the last value for a cell wins without any atomics.
#include "ops/unpooling.hpp"

#include <algorithm>

#include "backend/cpu/kernels.hpp"

namespace caffe::cpu {
namespace {

// Calls `move(offset among the pooled, offset in the whole or -1)` for every pooled value.
template <class Move>
void follow_mask(const ops::Mask& given, Workers& workers, const Move& move) {
  const Index channels = given.pooled.channels;
  const Index images = given.pooled.images;
  const Index pieces = divide_up(2 * Index{workers.threads()}, images);
  const Index width = round_up(divide_up(channels, pieces), kLineFloats);
  const Index blocks = divide_up(channels, width);
  workers.for_each(images * blocks, [&](Index task, int /*thread*/) {
    const ops::Mask mask = given;
    const Index image = task / blocks;
    const Index first = task % blocks * width;
    const Index last = least(channels, first + width);
    const Index origin = mask.whole.offset(image, 0, 0, 0);
    const Index end = mask.pooled.offset(image + 1, 0, 0, 0);
    for (Index pixel = mask.pooled.offset(image, 0, 0, 0); pixel < end; pixel += channels) {
      for (Index c = first; c < last; ++c) {
        const Index cell = mask.cell(pixel + c);
        move(pixel + c, cell >= 0 ? origin + cell * channels + c : -1);
      }
    }
  });
}

bool unpool(const ops::Unpool& op, Workers& workers) {
  if (op.mask.whole.layout != Layout::kChannelsLast) return false;
  workers.for_ranges(op.mask.whole.count(), 16384,
                     [&](Index begin, Index end) { std::fill(op.y + begin, op.y + end, 0.0F); });
  follow_mask(op.mask, workers, [x = op.x, y = op.y](Index from, Index to) {
    if (to >= 0) y[to] = x[from];
  });
  return true;
}

bool unpool_backward(const ops::UnpoolBackward& op, Workers& workers) {
  if (op.mask.whole.layout != Layout::kChannelsLast) return false;
  follow_mask(op.mask, workers, [dx = op.dx, dy = op.dy](Index to, Index from) {
    dx[to] = from >= 0 ? dy[from] : 0;
  });
  return true;
}

}  // namespace

void install_unpooling(Device& device, Workers& workers) {
  offer(device, workers, unpool);
  offer(device, workers, unpool_backward);
}

}  // namespace caffe::cpu
