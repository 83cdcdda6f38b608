// NumPy's .npy files.
#pragma once

#include <string>

#include "caffe/array.hpp"

namespace caffe {

/// Reads booleans, integers and floats of any usual width, in either byte order and either axis
/// order.
Array read_npy(const std::string& path);
/// Writes float32.
void write_npy(const std::string& path, const Array& array);

}  // namespace caffe
