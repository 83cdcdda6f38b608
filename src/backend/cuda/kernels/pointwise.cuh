// Operations that make each value of the same values of other tensors, and of its channel's
// coefficients. One kernel runs them all, by a rule for each.
#pragma once

#include "backend/cuda/kernels/tiling.cuh"
#include "core/device.hpp"
#include "ops/function.hpp"

namespace caffe::cuda {

/// The defaults of a rule. Each has also `rows`, `inputs`, `output` and `value`.
template <class OpType>
struct Rule {
  using Op = OpType;
  static constexpr int kBfloat16s = 8;
  /// Otherwise the reference kernel runs where no wide form suits, and is as fast.
  static constexpr bool kTakesAnyWidth = false;
  struct Coefficients {};

  static Rows rows(const Op& op) { return Rows::flat(op.count); }
  static CAFFE_DEVICE Coefficients coefficients(const Op& /*op*/, int /*channel*/) { return {}; }
  /// Adds what `coefficients` reads.
  static void declare(const Op& /*op*/, Effects& /*effects*/) {}
  /// The distance between the rows of the first input, if they are not adjacent.
  static CAFFE_HOST_DEVICE int pitch(const Op& /*op*/, int channels) { return channels; }
};

template <class Op>
struct ChannelRule : Rule<Op> {
  static constexpr bool kTakesAnyWidth = true;
  static Rows rows(const Op& op) { return Rows::of(op.view); }
};

template <class R, class Form, class OutputForm = Form>
struct Pointwise : Kernel<typename R::Op, Tiling> {
  using Op = typename R::Op;
  static constexpr int kWidth = Form::kWidth;
  static constexpr int kInputs = decltype(R::inputs(Op()))::kCount;
  static constexpr int kRows = kRowsInFlight<Form, kInputs>;

