// Choosing sizes for the axes that a model leaves free.
#pragma once

#include "importer/onnx_file.hpp"

namespace caffe::importer {

/// A shape for each input.
using InputShapes = std::vector<Shape>;

/// Shapes to try the model at, best first. A free axis takes its size from `wanted`, which has
/// shapes by input, or else from the example that a model of ours records, or else a usual one.
std::vector<InputShapes> candidate_shapes(const OnnxModel& model,
                                          const std::map<std::string, Shape>& wanted);

/// `shapes` with a larger batch, where that is free, and each other free size s made `grow(s, i)`
/// for the i-th of its input.
InputShapes grown_shapes(const OnnxModel& model, InputShapes shapes, Index (*grow)(Index, Index));

}  // namespace caffe::importer
