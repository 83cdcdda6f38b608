// Padding along any axes.
#pragma once

#include "ops/op.hpp"

namespace caffe::ops {

/// Two dense arrays, of which one is the other with cells added at both ends of each axis.
struct Padding {
  static constexpr int kMaxAxes = 8;
  static constexpr Index kNone = -1;
  enum class Mode { kConstant, kReflect, kEdge, kWrap };
  struct Axis {
    Index size, before, padded;
  };

  Mode mode;
  int rank;
  Axis axes[kMaxAxes];  ///< outermost first
  Index block;          ///< the cells that follow the last padded axis

  CAFFE_HOST_DEVICE Index count(bool padded) const {
    Index cells = block;
    for (int k = 0; k < rank; ++k) cells *= padded ? axes[k].padded : axes[k].size;
    return cells;
  }

  /// The cell that padded cell `out` is a copy of, or kNone.
  CAFFE_HOST_DEVICE Index source(const Axis& axis, Index out) const {
    const Index in = out - axis.before;
    if (in >= 0 && in < axis.size) return in;
    if (mode == Mode::kConstant) return kNone;
    if (mode == Mode::kEdge || axis.size == 1) return in < 0 ? 0 : axis.size - 1;
    const Index period = mode == Mode::kWrap ? axis.size : 2 * (axis.size - 1);
    const Index phase = (in % period + period) % period;
    return phase < axis.size ? phase : period - phase;
  }
  /// The first copy of cell `in` from padded cell `out` on, or kNone.
  CAFFE_HOST_DEVICE Index next_copy(const Axis& axis, Index in, Index out) const {
    for (; out < axis.padded; ++out) {
      if (out >= axis.before && out <= axis.before + in) return axis.before + in;
      if (out >= axis.before) out = max(out, axis.before + axis.size);
      if (out < axis.padded && source(axis, out) == in) return out;
    }
    return kNone;
  }

  // In these two, cells are numbered over the first `count` axes.

  CAFFE_HOST_DEVICE Index source_cell(int count, Index cell) const {
    Index found = 0;
    Index stride = 1;
    for (int k = count - 1; k >= 0; cell /= axes[k].padded, stride *= axes[k--].size) {
      const Index in = source(axes[k], cell % axes[k].padded);
      if (in == kNone) return kNone;
      found += in * stride;
    }
    return found;
  }
  /// Calls `visit(padded cell)` for each copy of a cell, in order.
  template <class Visit>
  CAFFE_HOST_DEVICE void for_copies(int count, Index cell, const Visit& visit) const {
    Index in[kMaxAxes];
    Index out[kMaxAxes];
    for (int k = count - 1; k >= 0; cell /= axes[k--].size) {
      in[k] = cell % axes[k].size;
      out[k] = next_copy(axes[k], in[k], 0);
    }
    for (int carry = 0; carry >= 0;) {
      Index copy = 0;
      for (int k = 0; k < count; ++k) copy = copy * axes[k].padded + out[k];
      visit(copy);
      for (carry = count - 1; carry >= 0; --carry) {
        out[carry] = next_copy(axes[carry], in[carry], out[carry] + 1);
        if (out[carry] != kNone) break;
        out[carry] = next_copy(axes[carry], in[carry], 0);
      }
    }
  }
};

struct Pad {
  ConstFloats x;
  Floats y;
  float value;
  Padding padding;

  CAFFE_HOST_DEVICE Index size() const { return padding.count(true); }
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    const Index cell = padding.source_cell(padding.rank, i / padding.block);
    y[i] = cell == Padding::kNone ? value : x[cell * padding.block + i % padding.block];
  }
};

struct PadBackward {
  ConstFloats dy;
  Floats dx;
  Padding padding;

  CAFFE_HOST_DEVICE Index size() const { return padding.count(false); }
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    float sum = 0;
    padding.for_copies(padding.rank, i / padding.block,
                       [&](Index copy) { sum += dy[copy * padding.block + i % padding.block]; });
    dx[i] = sum;
  }
};

}  // namespace caffe::ops
