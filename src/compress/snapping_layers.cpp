#include "compress/snapping_layers.hpp"

namespace caffe {

Call WithSnappedParameters::snap(const Call& call) {
  for (std::size_t i = 0; i < snappers.size(); ++i) {
    if (!snappers[i]) continue;
    if (!copies_[i]) copies_[i] = OwnedTensor(call.device, call.params[i].shape);
    snappers[i]->snap(call, call.params[i], copies_[i]);
  }
  return on_copies(call);
}

Call WithSnappedParameters::on_copies(Call call) {
  in_use_.clear();
  for (std::size_t i = 0; i < snappers.size(); ++i)
    in_use_.push_back(copies_[i] ? copies_[i] : call.params[i]);
  call.params = in_use_;
  return call;
}

std::optional<Array> WithSnappedParameters::carried_into(Device& /*device*/, Index pass) const {
  return snappers[0] ? snappers[0]->carried_into(pass) : std::nullopt;
}

void WithSnappedParameters::carry_in(Device& /*device*/, const Array& state) {
  for (const SnapperPointer& snapper : snappers) {
    if (snapper) snapper->carry_in(state);
  }
}

// A bias stays a float, which runtimes put on the grid of their accumulators.
Names WithSnappedParameters::express(Expression& onnx) const {
  if (snappers[0]) onnx.weights = snappers[0]->express(onnx, onnx.params[0]);
  if (snappers.size() > 1 && snappers[1])
    onnx.params[1] = snappers[1]->fixed_grid().snapped(onnx.params[1]);
  return inner_->express(onnx);
}

}  // namespace caffe
