// The families of CPU kernels. Each is a file that offers its kernels to the device.
#pragma once

#include "backend/cpu/workers.hpp"
#include "core/device.hpp"

namespace caffe::cpu {

void install_reference_kernels(Device& device, Workers& workers);
void install_matrix_product(Device& device, Workers& workers);
void install_direct_convolution(Device& device, Workers& workers);
void install_direct_weight_gradient(Device& device, Workers& workers);
void install_tap_by_tap(Device& device, Workers& workers);
void install_winograd(Device& device, Workers& workers);
void install_winograd_weight_gradient(Device& device, Workers& workers);
void install_winograd_large_filter(Device& device, Workers& workers);
void install_depthwise(Device& device, Workers& workers);
void install_depthwise_weight_gradient(Device& device, Workers& workers);
void install_depthwise_backward(Device& device, Workers& workers);
void install_nchw_convolution(Device& device, Workers& workers);
void install_elementwise(Device& device, Workers& workers);
void install_broadcast(Device& device, Workers& workers);
void install_layer_norm(Device& device, Workers& workers);
void install_lrn(Device& device, Workers& workers);
void install_interpolation(Device& device, Workers& workers);
void install_channel_kernels(Device& device, Workers& workers);
void install_pooling(Device& device, Workers& workers);
void install_unpooling(Device& device, Workers& workers);
void install_lstm(Device& device, Workers& workers);
void install_softmax(Device& device, Workers& workers);
void install_dice(Device& device, Workers& workers);
void install_overlaps(Device& device, Workers& workers);
void install_suppression(Device& device, Workers& workers);
void install_copy(Device& device, Workers& workers);
void install_pad(Device& device, Workers& workers);
void install_fake_quantize(Device& device, Workers& workers);
void install_update(Device& device, Workers& workers);

/// Offers `kernel`, which declines a case by returning false. It starts with empty scratch memory.
template <class Op>
void offer(Device& device, Workers& workers, bool (*kernel)(const Op&, Workers&)) {
  device.prefer<Op>([&workers, kernel](const Op& op) {
    workers.scratch().clear();
    return kernel(op, workers);
  });
}

}  // namespace caffe::cpu
