#pragma once

#include "ops/function.hpp"

namespace caffe::ops {

/// One step of an LSTM, from the summed inputs of its gates: [stream][input, forget, output,
/// cell][unit].
struct LstmStep {
  Index streams, units;
  const float* previous;
  const float* gates;
  const float* continues;  ///< for each stream: 0 at the start of a sequence
  float* cell;
  float* hidden;

  struct Opened {
    float input, forget, output, candidate;
  };

  CAFFE_HOST_DEVICE Index size() const { return streams * units; }
  CAFFE_HOST_DEVICE Index first_gate(Index i) const { return i / units * 4 * units + i % units; }
  CAFFE_HOST_DEVICE Opened open(Index i) const {
    const float* g = gates + first_gate(i);
    return {logistic(g[0]), logistic(g[units]), logistic(g[2 * units]), tanhf(g[3 * units])};
  }
  CAFFE_HOST_DEVICE float next_cell(Index i, const Opened& g) const {
    return continues[i / units] * g.forget * previous[i] + g.input * g.candidate;
  }
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    const Opened g = open(i);
    cell[i] = next_cell(i, g);
    hidden[i] = g.output * tanhf(cell[i]);
  }
};

struct LstmStepBackward {
  LstmStep step;  ///< the forward step, for its inputs
  const float* dcell;
  const float* dhidden;
  float* dprevious;  ///< optional
  float* dgates;     ///< optional

  CAFFE_HOST_DEVICE Index size() const { return step.size(); }
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    const LstmStep::Opened g = step.open(i);
    const float squashed = tanhf(step.next_cell(i, g));
    const float total = dcell[i] + dhidden[i] * g.output * (1 - squashed * squashed);
    const float carried = total * step.continues[i / step.units] * g.forget;
    if (dprevious != nullptr) dprevious[i] = carried;
    if (dgates == nullptr) return;
    float* d = dgates + step.first_gate(i);
    d[0] = total * g.candidate * g.input * (1 - g.input);
    d[step.units] = carried * step.previous[i] * (1 - g.forget);
    d[2 * step.units] = dhidden[i] * squashed * g.output * (1 - g.output);
    d[3 * step.units] = total * g.input * (1 - g.candidate * g.candidate);
  }
};

}  // namespace caffe::ops
