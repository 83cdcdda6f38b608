// The Dice loss's sums of channels-last probabilities, in one pass for all the classes.
#include "ops/dice.hpp"

#include "backend/cpu/kernels.hpp"

namespace caffe::cpu {
namespace {

bool dice_sums(const ops::DiceSums& op, Workers& workers) {
  constexpr Index kPositionsPerTask = 4096;
  constexpr Index kLanesApart = 8;  // of sums, so that no two tasks write to one cache line
  const ops::DiceArguments& dice = op.dice;
  if (dice.view.inner != 1) return false;
  const Index classes = dice.view.size;
  const Index pitch = classes + kLanesApart;
  const Index tasks = divide_up(dice.view.outer, kPositionsPerTask);
  double* intersections = workers.scratch().tabulate(tasks * pitch, [](Index) { return 0.0; });
  double* sizes = workers.scratch().tabulate(tasks * pitch, [](Index) { return 0.0; });
  workers.for_each(tasks, [&](Index task, int /*thread*/) {
    double* own_sizes = sizes + task * pitch;
    const Index end = min(dice.view.outer, (task + 1) * kPositionsPerTask);
    for (Index position = task * kPositionsPerTask; position < end; ++position) {
      const Index label = dice.labels.at(position);
      if (label < 0) continue;
      const float* p = dice.probabilities + position * classes;
#pragma omp simd
      for (Index c = 0; c < classes; ++c) own_sizes[c] += p[c];
      intersections[task * pitch + label] += double{p[label]} + FLT_MIN;
      own_sizes[label] += 1;
    }
  });
  for (Index c = 0; c < classes; ++c) {
    ops::SumPair total;
    for (Index task = 0; task < tasks; ++task)
      total += {intersections[task * pitch + c], sizes[task * pitch + c]};
    op.finish(c, total);
  }
  return true;
}

}  // namespace

void install_dice(Device& device, Workers& workers) { offer(device, workers, dice_sums); }

}  // namespace caffe::cpu
