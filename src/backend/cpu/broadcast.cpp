// Broadcast arithmetic and reductions over axes, one run along the innermost axis at a time.
#include "ops/broadcast.hpp"

#include <array>

#include "backend/cpu/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/broadcast.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {
namespace {

using ops::Grid;

constexpr Index kTaskFloats = 16384;

// Calls `visit(first cell, its offsets, length)` for the runs that make up cells [begin, end).
template <class Visit>
HWY_INLINE void for_runs(const Grid& grid, Index begin, Index end, const Visit& visit) {
  const int last = grid.rank - 1;
  std::array<Index, Grid::kMaxAxes> along{};
  Index rest = begin;
  for (int k = last; rest > 0; rest /= grid.axes[k--].size) along[k] = rest % grid.axes[k].size;
  for (Index cell = begin; cell < end;) {
    Grid::Offsets at{0, 0};
    for (int k = 0; k <= last; ++k)
      at = {at.a + along[k] * grid.axes[k].a_stride, at.b + along[k] * grid.axes[k].b_stride};
    const Index length = min(end - cell, grid.inner().size - along[last]);
    visit(cell, at, length);
    cell += length;
    along[last] = 0;
    for (int k = last - 1; k >= 0 && ++along[k] == grid.axes[k].size; --k) along[k] = 0;
  }
}

bool has_runs(const Grid& grid) { return grid.inner().a_stride <= 1 && grid.inner().b_stride <= 1; }

// An operand along a run, where its stride is 0 or 1.
HWY_INLINE Vector read(const float* run, Index stride, Index i) {
  return stride != 0 ? stream(run + i) : splat(*run);
}

HWY_INLINE Vector max_or_nan(Vector a, Vector b) {
  return hn::IfThenElse(hn::Eq(a, a), greater(a, b), a);
}

HWY_INLINE Vector combined(ops::Combine::Kind kind, Vector a, Vector b) {
  using Kind = ops::Combine::Kind;
  switch (kind) {  // clang-format off
    case Kind::kAdd:      return hn::Add(a, b);
    case Kind::kSubtract: return hn::Sub(a, b);
    case Kind::kMultiply: return hn::Mul(a, b);
    case Kind::kDivide:   return hn::Div(a, b);
    case Kind::kMax:      return max_or_nan(a, b);
    case Kind::kMin:      return hn::Neg(max_or_nan(hn::Neg(a), hn::Neg(b)));
    case Kind::kAtLeast:  return hn::IfThenElseZero(hn::Ge(a, b), splat(1));
    case Kind::kAbove:    return hn::IfThenElseZero(hn::Gt(a, b), splat(1));
  }  // clang-format on
  return a;
}

bool combine(const ops::Combine& op, Workers& workers) {
  if (!has_runs(op.grid)) return false;
  workers.for_ranges(op.size(), kTaskFloats, [&](Index begin, Index end) {
    const Grid::Axis inner = op.grid.inner();
    const ops::Combine::Kind kind = op.kind;
    for_runs(op.grid, begin, end, [&](Index cell, Grid::Offsets at, Index length) CAFFE_INLINE {
      const float* a = op.a + at.a;
      const float* b = op.b + at.b;
      float* y = op.y + cell;
      for (Index i = 0; i < length; i += kLanes)
        store(combined(kind, read(a, inner.a_stride, i), read(b, inner.b_stride, i)), y + i,
              length - i);
    });
  });
  return true;
}

// A reduction is cut into pieces at fixed terms. It is in floats within a piece, and in the
// operation's own total across pieces.
template <class Total>
class AxisReduction {
 public:
  AxisReduction(const ops::ReduceAxes<Total>& op, Workers& workers)
      : op_(op), workers_(workers), b_(op.b != nullptr ? static_cast<const float*>(op.b) : &kOne) {}

  // For an innermost axis that is reduced: each lane takes some of a result's terms.
  void along_runs() const {
    constexpr Index kPiece = 2048;
    const Index pieces = divide_up(op_.length(), kPiece);
    auto* totals = workers_.scratch().template take<Total>(op_.segments() * pieces);
    const Index grain = kTaskFloats / min(kPiece, op_.length());
    workers_.for_ranges(op_.segments() * pieces, grain, [&](Index begin, Index end) {
      for (Index task = begin; task < end; ++task)
        totals[task] = total_of(op_.kept.offsets(task / pieces), task % pieces * kPiece,
                                min(op_.length(), (task % pieces + 1) * kPiece));
    });
    finish(pieces, [&](Index segment, Index piece) { return totals[segment * pieces + piece]; });
  }

