// Both gradients of a depthwise convolution in one pass. A pixel of dx and the weight gradient's
// terms for that pixel of x need the same few pixels of dy. So x is read once, with no halo, and
// the prologue and its gradient's sums are done in registers.
#include <algorithm>

#include "backend/cpu/kernels.hpp"
#include "backend/cpu/prologue_kernel.hpp"
#include "backend/cpu/tail_kernel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/depthwise/backward.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/depthwise/groups-inl.hpp"
#include "backend/cpu/depthwise/stencil-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {
namespace {

// Sums move from floats to doubles after so many pixels, or rounding errors would grow.
constexpr Index kPixelsInFloats = 2048;

// What one row of x needs.
struct Line {
  const float* x;
  float* dx;
  const float* weights;
  Index channels, vector_weights, dy_columns;
  ops::Prologue prologue;
  ops::GradientTail tail;
  ops::NormalizedGradient normalized;  // its x is null if its sums are not wanted

  Index offset;                    // in x and dx
  std::span<const StencilRow> dy;  // the last one is the newest
  float *weight_sums, *gradient_sums, *product_sums;
};

template <int kTaps, int kStride, int kPixels>
HWY_NOINLINE void backward_block(const Line& line, Index first) {
  const Index channels = line.channels;
  const Stencil<kTaps, kStride, kPixels, true> stencil(first, kTaps / 2, line.dy_columns, channels);
  const Index corner = line.offset + first * channels;
  const float* newest =
      line.dy.empty() ? line.x : line.dy.back().source + first / kStride * channels;
  for (Index c = 0, w = 0; c < channels; c += kLanes, w += line.vector_weights) {
    // A block's pixels are consecutive, so this asks for a later block in the order of memory.
    const Index ahead = kPageFloats + (channels + c) * kPixels;
    prefetch_vectors<kPixels>(line.x + corner + ahead);
    prefetch_vectors<kPixels>(line.dx + corner + ahead);
    prefetch_vectors<divide_up(kPixels, kStride)>(newest + ahead / kStride);

    Vector values[kPixels];
    const Walk x(line.x + corner + c, channels);
    unrolled<kPixels>([&](int i) CAFFE_INLINE { values[i] = load(x(i)); });
    if (line.prologue.affine.scale != nullptr) apply_prologue(line.prologue, values, c);
    for (const StencilRow& row : line.dy)
      stencil.correlate(row.source + c, values, line.weight_sums + w + row.taps);

    unrolled<kPixels>([&](int i) CAFFE_INLINE { values[i] = splat(0); });
    for (const StencilRow& row : line.dy)
      stencil.convolve(row.source + c, line.weights + w + row.taps, values);
    if (!line.tail.empty()) {
      const Index step = hide_from_optimizer(channels);
      apply_tail(line.tail, values, [&](int i) CAFFE_INLINE { return corner + c + i * step; });
    }
    if (line.normalized.x != nullptr) {
      const Walk normalized(line.normalized.x + corner + c, channels);
      add_gradient_sums<kPixels>(
          line.normalized, c, [&](int i) CAFFE_INLINE { return load(normalized(i)); },
          [&](int i) CAFFE_INLINE { return values[i]; }, line.gradient_sums, line.product_sums);
    }
    store_each(values, Walk(line.dx + corner + c, channels), channels - c);
  }
}

template <int kTaps, int kStride>
void backward_row(const Line& line, Index columns) {
  const auto block = [&](auto size, Index first) {
    backward_block<kTaps, kStride, size>(line, first);
  };
  if constexpr (kStride == 1) {
    for_even_blocks<kStencilPixels>(columns, block);
  } else {
    for_blocks<8>(0, columns, block);
  }
}

// For each partition of the rows: the sums for each packed weight, and then two for each channel.
class Sums {
 public:
  Sums(Scratch& scratch, Index partitions, Index floats)
      : partitions_(partitions),
        floats_(floats),
        recent_(scratch, partitions, floats),
        totals_(scratch.take<double>(partitions * floats)) {}

