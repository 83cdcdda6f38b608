// The IoU of every candidate with every object, a vector of candidates at a time. This file is
// compiled without fused multiply-adds: grids of priors are full of ties, which must fall as they
// do in Box::iou.
#include "backend/cpu/kernels.hpp"
#include "backend/cpu/solo.hpp"
#include "backend/cpu/transpose.hpp"
#include "ops/matching.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/overlaps.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {
namespace {

// `sides` has four planes of `count` candidates, which is a multiple of the lanes.
ops::Ranked measure_object(const Box& object, const float* sides, Index count, float* overlaps) {
  const Vector zero = splat(0);
  Vector best = zero;
  auto best_prior = hn::Zero(kIntegers);
  for (Index i = 0; i < count; i += kLanes) {
    const Vector left = load(sides + i);
    const Vector top = load(sides + count + i);
    const Vector right = load(sides + 2 * count + i);
    const Vector bottom = load(sides + 3 * count + i);
    const Vector width =
        hn::Sub(clamp(right, -INFINITY, object.right), greater(splat(object.left), left));
    const Vector height =
        hn::Sub(clamp(bottom, -INFINITY, object.bottom), greater(splat(object.top), top));
    const auto meets = hn::And(hn::Gt(width, zero), hn::Gt(height, zero));
    if (hn::AllFalse(kFloats, meets)) continue;
    const Vector shared = hn::Mul(width, height);
    const Vector area = hn::Mul(hn::Sub(right, left), hn::Sub(bottom, top));
    const Vector iou = hn::IfThenElseZero(
        meets, hn::Div(shared, hn::Sub(hn::Add(area, splat(object.area())), shared)));
    store(greater(iou, load(overlaps + i)), overlaps + i);
    best_prior = hn::IfThenElse(hn::RebindMask(kIntegers, hn::Gt(iou, best)),
                                hn::Set(kIntegers, static_cast<std::int32_t>(i)), best_prior);
    best = greater(iou, best);
  }
  float ious[kLanes];
  std::int32_t firsts[kLanes];
  store(best, ious);
  hn::StoreU(best_prior, kIntegers, firsts);
  return Solo::best(
      kLanes, [&](Index lane) { return ops::Matching::claim(ious[lane], firsts[lane] + lane); });
}

bool measure_overlaps(const ops::MeasureOverlaps& op, Workers& workers) {
  const ops::Matching& m = op.matching;
  const Index priors = m.all.priors;
  const Index count = round_up(priors, kLanes);
  const Slabs slabs(workers.scratch(), workers.threads(), 5 * count);
  workers.for_each(m.groups(), [&](Index group, int thread) {
    float* sides = slabs[thread];
    float* overlaps = sides + 4 * count;
    std::fill_n(sides, 5 * count, 0.0F);
    const Solo team;
    const auto [first, rows] = m.rows_of(group, team);
    transpose(rows > 0 ? priors : 0, 4,
              rows_of(&m.candidates(group)->left, 4 * m.groups_per_image()), rows_of(sides, count));
    for (Index row = first; row < first + rows; ++row) {
      if (!m.holds(group, row)) continue;
      const Box& object = m.truth.rows[row].box;
      m.claims[row] = object.area() > 0 ? measure_object(object, sides, count, overlaps) : 0;
    }
    std::copy_n(overlaps, priors, m.overlaps + group * priors);
  });
  return true;
}

void offer_overlaps(Device* device, Workers* workers) {
  offer(*device, *workers, measure_overlaps);
}

}  // namespace
}  // namespace caffe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::cpu {

HWY_EXPORT(offer_overlaps);

void install_overlaps(Device& device, Workers& workers) {
  HWY_DYNAMIC_DISPATCH(offer_overlaps)(&device, &workers);
}

}  // namespace caffe::cpu
#endif
