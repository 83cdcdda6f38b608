// Softmax, its loss and the best class, mostly over contiguous classes. There are often fewer
// classes than lanes, so a vector's worth of positions is transposed into cache, and each lane
// works on a position of its own.
#include <atomic>

#include "backend/cpu/kernels.hpp"
#include "backend/cpu/transpose.hpp"
#include "ops/losses.hpp"
#include "ops/metrics.hpp"
#include "ops/multibox.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/softmax.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include "backend/cpu/math-inl.hpp"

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
    const Vector power = exp(hn::Sub(load(row), peak));
    store(power, row);
    sum = hn::Add(sum, power);
  }
  const Vector factor = hn::Div(splat(1), sum);
  for (float* row = block; row != end; row += kLanes) store(hn::Mul(load(row), factor), row);
}

Index positions_per_task(const AxisView& view) { return kLanes * divide_up(1024, view.size); }

// Calls `use(task, block, first position, lanes)` on each transposed block of x.
template <class Use>
void for_transposed(const AxisView& view, const float* x, Workers& workers, const Use& use) {
  const Index classes = view.size;
  const Index grain = positions_per_task(view);
  const Slabs blocks(workers.scratch(), workers.threads(), classes * kLanes);
  workers.for_each(divide_up(view.outer, grain), [&](Index task, int thread) {
    float* block = blocks[thread];
    const Index end = min(view.outer, (task + 1) * grain);
    for (Index first = task * grain; first < end; first += kLanes) {
      const Index lanes = min(kLanes, end - first);
      transpose(lanes, classes, rows_of(x + first * classes, classes), rows_of(block, kLanes));
      use(task, block, first, lanes);
    }
  });
}

// Calls `adjust` likewise on each block of probabilities, before it is transposed back into y.
template <class Adjust>
void softmax_by_blocks(const AxisView& view, const float* x, float* y, Workers& workers,
                       const Adjust& adjust) {
  for_transposed(view, x, workers, [&](Index task, float* block, Index first, Index lanes) {
    normalize_lanes(block, view.size);
    adjust(task, block, first, lanes);
    transpose(view.size, lanes, rows_of(block, kLanes), rows_of(y + first * view.size, view.size));
  });
}

// Where the classes are not innermost, neighbouring positions already fill the lanes.
void softmax_across_planes(const ops::Softmax& op, Workers& workers) {
  const AxisView& view = op.view;
  const Index vectors = divide_up(view.inner, kLanes);
  const Index grain = positions_per_task(view) / kLanes;
  const Slabs blocks(workers.scratch(), workers.threads(), view.size * kLanes);
  workers.for_each(divide_up(view.outer * vectors, grain), [&](Index task, int thread) {
    float* block = blocks[thread];
    for (Index i = task * grain; i < min(view.outer * vectors, (task + 1) * grain); ++i) {
      const Index within = i % vectors * kLanes;
      const Index first = i / vectors * view.size * view.inner + within;
      for (Index c = 0; c < view.size; ++c)
        store(load(op.x + first + c * view.inner), block + c * kLanes);
      normalize_lanes(block, view.size);
      for (Index c = 0; c < view.size; ++c)
        store(load(block + c * kLanes), op.y + first + c * view.inner, view.inner - within);
    }
  });
}

// Many classes, as attention has, fill the lanes by themselves.
void softmax_of_row(const float* x, float* y, Index classes) {
  const auto inside = [=](Index i) { return hn::FirstN(kFloats, min(kLanes, classes - i)); };
  Vector peak = splat(-INFINITY);
  for (Index i = 0; i < classes; i += kLanes)
    peak = hn::Max(peak, hn::IfThenElse(inside(i), load(x + i), peak));
  peak = hn::MaxOfLanes(kFloats, peak);
  Vector sum = splat(0);
  for (Index i = 0; i < classes; i += kLanes) {
    const Vector power = hn::IfThenElseZero(inside(i), exp(hn::Sub(load(x + i), peak)));
    store(power, y + i, classes - i);
    sum = hn::Add(sum, power);
  }
  const Vector factor = hn::Div(splat(1), hn::SumOfLanes(kFloats, sum));
  store_all(y, classes, [=](Index i) CAFFE_INLINE { return hn::Mul(load(y + i), factor); });
}

