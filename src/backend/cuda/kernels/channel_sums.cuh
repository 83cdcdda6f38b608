// Sums over each channel, in two launches. In the first, each block sums its rows in float32. In
// the second, a warp adds the blocks' sums for a channel in float64, and finishes the operation.
#pragma once

#include "backend/cuda/kernels/tiling.cuh"
#include "core/device.hpp"
#include "ops/pooling.hpp"

namespace caffe::cuda {

/// A block's way of handing its threads' sums on. They go to [sample][channel][sum][slice].
template <int kWidth, int kSums>
struct BlockSums {
  float sums[kWidth * kSums][Tiling::kThreads + 1];  // which spreads a column over the banks

  CAFFE_DEVICE void hand_on(const Tiling& t, const Tiling::Place& p,
                            const float (&own)[kWidth][kSums], float* partial) {
    CAFFE_UNROLL
    for (int i = 0; i < kWidth * kSums; ++i) sums[i][thread_index()] = own[i / kSums][i % kSums];
    barrier();
    const int count = min(t.across * kWidth, t.channels - p.first_channel) * kSums;
    const int first = (p.sample * t.channels + p.first_channel) * kSums;
    for (int i = thread_index(); i < count; i += Tiling::kThreads) {
      const float* column = &sums[i % (kWidth * kSums)][i / (kWidth * kSums)];
      float total = 0;
      for (int row = 0; row < t.down; ++row, column += t.across) total += *column;
      partial[(first + i) * t.slices + p.slice] = total;
    }
  }
};

template <class R, class Form>
struct SumChannels : Kernel<typename R::Op, Tiling> {
  using Op = typename R::Op;
  static constexpr int kWidth = Form::kWidth;
  static constexpr int kInputs = decltype(R::inputs(Op()))::kCount;
  static constexpr int kRows =
      kInputs == 1 ? 4 : kRowsInFlight<Form, kInputs> + (R::kStores ? 0 : 1);
  using Shared = BlockSums<kWidth, R::kSums>;

  CAFFE_DEVICE void operator()(Shared& shared) const {
    const Tiling& t = this->grid;
    const Tiling::Place p = t.place(kWidth);
    float sums[kWidth][R::kSums] = {};
    if (!p.idle) add_rows(p, sums);
    shared.hand_on(t, p, sums, static_cast<float*>(this->scratch));
  }

  // From the last row to the first: the kernel before has left the last ones in the cache, and the
  // one after will want the first.
  CAFFE_DEVICE void add_rows(const Tiling::Place& p, float (&sums)[kWidth][R::kSums]) const {
    const Tiling& t = this->grid;
    const Op op = *this->op;
    decltype(R::coefficients(op, 0, 0)) k[kWidth];
    const int first = p.sample * t.rows * t.channels + p.channel;
    CAFFE_UNROLL
    for (int l = 0; l < kWidth; ++l)
      k[l] = R::coefficients(op, p.sample * t.channels + p.channel + l, first + l);
    const int step = t.row_step();
    const int pitch = R::pitch(op, t.channels);
    const int last = t.last_turn + p.row;
    for (int start = last < t.rows ? last : last - step; start >= 0; start -= kRows * step) {
      Loaded<Form, kInputs> loaded[kRows];
      CAFFE_UNROLL
      for (int r = 0, row = start; r < kRows; ++r, row -= step) {
        if (row >= 0) loaded[r].read(R::inputs(op), first + row * pitch, first + row * t.channels);
      }
      CAFFE_UNROLL
      for (int r = 0, row = start; r < kRows; ++r, row -= step) {
        if (row >= 0) add_row(op, loaded[r], k, first + row * t.channels, sums);
      }
    }
  }

  template <class Coefficients>
  static CAFFE_DEVICE void add_row(const Op& op, const Loaded<Form, kInputs>& loaded,
                                   const Coefficients& k, int offset,
                                   float (&sums)[kWidth][R::kSums]) {
    if constexpr (R::kStores) {
      float values[kWidth];
      CAFFE_UNROLL
      for (int l = 0; l < kWidth; ++l) sums[l][0] += values[l] = R::value(op, loaded.at(l).values);
      Form::write(R::output(op), offset, values);
    } else {
      CAFFE_UNROLL
      for (int l = 0; l < kWidth; ++l) R::add(op, loaded.at(l).values, k[l], sums[l]);
    }
  }
};

struct FinishingGrid {
  int results, slices;
};

template <class R>
struct FinishSums : Kernel<typename R::Op, FinishingGrid> {
  static constexpr int kThreads = 4 * kWarp;
  static constexpr int kBlocksToFit = 8;
  struct Shared {};  // its threads meet only in shuffles

