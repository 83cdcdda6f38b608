// Non-maximum suppression with a block for each list, and the choice of each image's best boxes.
#pragma once

#include "backend/cuda/kernels/kernel.cuh"
#include "core/device.hpp"
#include "ops/detection.hpp"
#include "ops/ranked.hpp"

namespace caffe::cuda {

using ops::number_of;
using ops::Ranked;
using ops::ranked;

template <class Op>
struct Ranking : Kernel<Op, int> {
  static constexpr int kThreads = 512;
  static constexpr int kBlocksToFit = 2;
  using Keys = Ranked[2 * kThreads];

  /// Sorts the best `kThreads` of `key_of(0)` to `key_of(count - 1)` into the first half of `keys`.
  /// The second half takes the rest in turn, for a bitonic sort of the whole.
  template <class KeyOf>
  static CAFFE_DEVICE void sort_best(Keys& keys, int count, const KeyOf& key_of) {
    const int thread = thread_index();
    keys[thread] = thread < count ? key_of(thread) : 0;
    for (int first = kThreads; first == kThreads || first < count; first += kThreads) {
      keys[kThreads + thread] = first + thread < count ? key_of(first + thread) : 0;
      barrier();
      for (int run = 2; run <= 2 * kThreads; run *= 2) {
        for (int gap = run / 2; gap > 0; gap /= 2) {
          const int i = 2 * thread - (thread & (gap - 1));
          const Ranked a = keys[i];
          const Ranked b = keys[i + gap];
          const bool falling = (i & run) == 0;
          keys[i] = falling ? max(a, b) : min(a, b);
          keys[i + gap] = falling ? min(a, b) : max(a, b);
          barrier();
        }
      }
    }
  }
};

/// A thread has a candidate, and follows its worst overlap with the boxes that are kept.
struct Suppress : Ranking<ops::SuppressBoxes> {
  struct Shared {
    Keys keys;
    bool is_kept[kThreads];
  };

  CAFFE_DEVICE void operator()(Shared& shared) const {
    const Op local = *op;
    const ops::Candidates& all = local.all;
    const int list = block_index();
    const int image = list / static_cast<int>(all.classes);
    const int label = list % static_cast<int>(all.classes);
    sort_best(shared.keys, label == local.background ? 0 : static_cast<int>(all.priors),
              [&](int prior) {
                const float score = all.score(image, label, prior);
                return score > local.min_score ? ranked(score, prior) : 0;
              });
    const int own = thread_index();
    const auto box = [&](int rank) { return all.box(image, label, number_of(shared.keys[rank])); };
    const Box own_box = shared.keys[own] != 0 ? box(own) : Box();
    float worst = -INFINITY;
    float limit = local.max_overlap;
    int kept = 0;
    for (int rank = 0; rank < min(local.top_k, all.priors) && shared.keys[rank] != 0; ++rank) {
      if (own == rank) shared.is_kept[rank] = worst <= limit;
      barrier();
      if (!shared.is_kept[rank]) continue;
      ++kept;
      if (own == rank)
        local.survivors.lists[(list + 1) * all.priors - kept] = number_of(shared.keys[rank]);
      const float overlap = own_box.iou(box(rank));
      worst = max(worst, overlap == overlap ? overlap : INFINITY);
      if (local.eta < 1 && limit > 0.5F) limit *= local.eta;
    }
    if (own == 0) local.survivors.counts[list] = kept;
  }
};

/// A block for each image. A detection's number is label * keep + rank.
struct AssignQuotas : Ranking<ops::ListDetections> {
  struct Shared {
    Keys keys;
  };

  CAFFE_DEVICE void operator()(Shared& shared) const {
    const Op local = *op;
    const auto keep = static_cast<int>(local.keep);
    const auto classes = static_cast<int>(local.all.classes);
    const int first = block_index() * classes;
    sort_best(shared.keys, classes * keep, [&](int i) {
      const int label = i / keep;
      if (i % keep >= local.survivors.counts[first + label]) return Ranked{0};
      return ranked(local.all.score(block_index(), label, local.prior(first + label, i % keep)), i);
    });
    for (int label = thread_index(); label < classes; label += kThreads) {
      int quota = 0;
      for (int rank = 0; rank < keep && shared.keys[rank] != 0; ++rank)
        quota += static_cast<unsigned>(number_of(shared.keys[rank]) - label * keep) <
                         static_cast<unsigned>(keep)
                     ? 1
                     : 0;
      local.survivors.quotas[first + label] = quota;
    }
  }
};

/// A thread for each row.
struct WriteDetections : Kernel<ops::ListDetections, int> {
  CAFFE_DEVICE void operator()() const {
    const Op local = *op;
    const ops::Candidates& all = local.all;
    const int row = block_index() * kThreads + thread_index();
    if (row >= all.images * local.keep) return;
    const auto lists = static_cast<int>(all.images * all.classes);
    int list = 0;
    int rank = row;
    for (; list < lists && rank >= local.survivors.quotas[list]; ++list)
      rank -= local.survivors.quotas[list];
    const auto write = [&](std::initializer_list<float> values) {
      float* to = local.rows + row * Op::kWidth;
      for (const float value : values) *to++ = value;
    };
    const bool none = rank == row && row < all.images;
    if (list == lists) return write({none ? static_cast<float>(row) : -1, -1, -1, -1, -1, -1, -1});
    const int image = list / static_cast<int>(all.classes);
    const int label = list % static_cast<int>(all.classes);
    const Index prior = local.prior(list, rank);
    const Box box = all.box(image, label, prior);
    write({static_cast<float>(image), all.label_of(image, label, prior),
           all.score(image, label, prior), box.left, box.top, box.right, box.bottom});
  }
};

inline void install_detection(Device& device, Queue& queue) {
  device.prefer<ops::SuppressBoxes>([&queue](const ops::SuppressBoxes& op) {
    if (min(op.top_k, op.all.priors) > Suppress::kThreads ||
        !fits_32_bits(op.size() * op.all.priors))
      return false;
    enqueue<Suppress>(queue, op, 0, op.size(), Effects::unknown());
    return true;
  });
  device.prefer<ops::ListDetections>([&queue](const ops::ListDetections& op) {
    if (op.keep > AssignQuotas::kThreads || !fits_32_bits(op.all.images * op.all.classes * op.keep))
      return false;
    enqueue<AssignQuotas>(queue, op, 0, op.all.images, Effects::unknown());
    enqueue<WriteDetections>(queue, op, 0,
                             divide_up(op.all.images * op.keep, WriteDetections::kThreads),
                             Effects::unknown());
    return true;
  });
}

}  // namespace caffe::cuda
