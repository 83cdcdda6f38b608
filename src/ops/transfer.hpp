// These copy between a float tensor in any layout and NCHW values in host memory.
#pragma once

#include "core/device.hpp"

namespace caffe::ops {

void copy_to_host(Device& device, const Tensor& tensor, float* host);
void copy_from_host(Device& device, const float* host, const Tensor& tensor);

/// Copies between two tensors of one shape and layout, of which exactly one is float32.
void cast(Device& device, const Tensor& from, const Tensor& to);

}  // namespace caffe::ops
