// Making a net and its weights from an ONNX model.
#pragma once

#include <map>

#include "format/stored.hpp"
#include "graph/context.hpp"

namespace caffe {

/// The model's input is (pixel - mean) / deviation. If all the numbers are at most 1, they are for
/// pixels from 0 to 1.
struct InputNormalization {
  std::vector<double> means, deviations;  ///< one for all channels, or one for each
  bool is_rgb = true;
};

struct ImportOptions {
  std::vector<std::string> blobs;  ///< the tensors to end the net at, in place of the outputs
  bool keeps_outputs = false;      ///< it has the outputs as well
  /// By input. An empty name stands for the first.
  std::map<std::string, Shape> input_shapes;
  std::optional<InputNormalization> normalization;
};

struct ImportedNet {
  /// The net, whose layers carry their weights.
  NetDescription describe(const NetVariant& variant) &&;

  std::string path;  ///< of the ONNX file
  Model model;
  std::vector<std::string> inputs, outputs;
  std::vector<std::string> remarks;  ///< sentences for the user, which also head the prototxt
  bool guesses_batch = false;        ///< the net takes any batch, though the model has a fixed one
};

/// Fails with one message, which lists all the nodes that no layers compute.
ImportedNet import_onnx(const std::string& path, const NetContext& context,
                        const ImportOptions& options);

}  // namespace caffe