  CAFFE_DEVICE void operator()() const {
    const Tiling& t = this->grid;
    const Tiling::Place p = t.place(kWidth);
    if (p.idle) return;
    const Op op = *this->op;
    decltype(R::coefficients(op, 0)) k[kWidth];
    CAFFE_UNROLL
    for (int l = 0; l < kWidth; ++l)
      k[l] = R::coefficients(op, p.sample * t.channels + p.channel + l);
    const int step = t.row_step();
    const int first = p.sample * t.rows;
    for (int start = p.row; start < t.rows; start += kRows * step) {
      Loaded<Form, kInputs> loaded[kRows];
      CAFFE_UNROLL
      for (int r = 0, row = start; r < kRows; ++r, row += step) {
        if (row < t.rows)
          loaded[r].read(R::inputs(op), (first + row) * R::pitch(op, t.channels) + p.channel,
                         (first + row) * t.channels + p.channel);
      }
      CAFFE_UNROLL
      for (int r = 0, row = start; r < kRows; ++r, row += step) {
        float values[kWidth];
        CAFFE_UNROLL
        for (int l = 0; l < kWidth; ++l)
          values[l] = R::value(op, loaded[r].at(l).values, k[l], row);
        if (row < t.rows)
          OutputForm::write(R::output(op), (first + row) * t.channels + p.channel, values);
      }
    }
  }
};

template <class R>
Effects effects_of(const typename R::Op& op) {
  const Rows all = R::rows(op);
  Effects effects = reading_all(R::inputs(op), all, R::pitch(op, to_int(all.channels)));
  R::declare(op, effects.writes(R::output(op), all.count()));
  return effects;
}

template <class R, class Form, class OutputForm = Form>
bool enqueue_pointwise(Queue& queue, const typename R::Op& op) {
  const Tiling tiling(R::rows(op), Form::kWidth, kWarp, 4, 2048);
  enqueue<Pointwise<R, Form, OutputForm>>(queue, op, tiling, tiling.blocks(), effects_of<R>(op));
  return true;
}

template <class R>
bool run_pointwise(Queue& queue, const typename R::Op& op) {
  const Rows all = R::rows(op);
  if (!fits_32_bits(all.count())) return false;
  const Index run = std::gcd(all.channels, Index{R::pitch(op, to_int(all.channels))});
  return with_form<R::kBfloat16s>(run, R::inputs(op), R::output(op), [&](auto form) {
    using Form = decltype(form);
    if constexpr (Form::kWidth > 1 || R::kTakesAnyWidth) {
      return enqueue_pointwise<R, Form>(queue, op);
    } else {
      return false;
    }
  });
}

// ---- The rules. `value` gets the inputs' values in their order, the coefficients, and the row.

struct ReluRule : Rule<ops::Relu> {
  static CAFFE_HOST_DEVICE Inputs<1> inputs(const Op& op) { return {{op.x}}; }
  static CAFFE_HOST_DEVICE Floats output(const Op& op) { return op.y; }
  static CAFFE_DEVICE float value(const Op& op, const float* in, Coefficients, int) {
    return ops::rectify(in[0], op.slope);
  }
};

struct WeightedSumRule : Rule<ops::WeightedSum> {
  static CAFFE_HOST_DEVICE Inputs<2> inputs(const Op& op) { return {{op.a, op.b}}; }
  static CAFFE_HOST_DEVICE Floats output(const Op& op) { return op.y; }
  static CAFFE_DEVICE float value(const Op& op, const float* in, Coefficients, int) {
    return op.b != nullptr ? op.alpha * in[0] + op.beta * in[1] : op.alpha * in[0];
  }
};

struct ProductRule : Rule<ops::Multiply> {
  static CAFFE_HOST_DEVICE Inputs<2> inputs(const Op& op) { return {{op.a, op.b}}; }
  static CAFFE_HOST_DEVICE Floats output(const Op& op) { return op.y; }
  static CAFFE_DEVICE float value(const Op&, const float* in, Coefficients, int) {
    return in[0] * in[1];
  }
};

struct RatioRule : Rule<ops::ScaleByRatio> {
  static CAFFE_HOST_DEVICE Inputs<1> inputs(const Op& op) { return {{op.x}}; }
  static CAFFE_HOST_DEVICE Floats output(const Op& op) { return op.y; }
  static void declare(const Op& op, Effects& e) {
    e.reads(op.numerator, 1).reads(op.denominator, 1);
  }
  static CAFFE_DEVICE float coefficients(const Op& op, int) {
    return op.sign * *op.numerator / *op.denominator;
  }
  static CAFFE_DEVICE float value(const Op&, const float* in, float ratio, int) {
    return in[0] * ratio;
  }
};

struct FinishGradientRule : Rule<ops::FinishGradient> {
  static constexpr bool kTakesAnyWidth = true;
  static Rows rows(const Op& op) {
    if (op.rows == 1) return Rows::flat(op.width);
    return {fits_32_bits(op.rows * op.pitch) ? 1 : 0, op.rows, op.width};
  }
  static CAFFE_HOST_DEVICE int pitch(const Op& op, int channels) {
    return op.rows == 1 ? channels : static_cast<int>(op.pitch);
  }
  static CAFFE_HOST_DEVICE Inputs<3> inputs(const Op& op) {
    return {{op.from, op.tail.addend, op.tail.sign}};
  }
  static CAFFE_HOST_DEVICE Floats output(const Op& op) { return op.to; }
  static CAFFE_DEVICE float value(const Op& op, const float* in, Coefficients, int) {
    return with_tail(op.tail, in[0], in[1], in[2]);
  }
};

/// The function, with a kind that the compiler knows.
template <ops::Function::Kind kKind>
CAFFE_DEVICE ops::Function of_kind(ops::Function f) {
  f.kind = kKind;
  return f;
}

template <ops::Function::Kind kKind>
struct FunctionRule : Rule<ops::ApplyFunction> {
  static CAFFE_HOST_DEVICE Inputs<1> inputs(const Op& op) { return {{op.x}}; }
  static CAFFE_HOST_DEVICE Floats output(const Op& op) { return op.y; }
  static CAFFE_DEVICE float value(const Op& op, const float* in, Coefficients, int) {
    return of_kind<kKind>(op.f).value(in[0]);
  }
};

template <ops::Function::Kind kKind>
struct FunctionBackwardRule : Rule<ops::FunctionBackward> {
  static CAFFE_HOST_DEVICE Inputs<2> inputs(const Op& op) { return {{op.x, op.dy}}; }
  static CAFFE_HOST_DEVICE Floats output(const Op& op) { return op.dx; }
  static CAFFE_DEVICE float value(const Op& op, const float* in, Coefficients, int) {
    return in[1] * op.f.scale * of_kind<kKind>(op.f).slope(op.f.scale * in[0] + op.f.shift);
  }
};

/// A channel's coefficient is the number of its first draw.
struct DropoutRule : Rule<ops::Dropout> {
  static constexpr int kBfloat16s = 4;
  static constexpr bool kTakesAnyWidth = true;
  static CAFFE_HOST_DEVICE bool is_flat(const Op& op) {
    return op.nchw.size == 1 || op.nchw.inner == 1;
  }
  static Rows rows(const Op& op) {
    const AxisView& v = op.nchw;
    return is_flat(op) ? Rows{1, v.count(), 1} : Rows{v.outer, v.inner, v.size};
  }
  static CAFFE_HOST_DEVICE Inputs<1> inputs(const Op& op) { return {{op.x}}; }
  static CAFFE_HOST_DEVICE Floats output(const Op& op) { return op.y; }
  static CAFFE_DEVICE int coefficients(const Op& op, int c) {
    return c * static_cast<int>(op.nchw.inner);
  }
  static CAFFE_DEVICE float value(const Op& op, const float* in, int first_draw, int row) {
    return in[0] * (op.random.uniform(first_draw + row) < op.ratio ? 0 : op.factor);
  }
};

template <ops::Curve kCurve>
struct AffineRule : ChannelRule<ops::ChannelAffine> {
  static constexpr int kBfloat16s = 4;
  struct Coefficients {
    AffineAt affine;
    float slope;
  };

