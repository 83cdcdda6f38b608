// `quantize: true`, as a rewrite of the graph. No layer knows of it.
#pragma once

#include "compress/quantization_record.hpp"
#include "compress/trained_net.hpp"

namespace caffe {

/// Inserts a FakeQuantizeLayer at each quantized activation, and gives the linear layers
/// parametrizations that fake-quantize their weights and biases.
void simulate_quantization(Graph& graph, const NetDescription& net, Device& device, Random random);

/// Whether the net uses the quantization parameters in its file instead of range observers.
bool uses_stored_qparams(const NetDescription& net);
/// Fails if the net has an Input, whose zeros would give useless ranges.
void require_data(const Graph& graph);

/// The net with these quantization parameters stored as fixed ones, and with its weights and biases
/// fake-quantized. `settings` are fields for its `net_quantization_param`.
Model with_quantization(const TrainedNet& trained, const std::vector<LayerQuantization>& per_layer,
                        const std::string& settings);

/// The same, with the quantization parameters from the last forward pass of `tested`, which must
/// start with the same layers.
Model with_observed_quantization(const TrainedNet& trained, const Graph& tested);

}  // namespace caffe
