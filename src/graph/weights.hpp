// Moving parameters between a net and caffemodel files.
#pragma once

#include "graph/graph.hpp"

namespace caffe {

/// What to do about layers that no file has weights for.
enum class MissingWeights { kWarn, kFail };
/// What to do about stored blobs that do not fit their layers.
enum class ShapeMismatch { kFail, kSkip };

/// Matches by layer name, then by position; a later file overrides an earlier one. If anything
/// fails, the net is unchanged. Layers that do not fit go to `problems`, if given.
void load_weights(const Graph& graph, Device& device, const std::vector<std::string>& paths,
                  MissingWeights missing, ShapeMismatch mismatch = ShapeMismatch::kFail,
                  Problems* problems = nullptr);

/// Loads from a model in memory, which must have weights for every layer.
void load_weights(const Graph& graph, Device& device, const Caffemodel& model);

/// The net's weights, with an entry for each layer of the prototxt, in order.
Caffemodel stored_weights(const Graph& graph, Device& device);

/// Refuses weights that are not finite. The format follows from the name, unless `as_hdf5` is set.
/// Returns the file's checksum.
std::uint32_t save_weights(const Graph& graph, Device& device, const std::string& path,
                           bool as_hdf5 = false);

/// Warns of initial values with which a layer cannot work, such as weights that are all zero.
void validate_initial_weights(const Graph& graph, Device& device);

}  // namespace caffe
