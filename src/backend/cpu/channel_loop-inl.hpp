// A pass over a tensor with coefficients or sums for each channel. It is guarded like
// vector-inl.hpp.
//
// The tensor is read as flat runs in which the same channels repeat: all of it, a sample, or one
// channel's plane. A run's coefficients are repeated up to a period that is a whole number of both
// pixels and vectors, so 1, 3 or 7 channels fill the lanes as well as 64 do.
#if defined(CAFFE_BACKEND_CPU_CHANNEL_LOOP_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_BACKEND_CPU_CHANNEL_LOOP_INL_HPP
#undef CAFFE_BACKEND_CPU_CHANNEL_LOOP_INL_HPP
#else
#define CAFFE_BACKEND_CPU_CHANNEL_LOOP_INL_HPP
#endif

#include <algorithm>
#include <numeric>

#include "backend/cpu/vector-inl.hpp"
#include "backend/cpu/workers.hpp"
#include "ops/op.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {

struct VectorPair {
  Vector first, second;
};

class ChannelLoop {
 public:
  /// Each plane takes a cache line of partial sums, which a tiny one does not repay.
  static bool suits(const ChannelView& view) {
    return view.each.size > 0 && (view.each.inner == 1 || view.each.inner >= kSmallestPlane);
  }

  ChannelLoop(const ChannelView& view, Workers& workers)
      : workers_(workers),
        view_(view),
        width_(view.each.inner == 1 ? view.each.size : 1),
        run_(view.each.inner == 1 ? view.each.count() : view.each.inner),
        period_(period_for(width_, run_)),
        chunk_(period_ * max<Index>(16, kTaskFloats / period_)),
        per_run_(divide_up(run_, chunk_)),
        chunks_(view.count() / run_ * per_run_) {}

  /// A table of `value(channel)`, with one period for each run's channels.
  template <class Value>
  const float* repeat(const Value& value) const {
    float* const table = workers_.scratch().take(view_.channels() / width_ * period_);
    float* row = table;
    for (Index first = 0; first < view_.channels(); first += width_, row += period_) {
      for (Index c = 0; c < width_; ++c) row[c] = value(first + c);
      for (Index j = width_; j < period_; ++j) row[j] = row[j - width_];
    }
    return table;
  }
  const float* repeat(const float* values, float otherwise) const {
    if (values == nullptr)
      return workers_.scratch().repeated(otherwise, view_.channels() / width_ * period_);
    return period_ == width_ ? values : repeat([values](Index c) { return values[c]; });
  }

  /// y[i...] = value(i, j), where j is the position of i's coefficients in the tables.
  ///
  /// A `stage(i, j, count, buffer)` is for work that is done on arrays. It fills the buffer for up
  /// to kStaged values at a time, and `value` then gets its vector from there as a third argument.
  template <class Value, class... Stage>
  void map(float* y, const Value& value, const Stage&... stage) const {
    for_chunks([&](Index chunk) {
      const auto body = [=](Index i, Index row, Index j, Index lanes, auto... staged) {
        prefetch_next_page(y + i);
        store(value(i, row + j, staged...), y + i, lanes);
      };
      sweep(chunk, body, stage...);
    });
  }

  /// Sums `terms(i, j)` for each channel: in floats within a chunk, in doubles across chunks.
  template <class Terms, class Finish, class... Stage>
  void reduce(const Terms& terms, const Finish& finish, const Stage&... stage) const {
    const Slabs partial(workers_.scratch(), chunks_, 2 * period_);
    for_chunks([&](Index chunk) {
      float* first = partial[chunk];
      float* second = first + period_;
      std::fill_n(first, 2 * period_, 0.0F);
      const auto body = [=](Index i, Index row, Index j, Index lanes, auto... staged) {
        const VectorPair term = terms(i, row + j, staged...);
        store(hn::Add(load(first + j), term.first), first + j, lanes);
        store(hn::Add(load(second + j), term.second), second + j, lanes);
      };
      sweep(chunk, body, stage...);
    });
    auto* totals =
        workers_.scratch().tabulate(view_.channels(), [](Index) { return ops::SumPair{}; });
    for (Index chunk = 0; chunk < chunks_; ++chunk) {
      ops::SumPair* own = totals + first_channel(chunk);
      for (const float *sums = partial[chunk], *end = sums + period_; sums != end; sums += width_) {
        for (Index c = 0; c < width_; ++c) own[c] += {sums[c], sums[period_ + c]};
      }
    }
    for (Index c = 0; c < view_.channels(); ++c) finish(c, totals[c]);
  }

 private:
  static constexpr Index kTaskFloats = 16384;
  static constexpr Index kSmallestPlane = 8;
  static constexpr Index kStaged = 16 * kLanes;

  // Four vectors hide the latency of their sums, but a short run does not repay a long table.
  static Index period_for(Index width, Index run) {
    const Index least = std::lcm(width, kLanes);
    if (least >= run) return run;
    return least * std::clamp<Index>(run / (16 * least), 1, divide_up(4 * kLanes, least));
  }

  Index first_channel(Index chunk) const { return view_.along(chunk / per_run_ * run_); }

  template <class Task>
  void for_chunks(const Task& task) const {
    workers_.for_ranges(chunks_, max<Index>(1, kTaskFloats / min(run_, chunk_)),
                        [&](Index begin, Index end) {
                          for (Index chunk = begin; chunk < end; ++chunk) task(chunk);
                        });
  }

  // Where a chunk begins and ends, and where its run's period starts in the tables.
  std::array<Index, 3> bounds(Index chunk) const {
    const Index begin = chunk / per_run_ * run_ + chunk % per_run_ * chunk_;
    return {begin, min(begin + chunk_, (chunk / per_run_ + 1) * run_),
            first_channel(chunk) / width_ * period_};
  }

  // Calls `body(i, the start of the run's period, the position within it, lanes)` for each vector.
  template <class Body>
  HWY_FLATTEN void sweep(Index chunk, const Body body) const {
    const Index period = period_;
    auto [i, end, row] = bounds(chunk);
    for (; period % kLanes == 0 && i + period <= end; i += period) {
      for (Index j = 0; j < period; j += kLanes) body(i + j, row, j, kLanes);
    }
    for (Index j = 0; i + j < end; j += kLanes) body(i + j, row, j, end - i - j);
  }

  template <class Body, class Stage>
  HWY_FLATTEN void sweep(Index chunk, const Body body, const Stage stage) const {
    HWY_ALIGN float staged[kStaged];
    auto [i, end, row] = bounds(chunk);
    for (Index j = 0; i < end;) {
      const Index count = min(kStaged, min(period_ - j, end - i));
      stage(i, row + j, count, staged);
      for (Index k = 0; k < count; k += kLanes)
        body(i + k, row, j + k, count - k, load(staged + k));
      i += count;
      j = j + count < period_ ? j + count : 0;
    }
  }

  Workers& workers_;
  ChannelView view_;
  Index width_;  // how many channels alternate in a run
  Index run_, period_, chunk_, per_run_, chunks_;
};

}  // namespace caffe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
