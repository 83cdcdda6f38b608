// The loop over time of an LSTM or a plain RNN. What the inputs add to the gates does not depend on
// the state, so it is computed beforehand, for all steps at once.
#pragma once

#include "ops/function.hpp"
#include "ops/matrix.hpp"

namespace caffe::ops {

/// A row is one stream at one time step: row = step * streams + stream.
struct Recurrence {
  Index steps, streams, units;
  bool gated;              ///< an LSTM's input, forget, output and candidate, or else just a tanh
  const float* continues;  ///< optional; for each row, the factor on the previous state
  const float* weights;    ///< width x units
  float* gates;   ///< rows x width: first the inputs' sums, then activations, then gradients
  float* hidden;  ///< the state that enters each row, times that factor; then the last state
  float* cells;   ///< the cell state that enters each row, without the factor; then the last one

  CAFFE_HOST_DEVICE Index width() const { return gated ? 4 * units : units; }
  CAFFE_HOST_DEVICE Index rows() const { return steps * streams; }
  /// The factor of a row; past the last step, 1. Without `continues`, sequences start at step 0.
  CAFFE_HOST_DEVICE float kept(Index row) const {
    if (row >= rows()) return 1;
    if (continues != nullptr) return continues[row];
    return row < streams ? 0 : 1;
  }
};

/// The last state, or the first: streams x units.
struct RecurrentState {
  const float* hidden;
  const float* cell;
};

struct StartRecurrence {
  Recurrence r;
  RecurrentState first;  ///< zero if absent

  CAFFE_HOST_DEVICE Index size() const { return r.streams * r.units; }
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    // A sequence that starts afresh must not inherit a NaN.
    const float kept = r.kept(i / r.units);
    r.hidden[i] = first.hidden != nullptr && kept != 0 ? kept * first.hidden[i] : 0;
    if (r.gated) r.cells[i] = first.cell != nullptr && kept != 0 ? first.cell[i] : 0;
  }
};

/// Applies the activations of one step, after the recurrent term has been added to its gates.
struct RecurrentStep {
  Recurrence r;
  Index step;
  const float* offsets;
  Index offset_stride;
  float* y;

  CAFFE_HOST_DEVICE Index size() const { return r.streams * r.units; }
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    const Index h = r.units;
    const Index row = step * r.streams + i / h;
    const Index at = step * size() + i;
    float* g = r.gates + row * r.width() + i % h;
    const float* b = offsets + i / h * offset_stride + i % h;
    if (r.gated) {
      for (Index k = 0; k < 3 * h; k += h) g[k] = logistic(g[k] + b[k]);
      g[3 * h] = tanhf(g[3 * h] + b[3 * h]);
      r.cells[at + size()] = r.kept(row) * g[h] * r.cells[at] + g[0] * g[3 * h];
      y[at] = g[2 * h] * tanhf(r.cells[at + size()]);
    } else {
      y[at] = g[0] = tanhf(g[0] + b[0]);
    }
    r.hidden[at + size()] = r.kept(row + r.streams) * y[at];
  }
};

struct Recur : Composite {
  Recurrence r;
  const float* offsets;  ///< added to the gates of every step
  Index offset_stride;   ///< the distance from one stream's offsets to the next's
  float* y;

  template <class Device>
  void expand(Device& device) const {
    for (Index step = 0; step < r.steps; ++step) {
      const Index row = step * r.streams;
      device.run(MatrixProduct{r.streams,
                               r.width(),
                               r.units,
                               {r.hidden + row * r.units, false},
                               {r.weights, true},
                               r.gates + row * r.width(),
                               true});
      device.run(RecurrentStep{r, step, offsets, offset_stride, y});
    }
  }
};

/// Replaces one step's activations by the gradients of their pre-activations.
struct RecurrentStepBackward {
  Recurrence r;
  Index step;
  const float* dy;
  const float* dhidden;
  float* dcell;

  CAFFE_HOST_DEVICE Index size() const { return r.streams * r.units; }
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    const Index h = r.units;
    const Index row = step * r.streams + i / h;
    const Index at = step * size() + i;
    float* g = r.gates + row * r.width() + i % h;
    const float dh = dy[at] + r.kept(row + r.streams) * dhidden[i];
    if (!r.gated) {
      g[0] = dh * (1 - g[0] * g[0]);
      return;
    }
    const float input = g[0];
    const float forget = g[h];
    const float output = g[2 * h];
    const float candidate = g[3 * h];
    const float squashed = tanhf(r.cells[at + size()]);
    const float dc = dcell[i] + dh * output * (1 - squashed * squashed);
    dcell[i] = dc * r.kept(row) * forget;
    g[0] = dc * candidate * input * (1 - input);
    g[h] = dcell[i] * r.cells[at] * (1 - forget);
    g[2 * h] = dh * squashed * output * (1 - output);
    g[3 * h] = dc * input * (1 - candidate * candidate);
  }
};

/// On entry, `dhidden` and `dcell` are the gradients of the last state. On return, they are the
/// gradients of the first rows of `hidden` and `cells`.
struct RecurBackward : Composite {
  Recurrence r;
  const float* dy;
  float* dhidden;
  float* dcell;

  template <class Device>
  void expand(Device& device) const {
    for (Index step = r.steps - 1; step >= 0; --step) {
      device.run(RecurrentStepBackward{r, step, dy, dhidden, dcell});
      device.run(MatrixProduct{r.streams,
                               r.units,
                               r.width(),
                               {r.gates + step * r.streams * r.width(), false},
                               {r.weights, false},
                               dhidden,
                               false});
    }
  }
};

/// y = x times its row's factor.
struct ScaleRows {
  Index rows, width;
  const float* factors;
  const float* x;
  float* y;

  CAFFE_HOST_DEVICE Index size() const { return rows * width; }
  CAFFE_HOST_DEVICE void operator()(Index i) const { y[i] = factors[i / width] * x[i]; }
};

}  // namespace caffe::ops
