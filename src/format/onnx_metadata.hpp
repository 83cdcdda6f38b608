// What an exported ONNX model records for importing it again, and how such a file is told.
#pragma once

#include <string>

#include "core/text.hpp"

namespace caffe {

/// Followed by an input's name. The value is the shape that the net declared, as in "1 3 96 96".
inline const std::string kShapeKey = "doppio.shape.";
/// The fields of the first input's `preprocessing_param`.
inline const std::string kPreprocessingKey = "doppio.preprocessing";

inline bool is_onnx(const std::string& path) { return lower_case(path).ends_with(".onnx"); }

}  // namespace caffe
