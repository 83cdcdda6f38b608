// Local response normalization of channels-last images. A task writes the terms of a band of rows
// into a buffer with a border of zeros, where every window's sum is the same few loads.
#include <algorithm>

#include "backend/cpu/kernels.hpp"
#include "ops/normalize.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/lrn.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include "backend/cpu/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {
namespace {

constexpr Index kBandFloats = 8192;
constexpr Index kLargestWindow = 256;

HWY_INLINE Vector response_factor(Vector base, float beta) {
  if (beta == 0.75F) return hn::Div(splat(1), hn::Sqrt(hn::Mul(base, hn::Sqrt(base))));
  return exp(hn::Mul(splat(-beta), hn::Log(kFloats, base)));
}

bool suits(const ops::LocalResponse& op) {
  // The logarithm needs a positive base.
  return op.around.view.layout == Layout::kChannelsLast && op.around.side <= kLargestWindow &&
         op.k > 0 && op.alpha >= 0;
}

// Calls `finish(i, sum of term over the windows at i, lanes)` for the vectors of the tensor.
template <class Term, class Finish>
void for_window_sums(const ops::Neighbourhood& around, Workers& workers, const Term& term,
                     const Finish& finish) {
  const ImageView v = around.view;
  const Index sideways = around.across_channels ? around.side / 2 : 0;
  const Index border = around.across_channels ? 0 : around.side / 2;
  const Index pitch = round_up(v.channels + sideways, kLanes);
  const Index line = (v.columns + 2 * border) * pitch;
  const Index height = min(v.rows, 4 * border + 1 + kBandFloats / line);
  const Index floats = (height + 2 * border) * line + 2 * round_up(sideways, kLanes);
  const Slabs buffers(workers.scratch(), workers.threads(), floats);
  for (int thread = 0; thread < workers.threads(); ++thread)
    std::fill_n(buffers[thread], floats, 0.0F);
  const Index down = 2 * border + 1;
  const Index terms = down * around.side;
  const Index* offsets = workers.scratch().offsets({1, down, around.side},
                                                   {0, line, around.across_channels ? 1 : pitch});
  const Index corner = -sideways - border * (line + pitch);

  const Index bands = divide_up(v.rows, height);
  workers.for_each(v.images * bands, [&](Index task, int thread) {
    const Index top = task % bands * height;
    const Index bottom = min(v.rows, top + height);
    const auto for_vectors = [&](Index row, const auto& visit) CAFFE_INLINE {
      float* cell = buffers[thread] + round_up(sideways, kLanes) + (row - top + border) * line +
                    border * pitch;
      const Index channels = v.channels;
      Index i = v.offset(task / bands, 0, row, 0);
      for (Index x = 0; x < v.columns; ++x, cell += pitch, i += channels) {
        for (Index c = 0; c < channels; c += kLanes) visit(i + c, cell + c, channels - c);
      }
    };
    for (Index row = top - border; row < bottom + border; ++row) {
      const bool inside = row >= 0 && row < v.rows;
      for_vectors(row, [=](Index i, float* cell, Index lanes)
                           CAFFE_INLINE { store(inside ? term(i) : splat(0), cell, lanes); });
    }
    for (Index row = top; row < bottom; ++row) {
      for_vectors(row, [=](Index i, const float* cell, Index lanes) CAFFE_INLINE {
        Vector sum = splat(0);
        for (Index k = 0; k < terms; ++k) sum = hn::Add(sum, load(cell + corner + offsets[k]));
        finish(i, sum, lanes);
      });
    }
  });
}

bool respond(const ops::LocalResponse& op, Workers& workers) {
  if (!suits(op)) return false;
  for_window_sums(
      op.around, workers,
      [x = op.x](Index i) CAFFE_INLINE { return hn::Mul(stream(x + i), load(x + i)); },
      [op](Index i, Vector squares, Index lanes) CAFFE_INLINE {
        const Vector base = hn::MulAdd(splat(op.alpha), squares, splat(op.k));
        if (op.base != nullptr) store(base, op.base + i, lanes);
        store(hn::Mul(load(op.x + i), response_factor(base, op.beta)), op.y + i, lanes);
      });
  return true;
}

bool respond_backward(const ops::LocalResponseBackward& op, Workers& workers) {
  const ops::LocalResponse f = op.forward;
  if (!suits(f)) return false;
  for_window_sums(
      f.around, workers,
      [f, dy = op.dy](Index i) CAFFE_INLINE {
        return hn::Div(hn::Mul(stream(dy + i), stream(f.y + i)), stream(f.base + i));
      },
      [f, dy = op.dy, dx = op.dx](Index i, Vector shared, Index lanes) CAFFE_INLINE {
        const Vector own = hn::Mul(load(dy + i), response_factor(load(f.base + i), f.beta));
        store(hn::NegMulAdd(hn::Mul(splat(2 * f.alpha * f.beta), stream(f.x + i)), shared, own),
              dx + i, lanes);
      });
  return true;
}

void offer_lrn(Device* device, Workers* workers) {
  offer(*device, *workers, respond);
  offer(*device, *workers, respond_backward);
}

}  // namespace
}  // namespace caffe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::cpu {

HWY_EXPORT(offer_lrn);

void install_lrn(Device& device, Workers& workers) {
  HWY_DYNAMIC_DISPATCH(offer_lrn)(&device, &workers);
}

}  // namespace caffe::cpu
#endif
