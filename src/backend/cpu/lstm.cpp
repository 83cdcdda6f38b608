// An LSTM's loop over time. The recurrent weights are packed once for all steps, and a task takes
// a block of units for some of the streams, from the product through to the activations.
#include <algorithm>

#include "backend/cpu/gemm_microkernel.hpp"
#include "backend/cpu/kernels.hpp"
#include "ops/recurrence.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/lstm.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {
namespace {

// Weights up to this size stay in every core's own cache.
constexpr Index kCachedWeights = Index{1} << 16;

HWY_INLINE Vector sigmoid_derivative(Vector y) { return hn::NegMulAdd(y, y, y); }
HWY_INLINE Vector tanh_derivative(Vector y) { return hn::NegMulAdd(y, y, splat(1)); }

struct Block {
  Index first_stream, streams, first_unit, units;
};

// Calls `work(iteration, block, thread)` for each iteration in order, and for blocks that cover the
// state. With small weights, each thread takes its own streams through all iterations, without
// synchronizing.
template <class Work>
void for_each_time_step(const ops::Recurrence& r, Index iterations, Index block_units,
                        Workers& workers, const Work& work) {
  const Index columns = divide_up(r.units, block_units);
  const bool independent = r.width() * r.units <= kCachedWeights;
  const Index height =
      divide_up(r.streams, independent ? workers.threads() : divide_up(workers.threads(), columns));
  const Index bands = divide_up(r.streams, height);
  const auto block = [&](Index band, Index column) {
    return Block{band * height, min(height, r.streams - band * height), column * block_units,
                 min(block_units, r.units - column * block_units)};
  };
  if (independent) {
    return workers.for_each(bands, [&](Index band, int thread) {
      for (Index i = 0; i < iterations * columns; ++i)
        work(i / columns, block(band, i % columns), thread);
    });
  }
  for (Index iteration = 0; iteration < iterations; ++iteration) {
    workers.for_each(bands * columns, [&](Index task, int thread) {
      work(iteration, block(task % bands, task / bands), thread);
    });
  }
}

// Applies the gates to a block. `sums` is [stream][gate][lane].
void activate(const ops::Recur& op, Index step, const Block& block, const float* sums) {
  const ops::Recurrence r = op.r;
  for (Index stream = block.first_stream; stream < block.first_stream + block.streams; ++stream) {
    const Index row = step * r.streams + stream;
    float* gates = r.gates + row * r.width() + block.first_unit;
    const float* offsets = op.offsets + stream * op.offset_stride + block.first_unit;
    Vector g[4];
#pragma GCC unroll 4
    for (int k = 0; k < 4; ++k, sums += kLanes) {
      const Vector sum =
          hn::Add(hn::Add(load(gates + k * r.units), load(sums)), load(offsets + k * r.units));
      g[k] = k < 3 ? sigmoid(sum) : tanh(sum);
    }
#pragma GCC unroll 4
    for (int k = 0; k < 4; ++k) store(g[k], gates + k * r.units, block.units);
    const Index at = row * r.units + block.first_unit;
    const Index next = at + r.streams * r.units;
    const Vector cell =
        hn::MulAdd(hn::Mul(splat(r.kept(row)), g[1]), load(r.cells + at), hn::Mul(g[0], g[3]));
    const Vector y = hn::Mul(g[2], tanh(cell));
    store(cell, r.cells + next, block.units);
    store(y, op.y + at, block.units);
    store(hn::Mul(splat(r.kept(row + r.streams)), y), r.hidden + next, block.units);
  }
}

bool recur(const ops::Recur& op, Workers& workers) {
  const ops::Recurrence& r = op.r;
  if (!r.gated) return false;
  Scratch& scratch = workers.scratch();
  const GemmMicrokernel kernel = gemm_microkernel();
  const Index blocks = divide_up(r.units, kLanes);
  const PackedMatrices weights(scratch, kernel, blocks, r.units, 4 * kLanes);
  workers.for_each(blocks, [&](Index block, int /*thread*/) {
    for (Index gate = 0; gate < 4; ++gate) {
      const Index lanes = min(kLanes, r.units - block * kLanes);
      const float* from = r.weights + (gate * r.units + block * kLanes) * r.units;
      float* to = weights.at(block, 0, gate * kLanes);
      for (Index k = 0; k < r.units; ++k, to += weights[block].row_stride) {
        store(splat(0), to);
        for (Index lane = 0; lane < lanes; ++lane) to[lane] = from[lane * r.units + k];
      }
    }
  });

  const Slabs sums(scratch, workers.threads(), r.streams * 4 * kLanes);
  const Index* hidden_rows = multiples(scratch, r.streams, r.units);
  const Index* sum_rows = multiples(scratch, r.streams, 4 * kLanes);
  const Index* depths = multiples(scratch, r.units, 1);
  for_each_time_step(r, r.steps, kLanes, workers, [&](Index step, const Block& block, int thread) {
    kernel.multiply({.rows = block.streams,
                     .columns = 4 * kLanes,
                     .depth = r.units,
                     .a = r.hidden + (step * r.streams + block.first_stream) * r.units,
                     .a_rows = hidden_rows,
                     .a_depths = depths,
                     .b = weights[block.first_unit / kLanes],
                     .c = sums[thread],
                     .c_rows = sum_rows});
    activate(op, step, block, sums[thread]);
  });
  return true;
}

void differentiate(const ops::RecurBackward& op, Index step, const Block& block) {
  const ops::Recurrence r = op.r;
  const Index end = block.first_unit + block.units;
  for (Index stream = block.first_stream; stream < block.first_stream + block.streams; ++stream) {
    const Index row = step * r.streams + stream;
    for (Index unit = block.first_unit; unit < end; unit += kLanes) {
      const Index i = stream * r.units + unit;
      const Index at = row * r.units + unit;
      float* g = r.gates + row * r.width() + unit;
      const Vector input = load(g);
      const Vector forget = load(g + r.units);
      const Vector output = load(g + 2 * r.units);
      const Vector candidate = load(g + 3 * r.units);
      const Vector squashed = tanh(load(r.cells + at + r.streams * r.units));
      const Vector dh =
          hn::MulAdd(splat(r.kept(row + r.streams)), load(op.dhidden + i), load(op.dy + at));
      const Vector dc =
          hn::MulAdd(hn::Mul(dh, output), tanh_derivative(squashed), load(op.dcell + i));
      const Vector carried = hn::Mul(dc, splat(r.kept(row)));
      store(hn::Mul(carried, forget), op.dcell + i, end - unit);
      store(hn::Mul(hn::Mul(dc, candidate), sigmoid_derivative(input)), g, end - unit);
      store(hn::Mul(hn::Mul(carried, load(r.cells + at)), sigmoid_derivative(forget)), g + r.units,
            end - unit);
      store(hn::Mul(hn::Mul(dh, squashed), sigmoid_derivative(output)), g + 2 * r.units,
            end - unit);
      store(hn::Mul(hn::Mul(dc, input), tanh_derivative(candidate)), g + 3 * r.units, end - unit);
    }
  }
}

bool recur_backward(const ops::RecurBackward& op, Workers& workers) {
  const ops::Recurrence& r = op.r;
  if (!r.gated) return false;
  Scratch& scratch = workers.scratch();
  const GemmMicrokernel kernel = gemm_microkernel();
  const Index width = kernel.width_for(r.units);
  const PackedMatrices weights(scratch, kernel, divide_up(r.units, width), r.width(), width);
  workers.for_ranges(r.width(), 64, [&](Index begin, Index end) {
    for (Index k = begin; k < end; ++k) {
      for (Index unit = 0; unit < r.units; unit += kLanes)
        store(load(r.weights + k * r.units + unit), weights.at(unit / width, k, unit % width));
    }
  });

  const Index* gate_rows = multiples(scratch, r.streams, r.width());
  const Index* hidden_rows = multiples(scratch, r.streams, r.units);
  const Index* depths = multiples(scratch, r.width(), 1);
  // Each iteration propagates the gradient through the weights of one time step, and then through
  // the gates of the step before it.
  for_each_time_step(
      r, r.steps + 1, width, workers, [&](Index iteration, const Block& block, int /*thread*/) {
        const Index step = r.steps - iteration;
        if (step < r.steps) {
          kernel.multiply({.rows = block.streams,
                           .columns = block.units,
                           .depth = r.width(),
                           .a = r.gates + (step * r.streams + block.first_stream) * r.width(),
                           .a_rows = gate_rows,
                           .a_depths = depths,
                           .b = weights[block.first_unit / width],
                           .c = op.dhidden + block.first_stream * r.units + block.first_unit,
                           .c_rows = hidden_rows});
        }
        if (step > 0) differentiate(op, step - 1, block);
      });
  return true;
}

void offer_lstm(Device* device, Workers* workers) {
  offer(*device, *workers, recur);
  offer(*device, *workers, recur_backward);
}

}  // namespace
}  // namespace caffe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::cpu {

HWY_EXPORT(offer_lstm);

void install_lstm(Device& device, Workers& workers) {
  HWY_DYNAMIC_DISPATCH(offer_lstm)(&device, &workers);
}

}  // namespace caffe::cpu
#endif
