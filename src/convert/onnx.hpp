#pragma once

#include "convert/deployment.hpp"

namespace caffe {

/// Dynamic: every axis that the net lets vary is left free.
enum class OnnxShapes { kDynamic, kStatic };

/// Writes nothing if some layer cannot be exported to ONNX.
void write_onnx(const Deployment& net, const std::string& path,
                OnnxShapes shapes = OnnxShapes::kDynamic);

}  // namespace caffe
