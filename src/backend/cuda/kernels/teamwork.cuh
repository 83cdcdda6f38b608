// The reference kernel of any teamwork. A team is a block.
#pragma once

#include "backend/cuda/kernels/kernel.cuh"
#include "ops/ranked.hpp"

namespace caffe::cuda {

struct BlockTeam {
  static constexpr int kThreads = 512;
  struct Shared {
    std::uint64_t of_warps[kThreads / kWarp];
  };

  Shared& shared;

  template <class Work>
  CAFFE_DEVICE void each(Index count, const Work& work) const {
    barrier();
    for (Index i = thread_index(); i < count; i += kThreads) work(i);
    barrier();
  }

  template <class KeyOf>
  CAFFE_DEVICE ops::Ranked best(Index count, const KeyOf& key_of) const {
    return fold(count, key_of, [](std::uint64_t a, std::uint64_t b) { return max(a, b); });
  }

  template <class Holds>
  CAFFE_DEVICE Index count(Index count, const Holds& holds) const {
    return static_cast<Index>(
        fold(count, holds, [](std::uint64_t a, std::uint64_t b) { return a + b; }));
  }

  /// Finds a threshold bit by bit, until it admits just n keys; the answer is the least of those.
  CAFFE_DEVICE ops::Ranked nth_best(const ops::Ranked* keys, Index size, Index n) const {
    ops::Ranked least = 0;
    for (int bit = 63; bit >= 0; --bit) {
      const ops::Ranked trial = least | ops::Ranked{1} << bit;
      const Index admitted = count(size, [&](Index i) { return keys[i] >= trial; });
      if (admitted >= n) least = trial;
      if (admitted == n) break;
    }
    return ~best(size, [&](Index i) { return keys[i] >= least ? ~keys[i] : 0; });
  }

  template <class Term, class Combine>
  CAFFE_DEVICE std::uint64_t fold(Index count, const Term& term, const Combine& combine) const {
    std::uint64_t total = 0;
    for (Index i = thread_index(); i < count; i += kThreads) total = combine(total, term(i));
    total = across_warp(total, combine);
    if (thread_index() % kWarp == 0) shared.of_warps[thread_index() / kWarp] = total;
    barrier();
    total = 0;
    for (const std::uint64_t of_warp : shared.of_warps) total = combine(total, of_warp);
    barrier();
    return total;
  }
};

template <class Op>
struct Teams : Kernel<Op, int> {
  static constexpr int kThreads = BlockTeam::kThreads;
  static constexpr int kBlocksToFit = 1;
  using Shared = BlockTeam::Shared;

  CAFFE_DEVICE void operator()(Shared& shared) const {
    const Op local = *this->op;
    const BlockTeam team{shared};
    local(block_index(), team);
  }
};

}  // namespace caffe::cuda
