#include "ops/transfer.hpp"

#include "ops/box.hpp"
#include "ops/elementwise.hpp"

namespace caffe::ops {

namespace {

template <class Other>
void cast_float_and(Device& device, const Tensor& from, const Tensor& to) {
  if (from.element == Element::kFloat32)
    return device.run(
        Cast<float, Other>{.count = to.count(), .from = from.data(), .to = to.data<Other>()});
  device.run(Cast<Other, float>{.count = to.count(), .from = from.data<Other>(), .to = to.data()});
}

}  // namespace

void cast(Device& device, const Tensor& from, const Tensor& to) {
  const Element other = from.element == Element::kFloat32 ? to.element : from.element;
  if (other == Element::kBfloat16)
    return device.run(WeightedSum{.count = to.count(), .a = from.floats(), .y = to.floats()});
  (other == Element::kFloat64 ? cast_float_and<double> : cast_float_and<std::int32_t>)(device, from,
                                                                                       to);
}

void copy_to_host(Device& device, const Tensor& tensor, float* host) {
  if (tensor.count() == 0) return;
  if (tensor.layout == Layout::kNchw) return device.download(tensor.address, host, tensor.bytes());
  if (device.has_host_memory())
    return device.run(copy_box(tensor.shape, {tensor}, {Tensor{{tensor.shape}, host}}));
  const OwnedTensor nchw(device, tensor.shape);
  device.run(copy_box(tensor.shape, {tensor}, {nchw}));
  device.download(nchw.address, host, nchw.bytes());
}

void copy_from_host(Device& device, const float* host, const Tensor& tensor) {
  if (tensor.count() == 0) return;
  // On the CPU, each thread copies the part that it will read.
  if (tensor.layout == Layout::kNchw && !device.has_host_memory())
    return device.upload(host, tensor.address, tensor.bytes());
  const Tensor staged{{tensor.shape}, const_cast<void*>(device.stage(host, tensor.bytes()))};
  device.run(copy_box(tensor.shape, {staged}, {tensor}));
}

}  // namespace caffe::ops
