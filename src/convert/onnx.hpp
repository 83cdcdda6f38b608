#pragma once

#include "convert/deployment.hpp"

namespace caffe {

/// Writes nothing if some layer has no expression in ONNX.
void write_onnx(const Deployment& net, const std::string& path);

}  // namespace caffe