bool softmax(const ops::Softmax& op, Workers& workers) {
  const Index classes = op.view.size;
  if (op.view.inner != 1) {
    softmax_across_planes(op, workers);
  } else if (classes >= 8 * kLanes) {
    workers.for_ranges(op.view.outer, divide_up(8192, classes), [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i)
        softmax_of_row(op.x + i * classes, op.y + i * classes, classes);
    });
  } else {
    softmax_by_blocks(op.view, op.x, op.y, workers, [](Index, float*, Index, Index) {});
  }
  return true;
}

bool best_class(const ops::TopK& op, Workers& workers) {
  if (op.view.inner != 1 || op.view.outer < kLanes || op.result.size != 1) return false;
  for_transposed(op.view, op.scores, workers,
                 [&](Index /*task*/, const float* block, Index first, Index lanes) {
                   Vector best = load(block);
                   Vector index = splat(0);
                   for (Index c = 1; c < op.view.size; ++c) {
                     const Vector score = load(block + c * kLanes);
                     const auto wins = op.first_wins ? hn::Gt(score, best) : hn::Ge(score, best);
                     best = hn::IfThenElse(wins, score, best);
                     index = hn::IfThenElse(wins, splat(static_cast<float>(c)), index);
                   }
                   if (op.indices != nullptr) store(index, op.indices + first, lanes);
                   if (op.values != nullptr) store(best, op.values + first, lanes);
                 });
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

// These two give the cross-entropy of each lane of a block.
Vector softmax_losses(const float* block, Index classes, Vector label) {
  Vector peak = load(block);
  for (Index c = 1; c < classes; ++c) peak = hn::Max(peak, load(block + c * kLanes));
  Vector sum = splat(0);
  Vector truth = splat(0);
  for (Index c = 0; c < classes; ++c) {
    const Vector score = hn::Sub(load(block + c * kLanes), peak);
    sum = hn::Add(sum, exp(score));
    truth = hn::IfThenElse(hn::Eq(label, splat(static_cast<float>(c))), score, truth);
  }
  const Vector logarithm = hn::IfThenElse(hn::IsNaN(sum), sum, hn::Log(kFloats, sum));
  return clamp(hn::Sub(logarithm, truth), 0, ops::ConfidenceLosses::kMaxLoss);
}

Vector logistic_losses(const float* block, Index classes, Vector label) {
  Vector sum = splat(0);
  for (Index c = 0; c < classes; ++c) {
    const Vector score = load(block + c * kLanes);
    const Vector wrong =
        hn::IfThenElse(hn::Eq(label, splat(static_cast<float>(c))), hn::Neg(score), score);
    sum = hn::Add(
        sum, hn::Add(greater(splat(0), wrong), hn::Log1p(kFloats, exp(hn::Neg(hn::Abs(score))))));
  }
  return sum;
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

bool confidence_losses(const ops::ConfidenceLosses& op, Workers& workers) {
  for_transposed({op.rows, op.classes, 1}, op.scores, workers,
                 [&](Index /*task*/, const float* block, Index first, Index lanes) {
                   const Vector label = load(op.examples.labels + first);
                   store(op.is_logistic ? logistic_losses(block, op.classes, label)
                                        : softmax_losses(block, op.classes, label),
                         op.examples.losses + first, lanes);
                 });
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
  offer(*device, *workers, best_class);
  offer(*device, *workers, softmax);
  offer(*device, *workers, softmax_loss);
  offer(*device, *workers, confidence_losses);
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
