// Measuring the sparsity of a net's convolution weights, and magnitude pruning.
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

/// Weights that several layers share are listed once.
std::vector<ConvWeights> conv_weights(const Graph& graph);

struct ZeroCount {
  Index zeros = 0, weights = 0;

  double fraction() const {
    return static_cast<double>(zeros) / static_cast<double>(max<Index>(weights, 1));
  }
};

ZeroCount count_zeros(Device& device, const Tensor& weights);
/// The total over the layers that count towards the net's sparsity.
ZeroCount count_zeros(Device& device, const std::vector<ConvWeights>& convs);

/// Logs caffe-jacinto's sparsity report, and the number of multiply-adds with non-zero weights.
void log_sparsity(const Executor& net);

/// Upper limits on the magnitude of a weight that may be pruned.
struct PruningCaps {
  float ratio;  ///< relative to the largest of the weights that are pruned together
  float value;
};

/// Zeroes the smallest weights, up to `fraction` of them. Ties are all pruned or all kept.
void prune(std::span<float> weights, float fraction, PruningCaps caps);

struct Thresholds {
  float low, mid, high;  ///< the fractions for layers of few, many and very many channels
  PruningCaps caps;
};

/// `caffe threshold`: prunes once, ranking each layer's weights together.
void prune_layers(const Executor& net, const Thresholds& thresholds);

}  // namespace caffe
