// Fixed-point arithmetic, simulated: values stay floats, and are snapped to a grid.
#pragma once

#include <cfloat>
#include <cmath>

#include "core/random.hpp"
#include "ops/op.hpp"

namespace caffe::ops {

struct Extremes {
  float min = FLT_MAX, max = -FLT_MAX;

  CAFFE_PORTABLE Extremes& operator+=(const Extremes& other) {
    min = least(min, other.min);
    max = greatest(max, other.max);
    return *this;
  }
};

/// The values (q - offset) / scale, for whole q from `low` to `high`. The offset is whole too, so
/// that zero is always among them.
struct Grid {
  float scale = 1;  ///< 0: nothing is snapped
  float offset = 0, low = -FLT_MAX, high = FLT_MAX;
  Extremes range{0, 0};  ///< what it was chosen for
  int shift = 0;         ///< of a power of two: minus its exponent

  CAFFE_PORTABLE float step() const { return 1 / scale; }
  /// Written so that a NaN passes through, to be noticed at the loss.
  CAFFE_PORTABLE float clamp(float steps) const {
    return least(greatest(steps, low - offset), high - offset);
  }
  /// As ONNX's QuantizeLinear and DequantizeLinear compute it: ties go to the even neighbour.
  CAFFE_PORTABLE float nearest(float x) const { return rintf(clamp(x / step())) * step(); }
};

struct GridRule {
  int bits = 8;
  bool offset = false;  ///< spend the integers on the range itself, not on one around zero
  bool power_of_two = false;
  bool always_signed = false;
  bool clamps = true;

  CAFFE_PORTABLE Grid integers(bool is_signed) const {
    const float count = ldexpf(1, bits);
    if (!clamps) return {};
    return is_signed ? Grid{1, 0, -count / 2, count / 2 - 1} : Grid{1, 0, 0, count - 1};
  }
  CAFFE_PORTABLE bool is_signed(Extremes range) const {
    return !offset && (always_signed || range.min < 0);
  }

  /// A power of two is taken relative to `accumulator`, the scale of the sums that are snapped.
  CAFFE_PORTABLE Grid fit(Extremes range, float accumulator = 1) const {
    Grid grid = integers(is_signed(range));
    grid.range = range;
    range += {0, 0};
    const float extent = offset ? range.max - range.min : greatest(range.max, -range.min);
    if (extent < 1e-20F || extent > FLT_MAX) return grid;
    const int magnitude_bits = is_signed(range) ? bits - 1 : bits;
    grid.scale = (ldexpf(1, magnitude_bits) - 1) / extent;
    if (power_of_two) {
      grid.shift = static_cast<int>(ceilf(log2f(extent * accumulator))) - magnitude_bits;
      grid.scale = ldexpf(accumulator, -grid.shift);
    }
    if (offset) grid.offset = least(rintf(-range.min * grid.scale), grid.high);
    return grid;
  }
};

/// How a grid follows the values that it is used on.
struct RangeTracking {
  bool lags = false;    ///< use what earlier passes saw; the first has only its own values to go by
  float update = 1;     ///< a pass's weight in the moving average
  float expansion = 1;  ///< room for values beyond those seen
  float float_passes = 0;
};

/// Chooses the grid for this pass, and leaves the range for the next.
struct FollowRange : Reduction<Extremes> {
  enum State { kMin, kMax, kPasses, kStateSize };

  Index count;
  const float* x;
  GridRule rule;
  RangeTracking tracking;
  const float* before;
  float* after;
  const Grid* factors[2];  ///< optional: those of the input and weights whose products x sums
  Grid* grid;

  CAFFE_PORTABLE static Index segments() { return 1; }
  CAFFE_PORTABLE Index length() const { return count; }
  CAFFE_PORTABLE Extremes term(Index /*segment*/, Index i) const { return {x[i], x[i]}; }
  CAFFE_PORTABLE void finish(Index /*segment*/, Extremes seen) const {
    seen = {seen.min * tracking.expansion, seen.max * tracking.expansion};
    const bool has_past = tracking.lags && before[kPasses] > 0;
    const Extremes used = has_past ? Extremes{before[kMin], before[kMax]} : seen;
    after[kMin] = used.min + tracking.update * (seen.min - used.min);
    after[kMax] = used.max + tracking.update * (seen.max - used.max);
    after[kPasses] = before[kPasses] + 1;

    float accumulator = 1;
    for (const Grid* factor : factors)
      accumulator *= factor != nullptr && factor->scale != 0 ? factor->scale : 1;
    *grid = rule.fit(used, accumulator);
    if (before[kPasses] < tracking.float_passes) grid->scale = 0;
  }
};

/// y = x, snapped. y may be x.
struct Snap {
  AxisView view;  ///< there is a grid for each index of this axis
  const Grid* grids;
  const float* x;
  float* y;
  bool stochastic = false;  ///< round up with a chance equal to the fraction
  Random random;
  AxisView
      planar{};  ///< see TensorType::planar_order; so that the draws do not depend on the layout

  CAFFE_PORTABLE Index size() const { return view.count(); }
  CAFFE_PORTABLE void operator()(Index i) const {
    const Grid& grid = grids[view.along(i)];
    if (grid.scale == 0) {
      y[i] = x[i];
    } else if (stochastic) {
      const float draw = random.uniform(planar.offset(i / planar.size, i % planar.size));
      y[i] = grid.clamp(floorf(x[i] / grid.step() + draw)) * grid.step();
    } else {
      y[i] = grid.nearest(x[i]);
    }
  }
};

}  // namespace caffe::ops
