// Softmax, and its loss, over contiguous classes. There are often fewer classes than lanes, so a
// vector's worth of positions is transposed into cache, and each lane works on a position of its
// own.
#include <atomic>

#include "backend/cpu/kernels.hpp"
#include "ops/losses.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/softmax.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include "backend/cpu/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {
namespace {

// Computes a softmax in place, on a block that is [class][lane].
void normalize_lanes(float* block, Index classes) {
  float* const end = block + classes * kLanes;
  Vector peak = load(block);
  for (float* row = block; row != end; row += kLanes) peak = hn::Max(peak, load(row));
  Vector sum = splat(0);
  for (float* row = block; row != end; row += kLanes) {
    const Vector x = hn::Sub(load(row), peak);
    const Vector power = hn::IfThenElse(hn::IsNaN(x), x, hn::Exp(kFloats, x));  // Exp drops NaNs
    store(power, row);
    sum = hn::Add(sum, power);
  }
  const Vector factor = hn::Div(splat(1), sum);
  for (float* row = block; row != end; row += kLanes) store(hn::Mul(load(row), factor), row);
}

Index positions_per_task(const AxisView& view) { return kLanes * divide_up(1024, view.size); }

// Calls `adjust(task, block, first position, lanes)` on each block of probabilities, before it is
// transposed back into y.
template <class Adjust>
void softmax_by_blocks(const AxisView& view, const float* x, float* y, Workers& workers,
                       const Adjust& adjust) {
  const Index classes = view.size;
  const Index grain = positions_per_task(view);
  const Slabs blocks(workers.scratch(), workers.threads(), classes * kLanes);
  workers.for_each(divide_up(view.outer, grain), [&](Index task, int thread) {
    float* block = blocks[thread];
    const auto process = [&](Index first, auto lanes) {
      for (Index c = 0; c < classes; ++c) {
        for (Index lane = 0; lane < lanes; ++lane)
          block[c * kLanes + lane] = x[(first + lane) * classes + c];
      }
      normalize_lanes(block, classes);
      adjust(task, block, first, lanes);
      for (Index c = 0; c < classes; ++c) {
        for (Index lane = 0; lane < lanes; ++lane)
          y[(first + lane) * classes + c] = block[c * kLanes + lane];
      }
    };
    const Index end = min(view.outer, (task + 1) * grain);
    Index first = task * grain;
    for (; first + kLanes <= end; first += kLanes)
      process(first, std::integral_constant<Index, kLanes>());
    if (first < end) process(first, end - first);
  });
}

bool softmax(const ops::Softmax& op, Workers& workers) {
  if (op.view.inner != 1) return false;
  softmax_by_blocks(op.view, op.x, op.y, workers, [](Index, float*, Index, Index) {});
  return true;
}

// Turns a block of probabilities into gradients, and returns its loss and number of labels.
ops::SumPair subtract_labels(float* block, const ops::SoftmaxLoss& op, Index first, Index lanes) {
  const ops::Labels& labels = op.labels;
  const Vector values = load(labels.values + first);
  const Vector label = hn::Trunc(values);
  auto counts =
      hn::And(hn::Gt(values, splat(-1)), hn::Lt(values, splat(static_cast<float>(labels.classes))));
  counts = hn::And(counts, hn::FirstN(kFloats, lanes));
  if (labels.has_ignored) counts = hn::AndNot(hn::Eq(label, splat(labels.ignored)), counts);

  Vector weight = splat(1);
  for (Index c = 0; op.class_weights != nullptr && c < labels.classes; ++c) {
    weight = hn::IfThenElse(hn::Eq(label, splat(static_cast<float>(c))), splat(op.class_weights[c]),
                            weight);
  }
  Vector truth = splat(1);
  for (Index c = 0; c < labels.classes; ++c, block += kLanes) {
    const auto hit = hn::And(counts, hn::Eq(label, splat(static_cast<float>(c))));
    truth = hn::IfThenElse(hit, load(block), truth);
    store(hn::IfThenElseZero(
              counts, hn::Mul(weight, hn::Sub(load(block), hn::IfThenElseZero(hit, splat(1))))),
          block);
  }
  const Vector logarithm =
      hn::IfThenElse(hn::IsNaN(truth), truth, hn::Log(kFloats, hn::Max(truth, splat(FLT_MIN))));
  return {-hn::GetLane(hn::SumOfLanes(kFloats, hn::Mul(weight, logarithm))),
          static_cast<double>(hn::CountTrue(kFloats, counts))};
}

bool softmax_loss(const ops::SoftmaxLoss& op, Workers& workers) {
  if (op.view.inner != 1 || op.gains != nullptr) return false;
  struct alignas(kCacheLine) TaskSum : ops::SumPair {};
  const Index tasks = divide_up(op.view.outer, positions_per_task(op.view));
  TaskSum* sums = workers.scratch().tabulate(tasks, [](Index) { return TaskSum{}; });
  softmax_by_blocks(op.view, op.scores, op.sum.errors, workers,
                    [&](Index task, float* block, Index first, Index lanes) {
                      sums[task] += subtract_labels(block, op, first, lanes);
                    });
  for (Index task = 1; task < tasks; ++task) sums[0] += sums[task];
  op.finish(0, sums[0]);
  return true;
}

// Handles only the case in which all labels are valid. Otherwise it declines, and the reference
// kernel finds the bad label.
bool labels_are_valid(const ops::CheckLabels& op, Workers& workers) {
  std::atomic<bool> valid = true;
  workers.for_ranges(op.count, 65536, [&](Index begin, Index end) {
    const ops::Labels labels = op.labels;
    for (Index i = begin; i < end; i += kLanes) {
      const Vector values = load(labels.values + i);
      auto fine = hn::And(hn::Gt(values, splat(-1)),
                          hn::Lt(values, splat(static_cast<float>(labels.classes))));
      if (labels.has_ignored) fine = hn::Or(fine, hn::Eq(values, splat(labels.ignored)));
      if (!hn::AllFalse(kFloats, hn::AndNot(fine, hn::FirstN(kFloats, min(kLanes, end - i)))))
        valid = false;
    }
  });
  return valid;
}

void offer_softmax(Device* device, Workers* workers) {
  offer(*device, *workers, labels_are_valid);
  offer(*device, *workers, softmax);
  offer(*device, *workers, softmax_loss);
}

}  // namespace
}  // namespace caffe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::cpu {

HWY_EXPORT(offer_softmax);

void install_softmax(Device& device, Workers& workers) {
  HWY_DYNAMIC_DISPATCH(offer_softmax)(&device, &workers);
}

}  // namespace caffe::cpu
#endif
