// Fake quantization: values are rounded to what integers could hold, but stay floats.
#pragma once

#include <cfloat>
#include <cmath>

#include "core/random.hpp"
#include "ops/op.hpp"

namespace caffe::ops {

struct MinMax {
  float min = FLT_MAX, max = -FLT_MAX;

  CAFFE_HOST_DEVICE MinMax& operator+=(const MinMax& other) {
    min = caffe::min(min, other.min);
    max = caffe::max(max, other.max);
    return *this;
  }
};

/// Quantization parameters. They represent the values (q - zero_point) / scale, for the integers q
/// from `low` to `high`. As in caffe-jacinto, `scale` is the reciprocal of ONNX's and PyTorch's.
struct QuantParams {
  float scale = 1;  ///< 0 leaves the values as they are
  float zero_point = 0, low = -FLT_MAX, high = FLT_MAX;
  MinMax range{0, 0};  ///< the range that these parameters were chosen for
  int shift = 0;       ///< for a scale that is a power of two: minus its exponent

  CAFFE_HOST_DEVICE float step() const { return 1 / scale; }
  /// Written so that a NaN propagates and is noticed at the loss.
  CAFFE_HOST_DEVICE float clamp(float steps) const {
    return min(max(steps, low - zero_point), high - zero_point);
  }
  /// As ONNX's QuantizeLinear and DequantizeLinear compute it: ties go to the even neighbour.
  CAFFE_HOST_DEVICE float nearest(float x) const { return rintf(clamp(x / step())) * step(); }
};

struct QuantScheme {
  int bits = 8;
  bool asymmetric = false;  ///< the zero point may be other than 0
  bool power_of_two = false;
  bool always_signed = false;
  bool clamps = true;

  CAFFE_HOST_DEVICE QuantParams integers(bool is_signed) const {
    const float count = ldexpf(1, bits);
    if (!clamps) return {};
    return is_signed ? QuantParams{1, 0, -count / 2, count / 2 - 1}
                     : QuantParams{1, 0, 0, count - 1};
  }
  CAFFE_HOST_DEVICE bool is_signed(MinMax range) const {
    return !asymmetric && (always_signed || range.min < 0);
  }

  /// Chooses the parameters for a range. A power-of-two scale is relative to `accumulator`, the
  /// scale of the sums being quantized.
  CAFFE_HOST_DEVICE QuantParams fit(MinMax range, float accumulator = 1) const {
    QuantParams qparams = integers(is_signed(range));
    qparams.range = range;
    range += {0, 0};
    const float extent = asymmetric ? range.max - range.min : max(range.max, -range.min);
    if (extent < 1e-20F || extent > FLT_MAX) return qparams;
    const int magnitude_bits = is_signed(range) ? bits - 1 : bits;
    qparams.scale = (ldexpf(1, magnitude_bits) - 1) / extent;
    if (power_of_two) {
      qparams.shift = static_cast<int>(ceilf(log2f(extent * accumulator))) - magnitude_bits;
      qparams.scale = ldexpf(accumulator, -qparams.shift);
    }
    if (asymmetric) qparams.zero_point = min(rintf(-range.min * qparams.scale), qparams.high);
    return qparams;
  }
};

/// The settings of a range observer.
struct RangeTracking {
  bool lags = false;       ///< use the range of the earlier passes, if there were any
  float update = 1;        ///< a pass's weight in the moving average
  float expansion = 1;     ///< a margin for values beyond those seen
  float float_passes = 0;  ///< how many passes only observe, before quantization starts
};

/// Chooses the quantization parameters for this forward pass, and stores the range for the next.
struct ObserveRange : Reduction<MinMax> {
  enum State { kMin, kMax, kPasses, kStateSize };

  Index count;
  const float* x;
  QuantScheme scheme;
  RangeTracking tracking;
  const float* before;
  float* after;
  /// Optional: the quantization parameters of the input and the weights, if x is a sum
  /// of their products.
  const QuantParams* factors[2];
  QuantParams* qparams;

  CAFFE_HOST_DEVICE static Index segments() { return 1; }
  CAFFE_HOST_DEVICE Index length() const { return count; }
  CAFFE_HOST_DEVICE MinMax term(Index /*segment*/, Index i) const { return {x[i], x[i]}; }
  CAFFE_HOST_DEVICE void finish(Index /*segment*/, MinMax seen) const {
    seen = {seen.min * tracking.expansion, seen.max * tracking.expansion};
    const bool has_past = tracking.lags && before[kPasses] > 0;
    const MinMax used = has_past ? MinMax{before[kMin], before[kMax]} : seen;
    after[kMin] = used.min + tracking.update * (seen.min - used.min);
    after[kMax] = used.max + tracking.update * (seen.max - used.max);
    after[kPasses] = before[kPasses] + 1;

    float accumulator = 1;
    for (const QuantParams* factor : factors)
      accumulator *= factor != nullptr && factor->scale != 0 ? factor->scale : 1;
    *qparams = scheme.fit(used, accumulator);
    if (before[kPasses] < tracking.float_passes) qparams->scale = 0;
  }
};

/// y = dequantize(quantize(x)). y may be x.
struct FakeQuantize {
  AxisView view;  ///< `channels` has an entry for each index of this axis
  const QuantParams* channels;
  const float* x;
  float* y;
  bool stochastic = false;  ///< round up with a probability equal to the fractional part
  Random random;
  AxisView nchw{};  ///< see TensorType::nchw_order; it makes the draws independent of the layout

  CAFFE_HOST_DEVICE Index size() const { return view.count(); }
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    const QuantParams& qparams = channels[view.along(i)];
    if (qparams.scale == 0) {
      y[i] = x[i];
    } else if (stochastic) {
      const float draw = random.uniform(nchw.offset(i / nchw.size, i % nchw.size));
      y[i] = qparams.clamp(floorf(x[i] / qparams.step() + draw)) * qparams.step();
    } else {
      y[i] = qparams.nearest(x[i]);
    }
  }
};

}  // namespace caffe::ops
