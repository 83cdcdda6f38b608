// `quantize: true`, as a rewrite of the graph. No layer knows of it.
#pragma once

#include "compress/quantization_record.hpp"
#include "compress/trained_net.hpp"

namespace caffe {

/// Puts a layer that snaps after each activation that has a grid, and wraps the linear layers in
/// ones that snap their parameters.
void simulate_quantization(Graph& graph, const NetDescription& net, Device& device, Random random);

/// Whether the net is to use the grids in its file, and not ones that follow its values.
bool uses_stored_qparams(const NetDescription& net);
/// Fails if the net has an Input, whose zeros would give useless ranges.
void require_data(const Graph& graph);

/// The net with these grids, one set for each of its layers, stored for use as they are, and with
/// its parameters on them. `settings` are fields for its `net_quantization_param`.
Model with_quantization(const TrainedNet& trained, const std::vector<LayerQuantization>& records,
                        const std::string& settings);

/// The same, with the grids of the last pass of `tested`, which starts with the same layers.
Model with_observed_quantization(const TrainedNet& trained, const Graph& tested);

}  // namespace caffe
