#include "ops/transfer.hpp"

#include "ops/box.hpp"

namespace caffe::ops {

void copy_to_host(Device& device, const Tensor& tensor, float* host) {
  if (tensor.layout == Layout::kNchw) return device.download(tensor.address, host, tensor.bytes());
  if (!device.asynchronous())
    return device.run(copy_box(tensor.shape, {tensor}, {Tensor{{tensor.shape}, host}}));
  const OwnedTensor nchw(device, tensor.shape);
  device.run(copy_box(tensor.shape, {tensor}, {nchw}));
  device.download(nchw.address, host, nchw.bytes());
}

void copy_from_host(Device& device, const float* host, const Tensor& tensor) {
  if (tensor.layout == Layout::kNchw) return device.upload(host, tensor.address, tensor.bytes());
  const Tensor staged{{tensor.shape}, const_cast<void*>(device.stage(host, tensor.bytes()))};
  device.run(copy_box(tensor.shape, {staged}, {tensor}));
}

}  // namespace caffe::ops
