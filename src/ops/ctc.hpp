// Connectionist temporal classification (CTC), computed in log space.
//
// An item's L labels, with blanks around and between them, are 2L + 1 states. A path starts in one
// of the first two and ends in one of the last two; at each step it stays, moves on, or skips a
// blank between different labels. The loss is -ln of the total probability of all paths.
#pragma once

#include "ops/transcripts.hpp"

namespace caffe::ops {

constexpr double kImpossible = -HUGE_VAL;

/// ln(e^a + e^b + e^c). Only the small differences are taken in single precision.
CAFFE_HOST_DEVICE inline double log_sum(double a, double b, double c = kImpossible) {
  const double peak = max(max(a, b), c);
  if (peak == kImpossible) return peak;
  const auto term = [peak](double x) {
    return x == kImpossible ? 0 : expf(static_cast<float>(x - peak));
  };
  return peak + logf(term(a) + term(b) + term(c));
}

/// y[row] = ln of the sum of e^x along the row.
struct LogSumExp {
  Index rows, width;
  const float* x;
  double* y;

  CAFFE_HOST_DEVICE Index size() const { return rows; }
  CAFFE_HOST_DEVICE void operator()(Index row) const {
    const float* values = x + row * width;
    float peak = values[0];
    for (Index i = 1; i < width; ++i) peak = max(peak, values[i]);
    double sum = 0;
    for (Index i = 0; i < width; ++i) sum += expf(values[i] - peak);
    y[row] = peak + log(sum);
  }
};

struct Lattice {
  Transcripts truth;
  const float* scores;
  const double* normalizers;  ///< LogSumExp of the scores
  /// [item][direction][step][state]: the log probability of all paths from one end to that state,
  /// the step itself included. In direction 1, steps and states count from the end.
  double* paths;

  CAFFE_HOST_DEVICE Index states(Index item) const { return 2 * truth.length_of(item) + 1; }
  CAFFE_HOST_DEVICE Index class_of(Index item, Index state) const {
    return state % 2 == 0 ? truth.blank : truth.label(item, state / 2);
  }
  CAFFE_HOST_DEVICE double log_probability(Index item, Index step, Index c) const {
    const Index row = step * truth.items + item;
    return scores[row * truth.classes + c] - normalizers[row];
  }
  CAFFE_HOST_DEVICE double* at(Index item, Index direction, Index step) const {
    return paths + ((2 * item + direction) * truth.steps + step) * (2 * truth.longest + 1);
  }
  CAFFE_HOST_DEVICE double all_paths(Index item) const {
    if (truth.steps_of(item) == 0) return 0;
    const double* last = at(item, 0, truth.steps_of(item) - 1) + states(item) - 1;
    return states(item) > 1 ? log_sum(last[0], last[-1]) : last[0];
  }
};

struct CtcPaths : CoarseGrained {
  Lattice lattice;

  CAFFE_HOST_DEVICE Index size() const { return 2 * lattice.truth.items; }
  CAFFE_HOST_DEVICE void operator()(Index call) const {
    const Index item = call / 2;
    const Index direction = call % 2;
    const Index steps = lattice.truth.steps_of(item);
    const Index states = lattice.states(item);
    const auto class_of = [&](Index s) {
      return lattice.class_of(item, direction == 0 ? s : states - 1 - s);
    };
    for (Index t = 0; t < steps; ++t) {
      const double* before = lattice.at(item, direction, max<Index>(t - 1, 0));
      for (Index s = 0; s < states; ++s) {
        const auto from = [&](Index back, bool open) -> double {
          if (!open) return kImpossible;
          return before[s - back];
        };
        double arriving = kImpossible;
        if (t == 0 && s < 2) arriving = 0;
        if (t > 0)
          arriving =
              log_sum(before[s], from(1, s > 0), from(2, s > 1 && class_of(s) != class_of(s - 2)));
        lattice.at(item, direction, t)[s] =
            arriving +
            lattice.log_probability(item, direction == 0 ? t : steps - 1 - t, class_of(s));
      }
    }
  }
};

/// The mean of the items' losses.
struct CtcTotal : Reduction<double> {
  Lattice lattice;
  float* loss;

  CAFFE_HOST_DEVICE static Index segments() { return 1; }
  CAFFE_HOST_DEVICE Index length() const { return lattice.truth.items; }
  CAFFE_HOST_DEVICE double term(Index /*segment*/, Index item) const {
    return -lattice.all_paths(item);
  }
  CAFFE_HOST_DEVICE void finish(Index /*segment*/, double total) const {
    *loss = static_cast<float>(total / static_cast<double>(length()));
  }
};

/// The gradient of the sum of the items' losses: the softmax, minus the fraction of the paths'
/// probability that is in each class.
struct CtcGradient {
  Lattice lattice;
  const float* factor;  ///< optional
  float* dx;
  float ranks = 1;  ///< the ranks' gradients are averaged, so this turns that average into a sum

  CAFFE_HOST_DEVICE Index size() const { return lattice.truth.steps * lattice.truth.items; }
  CAFFE_HOST_DEVICE void operator()(Index row) const {
    const Transcripts& truth = lattice.truth;
    const Index item = row % truth.items;
    const Index t = row / truth.items;
    const Index steps = truth.steps_of(item);
    const float scale = ranks * (factor != nullptr ? *factor : 1);
    float* gradient = dx + row * truth.classes;
    for (Index c = 0; c < truth.classes; ++c)
      gradient[c] =
          t < steps ? scale * expf(static_cast<float>(lattice.log_probability(item, t, c))) : 0;
    if (t >= steps) return;
    const Index states = lattice.states(item);
    const double all = lattice.all_paths(item);
    for (Index s = 0; s < states; ++s) {
      const Index c = lattice.class_of(item, s);
      const double through =
          lattice.at(item, 0, t)[s] + lattice.at(item, 1, steps - 1 - t)[states - 1 - s];
      if (through == kImpossible) continue;
      gradient[c] -=
          scale * expf(static_cast<float>(through - lattice.log_probability(item, t, c) - all));
    }
  }
};

}  // namespace caffe::ops