  float* start(Index partition) const {
    std::fill_n(totals_ + partition * floats_, floats_, 0.0);
    std::fill_n(recent_[partition], floats_, 0.0F);
    return recent_[partition];
  }
  void flush(Index partition) const {
    for (Index i = 0; i < floats_; ++i)
      totals_[partition * floats_ + i] += std::exchange(recent_[partition][i], 0.0F);
  }
  double total(Index i) const {
    double sum = 0;
    for (Index partition = 0; partition < partitions_; ++partition)
      sum += totals_[partition * floats_ + i];
    return sum;
  }

 private:
  Index partitions_, floats_;
  Slabs recent_;
  double* totals_;
};

Line common_to_lines(const ops::ConvolutionBackward& op, Scratch& scratch) {
  const ops::ConvolutionGeometry& g = op.weights.geometry;
  const ops::ConvolutionTail& tail = op.data.tail;
  Line line{.x = op.weights.x,
            .dx = op.data.convolve.x,
            .weights = packed_in_lanes(ConvArgs(op.data), scratch),
            .channels = g.inputs,
            .vector_weights = g.taps() * kLanes,
            .dy_columns = g.columns.output,
            .prologue = completed(op.weights.prologue, g.inputs, scratch)};
  if (tail.gradient) line.tail = tail.gradient->tail;
  if (tail.gradient_sums) {
    line.normalized = tail.gradient_sums->gradient;
    line.normalized.affine = completed(line.normalized.affine, g.inputs, scratch);
  }
  return line;
}

bool backward(const ops::ConvolutionBackward& op, Workers& workers) {
  const ops::ConvolutionGeometry& g = op.weights.geometry;
  if (g.layout != Layout::kChannelsLast || !suits_stencil(g) ||
      g.columns.pad != g.columns.kernel / 2)
    return false;
  const LaneOrder order(g);
  const Index pitch = round_up(g.inputs, kLanes);
  const Index lines = g.images * g.rows.input;
  const Index partitions = workers.partitions(lines);
  const Sums sums(workers.scratch(), partitions, order.floats() + 2 * pitch);
  const Line common = common_to_lines(op, workers.scratch());
  const auto compute =
      for_stencil(g.columns, [](auto taps, auto stride) { return &backward_row<taps, stride>; });

  workers.for_each(partitions, [&](Index partition, int /*thread*/) {
    Line line = common;
    line.weight_sums = sums.start(partition);
    line.gradient_sums = line.weight_sums + order.floats();
    line.product_sums = line.gradient_sums + pitch;
    const Index end = (partition + 1) * lines / partitions;
    for (Index number = partition * lines / partitions; number < end; ++number) {
      std::array<StencilRow, kTallestStencil> rows{};
      std::size_t count = 0;
      for (Index tap = g.rows.kernel - 1; tap >= 0; --tap) {
        const Index row = g.rows.reader(number % g.rows.input, tap);
        if (row >= 0)
          rows.at(count++) = {op.weights.dy + g.y().offset(number / g.rows.input, 0, row, 0),
                              tap * g.columns.kernel * kLanes};
      }
      line.offset = number * g.columns.input * g.inputs;
      line.dy = std::span(rows).first(count);
      compute(line, g.columns.input);
      if ((end - 1 - number) % divide_up(kPixelsInFloats, g.columns.input) == 0)
        sums.flush(partition);
    }
  });

  order.for_weights([&](Index at, Index input, Index output, Index tap) {
    op.weights.gradient[order.stored(input, output, tap)] += static_cast<float>(sums.total(at));
  });
  for (Index c = 0; op.data.tail.gradient_sums && c < g.inputs; ++c)
    op.data.tail.gradient_sums->finish(
        c, {sums.total(order.floats() + c), sums.total(order.floats() + pitch + c)});
  if (op.bias)
    BiasSums::add_all(
        GradientArgs(ops::ConvolutionGradients{.weights = op.weights, .bias = *op.bias}), workers);
  return true;
}

void offer_depthwise_backward(Device* device, Workers* workers) {
  offer(*device, *workers, backward);
}

}  // namespace
}  // namespace caffe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::cpu {

HWY_EXPORT(offer_depthwise_backward);

void install_depthwise_backward(Device& device, Workers& workers) {
  HWY_DYNAMIC_DISPATCH(offer_depthwise_backward)(&device, &workers);
}

}  // namespace caffe::cpu
#endif
