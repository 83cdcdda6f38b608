// Operations on each element by itself: activations, sums, products and Dropout.
#include "backend/cpu/kernels.hpp"
#include "ops/batch_norm.hpp"
#include "ops/function.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/math-inl.hpp"
#include "backend/cpu/stages-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {
namespace {

constexpr Index kTaskFloats = 16384;

// y[i...] = value(i). It always accepts, so that a kernel can return its result.
template <class Value>
bool map(Index count, float* y, Workers& workers, const Value& given) {
  workers.for_ranges(count, kTaskFloats, [&](Index begin, Index end) {
    // The copy of `given` is a local, which vector stores cannot alias.
    store_all(y + begin, end - begin,
              [begin, value = given](Index i) CAFFE_INLINE { return value(begin + i); });
  });
  return true;
}

bool relu(const ops::Relu& op, Workers& workers) {
  return map(op.count, op.y, workers, [op](Index i) CAFFE_INLINE {
    const Vector x = stream(op.x + i);
    return leak_unless_positive(x, x, op.slope);
  });
}

bool relu_backward(const ops::ReluBackward& op, Workers& workers) {
  return map(op.count, op.dx, workers, [op](Index i) CAFFE_INLINE {
    return leak_unless_positive(stream(op.sign + i), stream(op.dy + i), op.slope);
  });
}

bool weighted_sum(const ops::WeightedSum& op, Workers& workers) {
  return map(op.count, op.y, workers, [op](Index i) CAFFE_INLINE {
    const Vector a = hn::Mul(splat(op.alpha), stream(op.a + i));
    return op.b != nullptr ? hn::MulAdd(splat(op.beta), stream(op.b + i), a) : a;
  });
}

bool product(const ops::Multiply& op, Workers& workers) {
  return map(op.count, op.y, workers,
             [op](Index i) CAFFE_INLINE { return hn::Mul(stream(op.a + i), stream(op.b + i)); });
}

bool finish_gradient(const ops::FinishGradient& op, Workers& workers) {
  if (op.rows == 1)
    return map(op.width, op.to, workers,
               [op](Index i) CAFFE_INLINE { return with_tail(op.tail, stream(op.from + i), i); });
  workers.for_ranges(op.rows, divide_up(kTaskFloats, op.width), [&op](Index begin, Index end) {
    const ops::FinishGradient local = op;
    for (Index row = begin; row < end; ++row) {
      for (Index j = 0, i = row * local.width; j < local.width; j += kLanes, i += kLanes)
        store(with_tail(local.tail, stream(local.from + row * local.pitch + j), i), local.to + i,
              local.width - j);
    }
  });
  return true;
}

bool tanh_forward(const ops::Tanh& op, Workers& workers) {
  return map(op.count, op.y, workers,
             [op](Index i) CAFFE_INLINE { return tanh(stream(op.x + i)); });
}

bool tanh_backward(const ops::TanhBackward& op, Workers& workers) {
  return map(op.count, op.dx, workers, [op](Index i) CAFFE_INLINE {
    const Vector y = stream(op.y + i);
    return hn::Mul(stream(op.dy + i), hn::NegMulAdd(y, y, splat(1)));
  });
}

// Calls `use(value, slope)` with the vector forms of a function of u, if it is a common activation.
template <class Use>
bool with_function(const ops::Function& f, const Use& use) {
  using Kind = ops::Function::Kind;
  const float a = f.a;
  const float b = f.b;
  switch (f.kind) {
    case Kind::kAbs:
      return use([](Vector u) CAFFE_INLINE { return hn::Abs(u); },
                 [](Vector u) CAFFE_INLINE {
                   return hn::IfThenElseZero(hn::Gt(hn::Abs(u), splat(0)),
                                             hn::CopySign(splat(1), u));
                 });
    case Kind::kPower:
      return (a == 1 || a == 2) && f.scale != 0 &&
             use([=](Vector u) CAFFE_INLINE { return a == 1 ? u : hn::Mul(u, u); },
                 [=](Vector u) CAFFE_INLINE { return a == 1 ? splat(1) : hn::Add(u, u); });
    case Kind::kClip:
      return use([=](Vector u) CAFFE_INLINE { return clamp(u, a, b); },
                 [=](Vector u) CAFFE_INLINE {
                   return hn::IfThenElseZero(hn::And(hn::Ge(u, splat(a)), hn::Le(u, splat(b))),
                                             splat(1));
                 });
    case Kind::kElu:
      return use(
          [=](Vector u) CAFFE_INLINE {
            return hn::IfThenElse(hn::Gt(u, splat(0)), u, hn::Mul(splat(a), expm1(u)));
          },
          [=](Vector u) CAFFE_INLINE {
            return hn::IfThenElse(hn::Gt(u, splat(0)), splat(1), hn::Mul(splat(a), exp(u)));
          });
    case Kind::kErf:
      return use([](Vector u) CAFFE_INLINE { return erf(u); },
                 [](Vector u) CAFFE_INLINE {
                   return hn::Mul(splat(2 * std::numbers::inv_sqrtpi_v<float>),
                                  exp(hn::Neg(hn::Mul(u, u))));
                 });
    case Kind::kSigmoid:
      return use([](Vector u) CAFFE_INLINE { return sigmoid(u); },
                 [](Vector u) CAFFE_INLINE {
                   const Vector lesser = sigmoid(hn::Neg(hn::Abs(u)));
                   return hn::NegMulAdd(lesser, lesser, lesser);
                 });
    case Kind::kSwish:
      return use([=](Vector u) CAFFE_INLINE { return hn::Mul(u, sigmoid(hn::Mul(splat(a), u))); },
                 [=](Vector u) CAFFE_INLINE {
                   const Vector v = hn::Mul(splat(a), u);
                   const Vector gate = sigmoid(v);
                   return hn::Mul(gate, hn::MulAdd(v, hn::Sub(splat(1), gate), splat(1)));
                 });
    default:
      return false;
  }
}

HWY_INLINE Vector argument(const ops::Function& f, const float* x) {
  return hn::MulAdd(splat(f.scale), stream(x), splat(f.shift));
}

bool is_plain_curve(const ops::Function& f) {
  return f.kind == ops::Function::Kind::kCurve && f.scale == 1 && f.shift == 0;
}

bool apply_function(const ops::ApplyFunction& op, Workers& workers) {
  if (is_plain_curve(op.f)) {
    workers.for_ranges(op.count, kTaskFloats, [&op](Index begin, Index end) {
      apply_curve(op.f.curve, op.x + begin, op.y + begin, end - begin);
    });
    return true;
  }
  return with_function(op.f, [&](const auto& value, const auto& /*slope*/) {
    return map(op.count, op.y, workers,
               [op, value](Index i) CAFFE_INLINE { return value(argument(op.f, op.x + i)); });
  });
}

bool function_backward(const ops::FunctionBackward& op, Workers& workers) {
  if (is_plain_curve(op.f)) {
    workers.for_ranges(op.count, kTaskFloats, [&op](Index begin, Index end) {
      undo_curve(op.f.curve, op.x + begin, op.dy + begin, op.dx + begin, end - begin);
    });
    return true;
  }
  return with_function(op.f, [&](const auto& /*value*/, const auto& slope) {
    return map(op.count, op.dx, workers, [op, slope](Index i) CAFFE_INLINE {
      return hn::Mul(hn::Mul(stream(op.dy + i), splat(op.f.scale)),
                     slope(argument(op.f, op.x + i)));
    });
  });
}

// The compiler vectorizes the hash, given a loop whose draws are evenly spaced.
bool dropout(const ops::Dropout& op, Workers& workers) {
  const AxisView view = op.nchw;
  const auto drop = [op](Index first, Index count, Index first_draw, Index spacing) {
    const Random random = op.random.from(first_draw);
    const float ratio = op.ratio;
    const float factor = op.factor;
    const float* x = op.x + first;
    float* y = op.y + first;
#pragma omp simd
    for (Index i = 0; i < count; ++i)
      y[i] = x[i] * (random.uniform(i * spacing) < ratio ? 0 : factor);
  };
  if (view.size == 1 || view.inner == 1) {
    workers.for_ranges(view.count(), kTaskFloats,
                       [&](Index begin, Index end) { drop(begin, end - begin, begin, 1); });
    return true;
  }
  workers.for_ranges(
      view.positions(), divide_up(kTaskFloats, view.size), [&](Index begin, Index end) {
        for (Index position = begin; position < end; ++position)
          drop(position * view.size, view.size, view.offset(position, 0), view.inner);
      });
  return true;
}

// A fused BatchNorm runs this in every pass, before its convolution can start.
bool normalizing_factors(const ops::NormalizingFactors& op, Workers& /*workers*/) {
  if (op.mean == nullptr) return false;
  const float weight = op.weight != nullptr ? *op.weight : 1;
  const Vector factor = splat(weight == 0 ? 0 : 1 / weight);
  for (Index c = 0; c < op.count; c += kLanes) {
    const Vector variance = hn::Add(hn::Mul(load(op.variance + c), factor), splat(op.eps));
    const Vector inverse = hn::Div(splat(1), hn::Sqrt(variance));
    store(hn::Mul(load(op.mean + c), factor), op.center + c, op.count - c);
    store(inverse, op.inverse_deviation + c, op.count - c);
    store(op.gamma != nullptr ? hn::Mul(load(op.gamma + c), inverse) : inverse, op.scale + c,
          op.count - c);
  }
  return true;
}

void offer_elementwise(Device* device, Workers* workers) {
  offer(*device, *workers, relu);
  offer(*device, *workers, relu_backward);
  offer(*device, *workers, weighted_sum);
  offer(*device, *workers, product);
  offer(*device, *workers, finish_gradient);
  offer(*device, *workers, tanh_forward);
  offer(*device, *workers, tanh_backward);
  offer(*device, *workers, apply_function);
  offer(*device, *workers, function_backward);
  offer(*device, *workers, dropout);
  offer(*device, *workers, normalizing_factors);
}

}  // namespace
}  // namespace caffe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::cpu {

HWY_EXPORT(offer_elementwise);

void install_elementwise(Device& device, Workers& workers) {
  HWY_DYNAMIC_DISPATCH(offer_elementwise)(&device, &workers);
}

}  // namespace caffe::cpu
#endif
