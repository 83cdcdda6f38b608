// Depthwise convolution, its transpose, and its weight gradient.
#pragma once

#include "backend/cuda/kernels.hpp"
#include "backend/cuda/kernels/channel_sums.cuh"
#include "backend/cuda/kernels/windows.cuh"

namespace caffe::cuda {

/// A thread makes several pixels of a row, which share its loads of the filter.
template <class Form>
struct Depthwise : Kernel<DepthwisePass, WindowGrid> {
  static constexpr int kWidth = Form::kWidth;
  static constexpr int kPixels = kWidth == 8 ? 2 : 4;

  CAFFE_DEVICE void operator()() const {
    const int thread = block_index() * kThreads + thread_index();
    if (thread >= grid.threads) return;
    const Pixel32 p = grid.pixel(thread, kWidth);
    float sums[kPixels][kWidth] = {};
    gather(op->source, p, sums);

    const DepthwisePass pass = *op;
    float bias[kWidth];
    CAFFE_UNROLL
    for (int l = 0; l < kWidth; ++l) bias[l] = optional(pass.bias, p.channel + l, 0);
    CAFFE_UNROLL
    for (int k = 0; k < kPixels; ++k) {
      if (p.column + k * grid.span >= grid.columns.targets) break;
      CAFFE_UNROLL
      for (int l = 0; l < kWidth; ++l)
        sums[k][l] = known<ops::Curve::kNone>(pass.activation)(sums[k][l] + bias[l]);
      write_with_tail<Form>(pass.target, grid.target_offset(p) + k * grid.span * grid.channels,
                            sums[k], pass.tail);
    }
  }

  CAFFE_DEVICE void gather(ConstFloats source, const Pixel32& p,
                           float (&sums)[kPixels][kWidth]) const {
    constexpr int kAtOnce = min(kWidth, 4);
    const Slide& columns = grid.columns;
    const Walk first = columns.walk(p.column);
    const int apart = columns.walk(p.column + grid.span).source - first.source;
    for (Walk row = grid.rows.walk(p.row); row.tap < grid.rows.kernel; row.advance()) {
      if (!grid.rows.has(row.source)) continue;
      for (Walk column = first; column.tap < columns.kernel; column.advance()) {
        typename Form::Packet packets[kPixels] = {};
        CAFFE_UNROLL
        for (int k = 0, x = column.source; k < kPixels; ++k, x += apart) {
          if (columns.has(x)) packets[k] = Form::read(source, grid.source_offset(p, row.source, x));
        }
        const int tap = (row.tap * columns.kernel + column.tap) * grid.channels + p.channel;
        const auto* filter = reinterpret_cast<const Packed<float, kAtOnce>*>(
            static_cast<const float*>(scratch) + tap);
        CAFFE_UNROLL
        for (int part = 0; part < kWidth / kAtOnce; ++part) {
          const Packed<float, kAtOnce> weights = filter[part];
          CAFFE_UNROLL
          for (int i = 0; i < kPixels * kAtOnce; ++i) {
            const int l = part * kAtOnce + i % kAtOnce;
            sums[i / kAtOnce][l] += weights.values[i % kAtOnce] * Form::at(packets[i / kAtOnce], l);
          }
        }
      }
    }
  }
};

// The weight gradient is a channel sum for each tap. A sample of its tiling is a patch of taps.
constexpr int kPatchSide = 3;
constexpr int kPatchTaps = kPatchSide * kPatchSide;

struct GradientGrid {
  Tiling tiling;
  WindowGrid window;
  Divisor patches_across;
};

template <class Form>
struct SumTaps : Kernel<ops::ConvolutionWeightGradient, GradientGrid> {
  static constexpr int kWidth = Form::kWidth;
  static constexpr int kBlocksToFit = 2;  // for 36 sums, and the loads of all their terms
  using Shared = BlockSums<kWidth, kPatchTaps>;

  CAFFE_DEVICE void operator()(Shared& shared) const {
    const Tiling::Place place = grid.tiling.place(kWidth);
    int top = place.sample;
    const int left = grid.patches_across.split(top);
    const ConstFloats x = op->x;
    const ConstFloats dy = op->dy;
    float sums[kWidth][kPatchTaps] = {};
    for (int i = place.row; !place.idle && i < grid.tiling.rows; i += grid.tiling.row_step()) {
      Pixel32 p{i, place.channel};
      p.column = grid.window.span.split(p.image);
      p.row = grid.window.rows.targets.split(p.image);
      add_pixel(x, Form::read(dy, i * grid.tiling.channels + p.channel), p, top * kPatchSide,
                left * kPatchSide, sums);
    }
    shared.hand_on(grid.tiling, place, sums, static_cast<float*>(scratch));
  }