  static CAFFE_HOST_DEVICE Inputs<2> inputs(const Op& op) { return {{op.x, op.residual}}; }
  static CAFFE_HOST_DEVICE Floats output(const Op& op) { return op.y; }
  static void declare(const Op& op, Effects& e) {
    reading(e, op.affine, op.view.channels()).reads(op.slopes, op.view.channels());
  }
  static CAFFE_DEVICE Coefficients coefficients(const Op& op, int c) {
    return {AffineAt::channel(op.affine, c), optional(op.slopes, c, op.activation.slope)};
  }
  static CAFFE_DEVICE float value(const Op& op, const float* in, const Coefficients& k, int) {
    ops::Activation activation = known<kCurve>(op.activation);
    activation.slope = k.slope;
    const float y = activation(k.affine(in[0]));
    return op.residual != nullptr ? ops::rectify(y + in[1], op.sum_slope) : y;
  }
};

struct LeakRule : ChannelRule<ops::LeakByChannel> {
  static CAFFE_HOST_DEVICE Inputs<2> inputs(const Op& op) {
    return {{op.sign, op.value == op.sign ? ConstFloats() : op.value}};
  }
  static CAFFE_HOST_DEVICE Floats output(const Op& op) { return op.y; }
  static void declare(const Op& op, Effects& e) { e.reads(op.slopes, op.view.channels()); }
  static CAFFE_DEVICE float coefficients(const Op& op, int c) { return op.slopes[c]; }
  static CAFFE_DEVICE float value(const Op& op, const float* in, float slope, int) {
    return (op.value == op.sign ? in[0] : in[1]) * (in[0] > 0 ? 1 : slope);
  }
};

/// Without a tail, it has the registers for more loads in flight.
template <bool kHasTail, ops::Curve kCurve>
struct BatchNormBackwardRule : ChannelRule<ops::BatchNormBackward> {
  static constexpr int kBfloat16s = 4;
  struct Coefficients {
    AffineAt affine;
    float constant, linear;  ///< of the part of the gradient that the statistics explain
  };

