// Padding, by lines along the last padded axis. The middle of a line is one copy.
#include "ops/pad.hpp"

#include <algorithm>

#include "backend/cpu/kernels.hpp"

namespace caffe::cpu {
namespace {

using ops::Padding;

template <class Task>
void for_padding_lines(const Padding& padding, bool padded, Workers& workers, const Task& task) {
  constexpr Index kTaskFloats = 16384;
  const Padding::Axis& axis = padding.axes[padding.rank - 1];
  const Index length = (padded ? axis.padded : axis.size) * padding.block;
  workers.for_ranges(padding.count(padded) / length, divide_up(kTaskFloats, length),
                     [&](Index begin, Index end) {
                       for (Index line = begin; line < end; ++line) task(line, axis);
                     });
}

template <class Visit>
void for_margins(const Padding::Axis& axis, const Visit& visit) {
  for (Index out = 0; out < axis.before; ++out) visit(out);
  for (Index out = axis.before + axis.size; out < axis.padded; ++out) visit(out);
}

bool pad(const ops::Pad& op, Workers& workers) {
  const Padding& p = op.padding;
  for_padding_lines(p, true, workers, [&](Index line, const Padding::Axis& axis) {
    float* y = op.y + line * axis.padded * p.block;
    const Index source = p.source_cell(p.rank - 1, line);
    if (source == Padding::kNone) {
      std::fill_n(y, axis.padded * p.block, op.value);
      return;
    }
    const float* x = op.x + source * axis.size * p.block;
    std::copy_n(x, axis.size * p.block, y + axis.before * p.block);
    for_margins(axis, [&](Index out) {
      const Index in = p.source(axis, out);
      in == Padding::kNone ? std::fill_n(y + out * p.block, p.block, op.value)
                           : std::copy_n(x + in * p.block, p.block, y + out * p.block);
    });
  });
  return true;
}

bool pad_backward(const ops::PadBackward& op, Workers& workers) {
  const Padding& p = op.padding;
  const auto add = [](const float* from, Index count, float* to) {
    std::transform(from, from + count, to, to, std::plus());
  };
  for_padding_lines(p, false, workers, [&](Index line, const Padding::Axis& axis) {
    float* dx = op.dx + line * axis.size * p.block;
    std::fill_n(dx, axis.size * p.block, 0.0F);
    p.for_copies(p.rank - 1, line, [&](Index copy) {
      const float* dy = op.dy + copy * axis.padded * p.block;
      add(dy + axis.before * p.block, axis.size * p.block, dx);
      for_margins(axis, [&](Index out) {
        if (const Index in = p.source(axis, out); in != Padding::kNone)
          add(dy + out * p.block, p.block, dx + in * p.block);
      });
    });
  });
  return true;
}

}  // namespace

void install_pad(Device& device, Workers& workers) {
  offer(device, workers, pad);
  offer(device, workers, pad_backward);
}

}  // namespace caffe::cpu