  CAFFE_DEVICE void operator()(Shared& /*none*/) const {
    const auto [results, slices] = this->grid;
    const int result = (block_index() * kThreads + thread_index()) / kWarp;
    const int lane = thread_index() % kWarp;
    if (result >= results) return;
    const int first = result * R::kSums * slices;
    const float* partial = static_cast<const float*>(this->scratch) + first;
    constexpr int kAtOnce = 8;
    double totals[R::kSums] = {};
    for (int start = lane; start < slices; start += kAtOnce * kWarp) {
      CAFFE_UNROLL
      for (int i = 0; i < kAtOnce * R::kSums; ++i) {
        const int slice = start + i / R::kSums * kWarp;
        totals[i % R::kSums] += slice < slices ? partial[i % R::kSums * slices + slice] : 0;
      }
    }
    const typename R::Op op = *this->op;  // any earlier, it would not fit the registers
    for (double& total : totals) total = warp_sum(total);
    if (lane == 0) R::finish(op, result, totals);
  }
};

inline Tiling tiling_for_sums(const Rows& all, int width) {
  return {all, width, width == 1 ? kWarp : 16, 4, 512};
}

/// Queues `First`, and the launch that finishes its `results` by rule R.
template <class First, class R>
bool enqueue_sums(Queue& queue, const typename R::Op& op, const typename First::Grid& grid,
                  const Tiling& tiling, Index results, const Effects& reading,
                  const Effects& finishing) {
  const ScratchUse partial{Context::kPartialSums, 0,
                           results * R::kSums * tiling.slices * Index{sizeof(float)}};
  queue.release_conflicts(finishing);  // or that could come between the two, and use the scratch
  enqueue<First>(queue, op, grid, tiling.blocks(), reading, partial);
  enqueue<FinishSums<R>>(queue, op, {to_int(results), tiling.slices},
                         divide_up(results * kWarp, FinishSums<R>::kThreads), finishing, partial);
  return true;
}

inline bool can_sum(const Rows& all) {
  return fits_32_bits(all.count()) && fits_32_bits(all.samples * all.channels * kWarp);
}

template <class R>
bool run_sums(Queue& queue, const typename R::Op& op) {
  const Rows all = R::rows(op);
  if (!can_sum(all)) return false;
  const Index pitch = R::pitch(op, to_int(all.channels));
  Effects reading = reading_all(R::inputs(op), all, pitch);
  Effects finishing = reading;
  R::declare(op, all.samples * all.channels, reading, finishing);
  return with_form<R::kBfloat16s>(
      std::gcd(all.channels, pitch), R::inputs(op), R::output(op), [&](auto form) {
        const Tiling tiling = tiling_for_sums(all, form.kWidth);
        return enqueue_sums<SumChannels<R, decltype(form)>, R>(
            queue, op, tiling, tiling, all.samples * all.channels, reading, finishing);
      });
}

// ---- The rules. `coefficients` gets a channel, and the offset of that channel's first value.

template <class OpType>
struct SumRule {
  using Op = OpType;
  static constexpr int kSums = 1;
  static constexpr int kBfloat16s = 8;
  /// Then it has `value` in place of `add`, and each term goes to the output too.
  static constexpr bool kStores = false;

  static Rows rows(const Op& op) { return Rows::of(op.view); }
  static CAFFE_HOST_DEVICE Floats output(const Op& /*op*/) { return nullptr; }
  static CAFFE_HOST_DEVICE int pitch(const Op& /*op*/, int channels) { return channels; }
  static CAFFE_DEVICE int coefficients(const Op& /*op*/, int /*channel*/, int /*first*/) {
    return 0;
  }
  static CAFFE_DEVICE void finish(const Op& op, int c, const double* totals) {
    op.finish(c, totals[0]);
  }
};

struct PlainSumRule : SumRule<ops::ChannelSum> {
  static CAFFE_HOST_DEVICE Inputs<2> inputs(const Op& op) { return {{op.a, op.b}}; }
  static void declare(const Op& op, Index n, Effects&, Effects& finishing) {
    finishing.writes(op.sums, n);
  }
  static CAFFE_DEVICE void add(const Op& op, const float* in, int, float* sums) {
    sums[0] += op.b != nullptr ? in[0] * in[1] : in[0];
  }
};

struct SlopeSumRule : SumRule<ops::SlopeGradient> {
  static CAFFE_HOST_DEVICE Inputs<2> inputs(const Op& op) { return {{op.x, op.dy}}; }
  static void declare(const Op& op, Index n, Effects&, Effects& finishing) {
    finishing.writes(op.gradient, n);
  }
  static CAFFE_DEVICE void add(const Op&, const float* in, int, float* sums) {
    sums[0] += in[1] * min(in[0], 0.0F);
  }
};

/// Global pooling.
struct AverageRule : SumRule<ops::AveragePool> {
  static Rows rows(const Op& op) {
    const ImageView x = op.geometry.x();
    return {x.images, x.rows * x.columns, x.channels};
  }
  static CAFFE_HOST_DEVICE Inputs<1> inputs(const Op& op) { return {{op.x}}; }
  static void declare(const Op& op, Index n, Effects&, Effects& finishing) {
    finishing.writes(op.y, n);
  }
  static CAFFE_DEVICE void add(const Op&, const float* in, int, float* sums) { sums[0] += in[0]; }
  static CAFFE_DEVICE void finish(const Op& op, int c, const double* totals) {
    op.y[c] = static_cast<float>(totals[0]) * op.geometry.average_weight(0, 0);
  }
};

/// The factors are optional.
struct MomentsRule : SumRule<ops::BatchFactors> {
  static constexpr int kSums = 2;

