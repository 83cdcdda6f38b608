// Operations on corresponding elements. An output may be one of the inputs.
#pragma once

#include "core/random.hpp"
#include "ops/curves.hpp"

namespace caffe::ops {

/// The base of a map over `Op::count` elements.
template <class Op>
struct Elementwise {
  CAFFE_HOST_DEVICE Index size() const { return static_cast<const Op*>(this)->count; }
};

/// A leaky ReLU, written so that a NaN propagates and is noticed at the loss.
CAFFE_HOST_DEVICE inline float rectify(float x, float slope) { return x * (x > 0 ? 1 : slope); }

/// A leaky ReLU, a Clip or a Curve, in the form that other operations take. By default it does
/// nothing.
struct Activation {
  float slope = 1;  ///< 1 for the other two
  bool clips = false;
  float low = 0, high = 0;
  Curve curve = Curve::kNone;
  float sloped_low = low, sloped_high = high;  ///< the gradient passes between these

  CAFFE_HOST_DEVICE bool is_curve() const { return curve != Curve::kNone; }
  CAFFE_HOST_DEVICE bool is_relu() const { return !clips && !is_curve(); }
  CAFFE_HOST_DEVICE bool empty() const { return slope == 1 && is_relu(); }
  CAFFE_HOST_DEVICE float operator()(float x) const {
    if (is_curve()) return x * gate(curve, x);
    return clips ? min(max(x, low), high) : rectify(x, slope);
  }
  CAFFE_HOST_DEVICE float backward(float x, float dy) const {
    if (is_curve()) return dy * curve_slope(curve, x);
    if (clips) return x >= sloped_low && x <= sloped_high ? dy : dy * 0;
    return x > 0 ? dy : dy * slope;
  }
};

struct Relu : Elementwise<Relu> {
  Index count;
  ConstFloats x;
  float slope;
  Floats y;
  CAFFE_HOST_DEVICE void operator()(Index i) const { y[i] = rectify(x[i], slope); }
};

struct ReluBackward : Elementwise<ReluBackward> {
  Index count;
  ConstFloats sign;  ///< positive where x was
  ConstFloats dy;
  float slope;
  Floats dx;
  CAFFE_HOST_DEVICE void operator()(Index i) const { dx[i] = dy[i] * (sign[i] > 0 ? 1 : slope); }
};

/// What is left to do with a gradient, which its kernel can do as it stores it: add the gradient
/// from the value's other readers, and pass back through the ReLU that made the value.
struct GradientTail {
  ConstFloats addend = nullptr;
  ConstFloats sign = nullptr;  ///< the ReLU's result
  float slope = 0;

  CAFFE_HOST_DEVICE bool empty() const { return addend == nullptr && sign == nullptr; }
  CAFFE_HOST_DEVICE float operator()(float gradient, Index i) const {
    if (addend != nullptr) gradient += addend[i];
    return sign != nullptr ? gradient * (sign[i] > 0 ? 1 : slope) : gradient;
  }
};

/// Applies a tail to `rows` of `width` values, which lie `pitch` apart in `from`.
struct FinishGradient {
  Index rows = 1, width, pitch = 0;
  ConstFloats from;
  GradientTail tail;
  Floats to;

  CAFFE_HOST_DEVICE Index size() const { return rows * width; }
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    to[i] = tail(from[i / width * pitch + i % width], i);
  }
};

struct Tanh : Elementwise<Tanh> {
  Index count;
  const float* x;
  float* y;
  CAFFE_HOST_DEVICE void operator()(Index i) const { y[i] = tanhf(x[i]); }
};

struct TanhBackward : Elementwise<TanhBackward> {
  Index count;
  const float* y;
  const float* dy;
  float* dx;
  CAFFE_HOST_DEVICE void operator()(Index i) const { dx[i] = dy[i] * (1 - y[i] * y[i]); }
};

/// This is also its own backward pass: the same `random` gives the same mask, so none is stored.
/// Draws are numbered in NCHW order, so that the mask does not depend on the layout.
struct Dropout {
  AxisView nchw;  ///< see TensorType::nchw_order
  ConstFloats x;
  float ratio;
  Random random;
  Floats y;
  float factor = 1 / (1 - ratio);  ///< for the values that are kept

  CAFFE_HOST_DEVICE Index size() const { return nchw.positions(); }
  CAFFE_HOST_DEVICE void operator()(Index position) const {
    const Index first_draw = nchw.offset(position, 0);
    for (Index c = 0, i = position * nchw.size; c < nchw.size; ++c, ++i) {
      y[i] = x[i] * (random.uniform(first_draw + c * nchw.inner) < ratio ? 0 : factor);
    }
  }
};

/// y = alpha a + beta b, or alpha a if there is no b. With the defaults, it is a copy of a.
struct WeightedSum : Elementwise<WeightedSum> {
  Index count;
  float alpha = 1;
  ConstFloats a;
  float beta = 1;
  ConstFloats b = nullptr;
  Floats y;
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    y[i] = b != nullptr ? alpha * a[i] + beta * b[i] : alpha * a[i];
  }
};

/// y = x * sign * numerator / denominator. The numerator and denominator are in device memory.
struct ScaleByRatio : Elementwise<ScaleByRatio> {
  Index count;
  const float* x;
  const float* numerator;
  const float* denominator;
  float* y;
  float sign = 1;
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    y[i] = x[i] * (sign * *numerator / *denominator);
  }
};

struct Multiply : Elementwise<Multiply> {
  Index count;
  ConstFloats a;
  ConstFloats b;
  Floats y;
  CAFFE_HOST_DEVICE void operator()(Index i) const { y[i] = a[i] * b[i]; }
};

/// Compares input number `index` (from 1) with the maximum so far. As in Caffe, input 1 wins a tie
/// with input 0, and later inputs lose ties.
struct Maximum : Elementwise<Maximum> {
  Index count;
  const float* best;
  const float* challenger;
  std::int32_t index;
  float* y;
  std::int32_t* winner;
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    const bool wins = index == 1 ? !(best[i] > challenger[i]) : challenger[i] > best[i];
    y[i] = wins ? challenger[i] : best[i];
    if (wins || index == 1) winner[i] = wins ? index : 0;
  }
};

struct SelectWinner : Elementwise<SelectWinner> {
  Index count;
  const std::int32_t* winner;
  std::int32_t index;
  const float* dy;
  float* dx;
  CAFFE_HOST_DEVICE void operator()(Index i) const { dx[i] = winner[i] == index ? dy[i] : 0; }
};

}  // namespace caffe::ops