  // For an innermost axis that is kept: each lane has a result of its own.
  void across_runs() const {
    constexpr Index kPiece = 256;
    const Index pieces = divide_up(op_.length(), kPiece);
    const Index width = kTaskFloats / min<Index>(op_.length(), 16);
    const Index parts = divide_up(op_.segments(), width);
    const Slabs partial(workers_.scratch(), pieces, op_.segments());
    const Grid::Axis inner = op_.kept.inner();
    workers_.for_each(parts * pieces, [&](Index task, int /*thread*/) {
      const Index piece = task % pieces;
      const Index begin = task / pieces * width;
      const auto add_runs = [&](Index segment, Grid::Offsets first, Index length) CAFFE_INLINE {
        float* sums = partial[piece] + segment;
        std::fill_n(sums, length, kEmpty);
        for (Index t = piece * kPiece; t < min(op_.length(), (piece + 1) * kPiece); ++t) {
          const Grid::Offsets at = op_.reduced.offsets(t);
          const Run run{op_.a + first.a + at.a, b_ + first.b + at.b, inner, op_.sign};
          for (Index i = 0; i < length; i += kLanes)
            store(fold(load(sums + i), run.terms(i)), sums + i, length - i);
        }
      };
      for_runs(op_.kept, begin, min(op_.segments(), begin + width), add_runs);
    });
    finish(pieces, [&](Index segment, Index piece) { return Total{partial[piece][segment]}; });
  }

 private:
  static constexpr bool kIsSum = std::is_same_v<Total, double>;
  static constexpr float kEmpty = kIsSum ? 0 : -INFINITY;
  static constexpr float kOne = 1;

  struct Run {
    HWY_INLINE Vector terms(Index i) const {
      return hn::Mul(hn::Mul(read(a, axis.a_stride, i), read(b, axis.b_stride, i)), splat(sign));
    }

    const float *a, *b;
    Grid::Axis axis;
    float sign;
  };

  static HWY_INLINE Vector fold(Vector total, Vector terms) {
    return kIsSum ? hn::Add(total, terms) : max_or_nan(terms, total);
  }

  Total total_of(Grid::Offsets first, Index begin, Index end) const {
    Vector totals = splat(kEmpty);
    for_runs(op_.reduced, begin, end, [&](Index, Grid::Offsets at, Index length) CAFFE_INLINE {
      const Run run{op_.a + first.a + at.a, b_ + first.b + at.b, op_.reduced.inner(), op_.sign};
      for (Index i = 0; i < length; i += kLanes) {
        const auto wanted = hn::FirstN(kFloats, min(kLanes, length - i));
        totals = fold(totals, hn::IfThenElse(wanted, run.terms(i), splat(kEmpty)));
      }
    });
    if (kIsSum) return Total{hn::GetLane(hn::SumOfLanes(kFloats, totals))};
    const bool has_nan = !hn::AllTrue(kFloats, hn::Eq(totals, totals));
    return Total{has_nan ? NAN : hn::GetLane(hn::MaxOfLanes(kFloats, totals))};
  }

  template <class Piece>
  void finish(Index pieces, const Piece& piece_of) const {
    workers_.for_ranges(op_.segments(), kTaskFloats, [&](Index begin, Index end) {
      for (Index segment = begin; segment < end; ++segment) {
        Total total{};
        for (Index piece = 0; piece < pieces; ++piece) total += piece_of(segment, piece);
        op_.finish(segment, total);
      }
    });
  }

  const ops::ReduceAxes<Total>& op_;
  Workers& workers_;
  const float* b_;
};

template <class Total>
bool reduce(const ops::ReduceAxes<Total>& op, Workers& workers) {
  if (op.segments() == 0 || op.length() == 0) return false;
  const bool along = op.reduced.inner().a_stride == 1;
  if (!has_runs(along ? op.reduced : op.kept)) return false;
  const AxisReduction<Total> reduction(op, workers);
  along ? reduction.along_runs() : reduction.across_runs();
  return true;
}

void offer_broadcast(Device* device, Workers* workers) {
  offer(*device, *workers, combine);
  offer(*device, *workers, reduce<double>);
  offer(*device, *workers, reduce<ops::Greatest>);
}

}  // namespace
}  // namespace caffe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::cpu {

HWY_EXPORT(offer_broadcast);

void install_broadcast(Device& device, Workers& workers) {
  HWY_DYNAMIC_DISPATCH(offer_broadcast)(&device, &workers);
}

}  // namespace caffe::cpu
#endif
