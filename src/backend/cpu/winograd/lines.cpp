// The matrices are constants and the loops over them unroll, so their zeros and ones cost nothing.
#include "backend/cpu/winograd/lines.hpp"

#include <algorithm>

#include "backend/cpu/winograd/matrices.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/winograd/lines.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {
namespace {

// One row of the matrix times `values`. The sum starts from the end that holds a 1, which saves a
// multiplication.
template <const auto& kMatrix, int kLength>
HWY_INLINE Vector row_times(int row, const Vector (&values)[kLength]) {
  Vector sum = splat(0);
  bool started = false;
#pragma GCC unroll 8
  for (int step = 0; step < kLength; ++step) {
    const int k = kMatrix.at[row][0] == 1 ? step : kLength - 1 - step;
    const auto factor = static_cast<float>(kMatrix.at[row][k]);
    if (factor == 0) continue;
    if (!started) {
      sum = factor == 1 ? values[k] : hn::Mul(splat(factor), values[k]);
    } else {
      sum = factor == 1 ? hn::Add(sum, values[k]) : hn::MulAdd(splat(factor), values[k], sum);
    }
    started = true;
  }
  return sum;
}

template <int kPairs>
HWY_INLINE void butterflies(Vector* values) {
#pragma GCC unroll 3
  for (int i = 0; i < 2 * kPairs; i += 2) {
    const Vector difference = hn::Sub(values[i], values[i + 1]);
    values[i] = hn::Add(values[i], values[i + 1]);
    values[i + 1] = difference;
  }
}

template <const auto& kMatrix>
HWY_INLINE void transform_vector(const winograd::Lines& lines, Index from, Index to, Index lanes) {
  Vector in[kMatrix.kColumns];
  Vector out[kMatrix.kRows];
#pragma GCC unroll 8
  for (int j = 0; j < kMatrix.kColumns; ++j) in[j] = load(lines.from[j] + from);
  butterflies<kMatrix.kPairsBefore>(in);
#pragma GCC unroll 8
  for (int i = 0; i < kMatrix.kRows; ++i) out[i] = row_times<kMatrix>(i, in);
  butterflies<kMatrix.kPairsAfter>(out);
#pragma GCC unroll 8
  for (int i = 0; i < kMatrix.kRows; ++i) store(out[i], lines.to[i] + to, lanes);
}

template <const auto& kMatrix>
void transform_lines(const winograd::Lines& given) {
  const winograd::Lines lines = given;  // vector stores may alias anything but a local
  for (Index repeat = 0; repeat < lines.count; ++repeat) {
    Index from = lines.from_offsets[repeat];
    Index to = lines.to_offsets[repeat];
    const Index end = to + lines.width;
    for (; to + kLanes <= end; from += kLanes, to += kLanes) {
      transform_vector<kMatrix>(lines, hide_from_optimizer(from), hide_from_optimizer(to), kLanes);
    }
    if (to < end) transform_vector<kMatrix>(lines, from, to, end - to);
  }
}

template <const auto& kMatrix>
constexpr winograd::LineTransform kLineTransform{std::size(kMatrix.at[0]), std::size(kMatrix.at),
                                                 transform_lines<kMatrix>};

template <class M>
constexpr winograd::LineTransforms kLineTransforms{
    kLineTransform<M::kInput>, kLineTransform<M::kFilter>, kLineTransform<M::kOutputGradient>,
    kLineTransform<M::kOutput>, kLineTransform<M::kFilterGradient>};

template <int kTaps = 2, int kTile = winograd::kLargestSide + 1 - kTaps>
winograd::LineTransforms find_transforms(int tile, int taps) {
  if constexpr (kTile > 2) {
    if (taps > kTaps) return find_transforms<kTaps + 1>(tile, taps);
    if (tile < kTile) return find_transforms<kTaps, kTile - 1>(tile, taps);
  }
  return kLineTransforms<winograd::Matrices<kTile, kTaps>>;
}

void choose_transforms(int tile, int taps, winograd::LineTransforms* chosen) {
  *chosen = taps == 1 ? kLineTransforms<winograd::Matrices<1, 1>> : find_transforms(tile, taps);
}

}  // namespace
}  // namespace caffe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::cpu {

HWY_EXPORT(choose_transforms);

winograd::LineTransforms winograd::line_transforms(int tile, int taps) {
  LineTransforms chosen{};
  HWY_DYNAMIC_DISPATCH(choose_transforms)(tile, taps, &chosen);
  return chosen;
}

}  // namespace caffe::cpu
#endif
