// Resizing and its transpose, one axis at a time. Source rows are
// blended as flat arrays, and the pixels of that blend are then blended into the target row.
#include "backend/cpu/kernels.hpp"
#include "ops/interpolate.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/interpolation.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {
namespace {

struct Term {
  Index offset;
  float weight;
};
using Terms = std::span<const Term>;

// For each target cell along an axis, the source cells that it blends.
const Terms* terms_along(const ops::Interpolate& op, const ops::Stretch& axis, Index targets,
                         Index stride, Scratch& scratch) {
  Index total = 0;
  for (Index cell = 0; cell < targets; ++cell) {
    const auto [begin, end] = op.terms(axis, cell);
    total += max<Index>(0, end - begin);
  }
  auto* next = scratch.take<Term>(total);
  return scratch.tabulate(targets, [&](Index cell) {
    Term* first = next;
    for (auto [other, end] = op.terms(axis, cell); other < end; ++other) {
      if (const float weight = op.weight(axis, cell, other); weight != 0)
        *next++ = {other * stride, weight};
    }
    return Terms(first, next);
  });
}

HWY_INLINE void blend(const float* from, Terms terms, float* to, Index count) {
  for (Index i = 0; i < count; i += kLanes) {
    Vector sum = splat(0);
    for (const Term& term : terms)
      sum = hn::MulAdd(splat(term.weight), load(from + term.offset + i), sum);
    store(sum, to + i, count - i);
  }
}

// In NCHW, each channel is an image of its own.
ImageView interleaved(const ImageView& view) {
  if (view.layout == Layout::kChannelsLast) return view;
  return {view.images * view.channels, 1, view.rows, view.columns, Layout::kChannelsLast};
}

bool interpolate(const ops::Interpolate& op, Workers& workers) {
  const ImageView from = interleaved(op.from_view);
  const ImageView to = interleaved(op.to_view);
  Scratch& scratch = workers.scratch();
  const Index line = from.columns * from.channels;
  const Terms* down = terms_along(op, op.rows, to.rows, line, scratch);
  const Terms* across = terms_along(op, op.columns, to.columns, from.channels, scratch);
  const Slabs blends(scratch, workers.threads(), line);
  workers.for_each(to.images * to.rows, [&](Index number, int thread) {
    blend(op.from + from.offset(number / to.rows, 0, 0, 0), down[number % to.rows], blends[thread],
          line);
    float* target = op.to + number * to.columns * to.channels;
    for (Index x = 0; x < to.columns; ++x)
      blend(blends[thread], across[x], target + x * to.channels, to.channels);
  });
  return true;
}

void offer_interpolation(Device* device, Workers* workers) {
  offer(*device, *workers, interpolate);
}

}  // namespace
}  // namespace caffe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::cpu {

HWY_EXPORT(offer_interpolation);

void install_interpolation(Device& device, Workers& workers) {
  HWY_DYNAMIC_DISPATCH(offer_interpolation)(&device, &workers);
}

}  // namespace caffe::cpu
#endif
