// Non-maximum suppression with a task for each image and class. A test net keeps every score above
// 0.01, so there are thousands of candidates, and hundreds survive.
#include <algorithm>

#include "backend/cpu/kernels.hpp"
#include "ops/detection.hpp"
#include "ops/ranked.hpp"

namespace caffe::cpu {
namespace {

// Boxes side by side, so that a candidate is compared with a vector of them at a time.
struct BoxBlock {
  static constexpr int kSize = 16;

  void set(Index i, const Box& box) {
    left[i] = box.left;
    top[i] = box.top;
    right[i] = box.right;
    bottom[i] = box.bottom;
  }

  bool suppresses(const Box& box, float limit, int count) const {
    int rivals = 0;
#pragma omp simd reduction(| : rivals)
    for (int i = 0; i < kSize; ++i) {
      const bool is_apart = box.iou({left[i], top[i], right[i], bottom[i]}) <= limit;
      rivals |= static_cast<int>(i < count) & static_cast<int>(!is_apart);
    }
    return rivals != 0;
  }

  float left[kSize], top[kSize], right[kSize], bottom[kSize];
};

// Sorts the best `top_k` candidates to the start of `keys`, and returns their number.
Index rank_candidates(const ops::SuppressBoxes& op, Index image, Index label, ops::Ranked* keys) {
  Index count = 0;
  for (Index prior = 0; label != op.background && prior < op.all.priors; ++prior) {
    const float score = op.all.score(image, label, prior);
    keys[count] = ops::ranked(score, prior);
    count += score > op.min_score ? 1 : 0;
  }
  const Index best = min(count, op.top_k);
  std::nth_element(keys, keys + best, keys + count, std::greater());
  std::sort(keys, keys + best, std::greater());
  return best;
}

void suppress_list(const ops::SuppressBoxes op, Index list, ops::Ranked* keys, BoxBlock* blocks) {
  constexpr int kSize = BoxBlock::kSize;
  const Index image = list / op.all.classes;
  const Index label = list % op.all.classes;
  const Index candidates = rank_candidates(op, image, label, keys);
  std::int32_t* last = op.survivors.lists + (list + 1) * op.all.priors - 1;
  int kept = 0;
  float limit = op.max_overlap;
  for (Index rank = 0; rank < candidates; ++rank) {
    const Box box = op.all.box(image, label, ops::number_of(keys[rank]));
    int first = 0;
    while (first < kept && !blocks[first / kSize].suppresses(box, limit, kept - first))
      first += kSize;
    if (first < kept) continue;
    if (kept % kSize == 0) blocks[kept / kSize] = {};
    blocks[kept / kSize].set(kept % kSize, box);
    last[-kept++] = ops::number_of(keys[rank]);
    if (op.eta < 1 && limit > 0.5F) limit *= op.eta;
  }
  op.survivors.counts[list] = kept;
}

bool suppress_boxes(const ops::SuppressBoxes& op, Workers& workers) {
  const Index priors = op.all.priors;
  const Index blocks_each = divide_up(min(priors, op.top_k), BoxBlock::kSize);
  auto* keys = workers.scratch().take<ops::Ranked>(workers.threads() * priors);
  auto* blocks = workers.scratch().take<BoxBlock>(workers.threads() * blocks_each);
  workers.for_each(op.size(), [&](Index list, int thread) {
    suppress_list(op, list, keys + thread * priors, blocks + thread * blocks_each);
  });
  return true;
}

}  // namespace

void install_suppression(Device& device, Workers& workers) {
  offer(device, workers, suppress_boxes);
}

}  // namespace caffe::cpu
