// The zeros in a net's convolution weights: counting them, and making more.
#pragma once

#include "exec/executor.hpp"

namespace caffe {

/// The weights of a Convolution layer.
struct ConvWeights {
  const Node* node;
  Index outputs, inputs;  ///< channels, of all groups together
  bool counts;            ///< towards the net's sparsity; those right before a Softmax do not

  const Tensor& weights() const { return node->params[0]->values(); }
  const Tensor& mutable_weights() const { return node->params[0]->mutable_values(); }
  bool is_depthwise() const { return inputs / node->param_shapes[0][1] >= outputs; }
  bool is_narrow() const { return inputs < kWide && outputs < kWide; }
  bool is_wide() const { return inputs >= kWide && outputs >= kWide; }

  static constexpr Index kWide = 32;
};

/// Shared weights come once.
std::vector<ConvWeights> conv_weights(const Graph& graph);

struct ZeroCount {
  Index zeros = 0, weights = 0;

  double fraction() const {
    return static_cast<double>(zeros) / static_cast<double>(max<Index>(weights, 1));
  }
};

ZeroCount count_zeros(Device& device, const Tensor& weights);
/// Over the banks that count.
ZeroCount count_zeros(Device& device, const std::vector<ConvWeights>& convs);

/// caffe-jacinto's report, and the multiply-adds that the zeros leave.
void log_sparsity(const Executor& net);

/// Limits on the size of a weight that may be pruned.
struct PruningCaps {
  float ratio;  ///< to the largest among those that it is ranked with
  float value;
};

/// Zeroes the smallest weights, up to `fraction` of them. Equal ones share their fate.
void prune(std::span<float> weights, float fraction, PruningCaps caps);

struct Thresholds {
  float low, mid, high;  ///< the fractions for layers of few, many and very many channels
  PruningCaps caps;
};

/// `caffe threshold`: prunes once, ranking each layer's weights together.
void prune_layers(const Executor& net, const Thresholds& thresholds);

}  // namespace caffe
