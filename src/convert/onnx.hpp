#pragma once

#include "convert/deployment.hpp"

namespace caffe {

/// Writes nothing if some layer cannot be exported to ONNX.
void write_onnx(const Deployment& net, const std::string& path);

}  // namespace caffe
