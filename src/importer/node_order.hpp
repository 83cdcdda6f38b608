#pragma once

#include "importer/onnx_file.hpp"

namespace caffe::importer {

/// The nodes that `outputs` depend on, each after those that it reads, and otherwise in the file's
/// order. Fails if a tensor is made twice, or from itself.
std::vector<const OnnxNode*> needed_nodes(const OnnxGraph& graph,
                                          const std::vector<std::string>& outputs);

}  // namespace caffe::importer
