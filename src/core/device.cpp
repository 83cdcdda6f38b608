#include "core/device.hpp"

#include <glog/logging.h>

#include <algorithm>

#include "core/error.hpp"

namespace caffe {

void Device::avoid_kernels(const std::string& family) {
  std::vector<std::string> names;
  for (auto& [known, avoided] : avoided_) {
    if (known.empty()) continue;
    if (known == family) {
      avoided = true;
      return;
    }
    names.push_back(known);
  }
  fail("there are no kernels called ", quote(family), " on ", name(), "; there are ",
       join(names, ", "));
}

OwnedTensor::OwnedTensor(Device& device, const Shape& of, Element kind)
    : Tensor{{of, Layout::kNchw, kind}}, buffer_(device.allocate(bytes())) {
  address = buffer_.get();
  device.zero(address, bytes());
}

Array read(Device& device, const Tensor& tensor) {
  if (tensor.count() == 0) return {tensor.shape};
  CHECK(tensor && tensor.holds_floats());
  std::vector<float> stored(tensor.count());
  device.download(tensor.address, stored.data(), tensor.bytes());
  if (tensor.element == Element::kBfloat16) {
    std::vector<Bfloat16> halves(stored.size());
    std::memcpy(halves.data(), stored.data(), tensor.bytes());
    std::ranges::transform(halves, stored.begin(), to_float);
  }
  if (tensor.layout == Layout::kNchw) return {tensor.shape, std::move(stored)};

  const AxisView nchw = TensorType{tensor.shape}.around(1);
  std::vector<float> values(stored.size());
  const float* next = stored.data();
  for (Index position = 0; position < nchw.positions(); ++position) {
    float* first = &values[nchw.offset(position, 0)];
    for (Index c = 0; c < nchw.size; ++c) first[c * nchw.inner] = *next++;
  }
  return {tensor.shape, std::move(values)};
}

void write(Device& device, const std::vector<float>& values, const Tensor& tensor) {
  CHECK(tensor && tensor.layout == Layout::kNchw && std::ssize(values) == tensor.count());
  device.upload(values.data(), tensor.address, tensor.bytes());
}

}  // namespace caffe