  static CAFFE_HOST_DEVICE auto inputs(const Op& op) {
    if constexpr (kHasTail) {
      return Inputs<4>{{op.gradient.x, op.gradient.dy, op.tail.addend, op.tail.sign}};
    } else {
      return Inputs<2>{{op.gradient.x, op.gradient.dy}};
    }
  }
  static CAFFE_HOST_DEVICE Floats output(const Op& op) { return op.dx; }
  static void declare(const Op& op, Effects& e) {
    const Index n = op.view.channels();
    reading(e, op.gradient.affine, n)
        .reads(op.gradient.inverse_deviation, n)
        .reads(op.dbeta, n)
        .reads(op.dgamma, n);
  }
  static CAFFE_DEVICE Coefficients coefficients(const Op& op, int c) {
    return {AffineAt::channel(op.gradient.affine, c), op.dbeta[c],
            op.dgamma[c] * op.gradient.inverse_deviation[c]};
  }
  static CAFFE_DEVICE float value(const Op& op, const float* in, const Coefficients& k, int) {
    const float g = known<kCurve>(op.gradient.activation).backward(k.affine(in[0]), in[1]);
    const float dx =
        k.affine.scale * (g - op.weight * (k.constant + k.linear * (in[0] - k.affine.center)));
    return kHasTail ? with_tail(op.tail, dx, in[2], in[3]) : dx;
  }
};

template <class R>
void offer_pointwise(Device& device, Queue& queue) {
  device.prefer<typename R::Op>(
      [&queue](const typename R::Op& op) { return run_pointwise<R>(queue, op); });
}

template <template <ops::Function::Kind> class R>
void offer_functions(Device& device, Queue& queue) {
  using Kind = ops::Function::Kind;
  using Op = typename R<Kind::kClip>::Op;
  device.prefer<Op>([&queue](const Op& op) {
    return (op.f.kind == Kind::kClip && run_pointwise<R<Kind::kClip>>(queue, op)) ||
           (op.f.kind == Kind::kSwish && run_pointwise<R<Kind::kSwish>>(queue, op)) ||
           (op.f.kind == Kind::kCurve && run_pointwise<R<Kind::kCurve>>(queue, op));
  });
}

/// The plan changes a tensor's type by a weighted sum.
inline bool run_cast(Queue& queue, const ops::WeightedSum& op) {
  if (op.b != nullptr || op.count % 4 != 0 || !fits_32_bits(op.count)) return false;
  if (all_are(false, 4, {op.a}) && all_are(true, 4, {op.y}))
    return enqueue_pointwise<WeightedSumRule, FourFloats, Bfloat16s<4>>(queue, op);
  return all_are(true, 4, {op.a}) && all_are(false, 4, {op.y}) &&
         enqueue_pointwise<WeightedSumRule, Bfloat16s<4>, FourFloats>(queue, op);
}

inline void install_elementwise(Device& device, Queue& queue) {
  offer_pointwise<ReluRule>(device, queue);
  offer_pointwise<WeightedSumRule>(device, queue);
  offer_pointwise<ProductRule>(device, queue);
  offer_pointwise<RatioRule>(device, queue);
  offer_pointwise<DropoutRule>(device, queue);
  offer_functions<FunctionRule>(device, queue);
  offer_functions<FunctionBackwardRule>(device, queue);
  device.prefer<ops::WeightedSum>(
      [&queue](const ops::WeightedSum& op) { return run_cast(queue, op); });
}

inline void install_channel_maps(Device& device, Queue& queue) {
  device.prefer<ops::ChannelAffine>([&queue](const ops::ChannelAffine& op) {
    return with_curve(op.activation, [&](auto curve) {
      return run_pointwise<AffineRule<decltype(curve)::value>>(queue, op);
    });
  });
  offer_pointwise<LeakRule>(device, queue);
  device.prefer<ops::BatchNormBackward>([&queue](const ops::BatchNormBackward& op) {
    if (op.tail.empty() && !op.gradient.activation.is_curve())
      return run_pointwise<BatchNormBackwardRule<false, ops::Curve::kNone>>(queue, op);
    return with_curve(op.gradient.activation, [&](auto curve) {
      return run_pointwise<BatchNormBackwardRule<true, decltype(curve)::value>>(queue, op);
    });
  });
}

}  // namespace caffe::cuda
