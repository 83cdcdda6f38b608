#pragma once

#include <utility>

#include "core/device.hpp"

namespace caffe {

/// The state that one forward pass carries to the next. A pass that is rerun starts from
/// the same state.
class CarriedState {
 public:
  struct Handover {
    const float* from;
    float* to;
  };

  /// The state is zero at first, and again whenever its shape changes.
  Handover enter(Device& device, const Shape& shape, Index pass) {
    if (!left_ || left_.shape != shape) set(device, shape);
    if (std::exchange(pass_, pass) != pass) std::swap(found_, left_);
    return {found_.data(), left_.data()};
  }

  std::optional<Array> before(Device& device, Index pass) const {
    if (!left_) return std::nullopt;
    return read(device, pass_ == pass ? found_ : left_);
  }

  void restore(Device& device, const Array& state) {
    set(device, state.shape);
    write(device, state.values, left_);
  }

 private:
  void set(Device& device, const Shape& shape) {
    found_ = OwnedTensor(device, shape);
    left_ = OwnedTensor(device, shape);
    pass_.reset();
  }

  OwnedTensor found_, left_;
  std::optional<Index> pass_;
};

}  // namespace caffe
