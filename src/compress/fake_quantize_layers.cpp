#include "compress/fake_quantize_layers.hpp"

namespace caffe {

Call WithSnappedParameters::fake_quantize(const Call& call) {
  for (std::size_t i = 0; i < quantizers.size(); ++i) {
    if (!quantizers[i]) continue;
    if (!copies_[i]) copies_[i] = OwnedTensor(call.device, call.params[i].shape);
    quantizers[i]->fake_quantize(call, call.params[i], copies_[i]);
  }
  return on_copies(call);
}

Call WithSnappedParameters::on_copies(Call call) {
  in_use_.clear();
  for (std::size_t i = 0; i < quantizers.size(); ++i)
    in_use_.push_back(copies_[i] ? copies_[i] : call.params[i]);
  call.params = in_use_;
  return call;
}

std::optional<Array> WithSnappedParameters::carried_into(Device& /*device*/, Index pass) const {
  return quantizers[0] ? quantizers[0]->carried_into(pass) : std::nullopt;
}

void WithSnappedParameters::carry_in(Device& /*device*/, const Array& state) {
  for (const FakeQuantizerPointer& quantizer : quantizers) {
    if (quantizer) quantizer->carry_in(state);
  }
}

// A bias stays a float, which runtimes put on the grid of their accumulators.
Names WithSnappedParameters::to_onnx(OnnxBuilder& onnx) const {
  if (quantizers[0]) onnx.weights = quantizers[0]->to_onnx(onnx, onnx.params[0]);
  if (quantizers.size() > 1 && quantizers[1])
    onnx.params[1] = quantizers[1]->stored_qparams().fake_quantized(onnx.params[1]);
  return inner_->to_onnx(onnx);
}

}  // namespace caffe