  // Taps beyond the filter are summed too, and dropped at the end.
  CAFFE_DEVICE void add_pixel(ConstFloats x, const typename Form::Packet& dy, const Pixel32& p,
                              int top, int left, float (&sums)[kWidth][kPatchTaps]) const {
    const Slide& rows = grid.window.rows;
    const Slide& columns = grid.window.columns;
    typename Form::Packet packets[kPatchTaps] = {};
    CAFFE_UNROLL
    for (int tap = 0; tap < kPatchTaps; ++tap) {
      const int row = p.row * rows.stride - rows.pad + (top + tap / kPatchSide) * rows.dilation;
      const int column =
          p.column * columns.stride - columns.pad + (left + tap % kPatchSide) * columns.dilation;
      if (rows.has(row) && columns.has(column))
        packets[tap] = Form::read(x, grid.window.source_offset(p, row, column));
    }
    CAFFE_UNROLL
    for (int i = 0; i < kWidth * kPatchTaps; ++i) {
      const int l = i % kWidth;
      sums[l][i / kWidth] += Form::at(dy, l) * Form::at(packets[i / kWidth], l);
    }
  }
};

/// Its results are [patch][channel][tap of the patch].
struct TapRule : SumRule<ops::ConvolutionWeightGradient> {
  static CAFFE_DEVICE void finish(const Op& op, int result, const double* totals) {
    const auto channels = static_cast<int>(op.geometry.groups);
    const auto height = static_cast<int>(op.geometry.rows.kernel);
    const auto width = static_cast<int>(op.geometry.columns.kernel);
    const int across = (width + kPatchSide - 1) / kPatchSide;
    const int patch = result / kPatchTaps / channels;
    const int ky = patch / across * kPatchSide + result % kPatchTaps / kPatchSide;
    const int kx = patch % across * kPatchSide + result % kPatchSide;
    if (ky < height && kx < width)
      op.finish((result / kPatchTaps % channels * height + ky) * width + kx, totals[0]);
  }
};

bool suits_depthwise_kernels(const ops::ConvolutionGeometry& g) {
  return g.groups == g.inputs && g.groups == g.outputs && WindowGrid::suits(g) &&
         fits_32_bits(g.weights().count() * kPatchTaps * kWarp);
}

void enqueue_depthwise(Queue& queue, const DepthwisePass& pass, Index filter_offset) {
  const ops::ConvolutionGeometry& g = pass.geometry;
  const Index targets = (pass.transposed ? g.x() : g.y()).count();
  Effects effects;
  effects.reads(pass.source, (pass.transposed ? g.y() : g.x()).count()).reads(pass.bias, g.groups);
  reading(effects, pass.tail, targets).writes(pass.target, targets);
  with_form(g.groups, {pass.source, pass.target, pass.tail.addend, pass.tail.sign}, [&](auto form) {
    using K = Depthwise<decltype(form)>;
    const WindowGrid grid(g, pass.transposed, K::kWidth, K::kPixels);
    enqueue<K>(queue, pass, grid, divide_up(grid.threads, K::kThreads), effects,
               {Context::kFilters, filter_offset, g.weights().count() * Index{sizeof(float)}});
    return true;
  });
}

void enqueue_depthwise_gradient(Queue& queue, const ops::ConvolutionWeightGradient& op) {
  const ops::ConvolutionGeometry& g = op.geometry;
  const Index across = divide_up(g.columns.kernel, kPatchSide);
  const Rows all{across * divide_up(g.rows.kernel, kPatchSide), g.y().count() / g.groups, g.groups};
  Effects summing;
  Effects finishing;
  summing.reads(op.x, g.x().count()).reads(op.dy, g.y().count());
  finishing.writes(op.gradient, g.weights().count());
  with_form<4>(g.groups, {op.x, op.dy}, [&](auto form) {
    const GradientGrid grid{tiling_for_sums(all, form.kWidth), {g, false, form.kWidth}, across};
    return enqueue_sums<SumTaps<decltype(form)>, TapRule>(
        queue, op, grid, grid.tiling, all.samples * g.groups * kPatchTaps, summing, finishing);
  });
}

}  // namespace caffe::cuda
