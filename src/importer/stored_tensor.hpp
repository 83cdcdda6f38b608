#pragma once

#include <onnx/onnx_pb.h>

#include "importer/constant.hpp"

namespace caffe::importer {

/// Real numbers of any width become floats. `folder` is the model's, for external data.
Constant read_tensor(const onnx::TensorProto& tensor, const std::string& folder);

}  // namespace caffe::importer