  static Rows rows(const Op& op) { return Rows::of(op.moments.view); }
  static CAFFE_HOST_DEVICE Inputs<1> inputs(const Op& op) { return {{op.moments.x}}; }
  static void declare(const Op& op, Index n, Effects&, Effects& finishing) {
    const ops::NormalizingFactors& f = op.factors;
    finishing.writes(op.moments.mean, n).writes(op.moments.variance, n).reads(f.gamma, n);
    finishing.writes(f.center, n).writes(f.inverse_deviation, n).writes(f.scale, n);
  }
  static CAFFE_DEVICE float coefficients(const Op& op, int, int first) {
    return op.moments.x[first];
  }
  static CAFFE_DEVICE void add(const Op&, const float* in, float pivot, float* sums) {
    const float difference = in[0] - pivot;
    sums[0] += difference;
    sums[1] += difference * difference;
  }
  static CAFFE_DEVICE void finish(const Op& op, int c, const double* totals) {
    op.moments.finish(c, {totals[0], totals[1]});
    if (c < op.factors.count) op.factors(c);
  }
};

/// The parameters' gradients are optional.
template <ops::Curve kCurve>
struct GradientSumsRule : SumRule<ops::BatchNormGradientSums> {
  static constexpr int kSums = 2;
  static constexpr int kBfloat16s = 4;

  static Rows rows(const Op& op) { return Rows::of(op.sums.view); }
  static CAFFE_HOST_DEVICE Inputs<2> inputs(const Op& op) {
    return {{op.sums.gradient.x, op.sums.gradient.dy}};
  }
  static void declare(const Op& op, Index n, Effects& summing, Effects& finishing) {
    reading(summing, op.sums.gradient.affine, n);
    finishing.reads(op.sums.gradient.inverse_deviation, n)
        .writes(op.sums.dbeta, n)
        .writes(op.sums.dgamma, n);
    finishing.writes(op.parameters.beta_gradient, n).writes(op.parameters.gamma_gradient, n);
  }
  static CAFFE_DEVICE AffineAt coefficients(const Op& op, int c, int) {
    return AffineAt::channel(op.sums.gradient.affine, c);
  }
  static CAFFE_DEVICE void add(const Op& op, const float* in, const AffineAt& affine, float* sums) {
    const float g = known<kCurve>(op.sums.gradient.activation).backward(affine(in[0]), in[1]);
    sums[0] += g;
    sums[1] += g * (in[0] - affine.center);
  }
  static CAFFE_DEVICE void finish(const Op& op, int c, const double* totals) {
    op.sums.finish(c, {totals[0], totals[1]});
    op.parameters(c);
  }
};

template <class R>
void offer_sums(Device& device, Queue& queue) {
  device.prefer<typename R::Op>(
      [&queue](const typename R::Op& op) { return run_sums<R>(queue, op); });
}

inline void install_channel_sums(Device& device, Queue& queue) {
  offer_sums<PlainSumRule>(device, queue);
  offer_sums<SlopeSumRule>(device, queue);
  offer_sums<MomentsRule>(device, queue);
  const auto gradient_sums = [&queue](const ops::BatchNormGradientSums& op) {
    return with_curve(op.sums.gradient.activation, [&](auto curve) {
      return run_sums<GradientSumsRule<decltype(curve)::value>>(queue, op);
    });
  };
  device.prefer<ops::BatchNormGradientSums>(gradient_sums);
  device.prefer<ops::ChannelMoments>([&queue](const ops::ChannelMoments& op) {
    return run_sums<MomentsRule>(queue, {{}, op, {}});
  });
  device.prefer<ops::NormalizedGradientSums>(
      [gradient_sums](const ops::NormalizedGradientSums& op) {
        return gradient_sums({{}, op, {}});
      });
}

}  // namespace caffe::cuda
