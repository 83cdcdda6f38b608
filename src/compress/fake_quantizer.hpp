#pragma once

#include "compress/quantization_record.hpp"
#include "layers/interfaces.hpp"
#include "layers/recurrent/carried_state.hpp"

namespace caffe {

/// Fake-quantizes one blob in every forward pass, with stored quantization parameters or with those
/// from a range observer.
class FakeQuantizer {
 public:
  struct RangeObserver {
    ops::QuantScheme scheme;
    ops::RangeTracking tracking;
    Index display;                                ///< passes between log lines
    std::string name;                             ///< the name in those lines
    std::array<const FakeQuantizer*, 2> factors;  ///< see ObserveRange
  };

  FakeQuantizer(Device& device, TensorQuantization stored);
  FakeQuantizer(Device& device, RangeObserver observer);

  /// Whether the result depends on the values alone.
  bool is_pure() const { return !observer_ && !random_; }
  void round_stochastically(Random random) { random_ = random; }

  void fake_quantize(const Call& call, const Tensor& from, const Tensor& to);

  /// The quantization parameters of the last forward pass; empty if that pass ran in float.
  std::optional<TensorQuantization> qparams() const;

  std::optional<Array> state_before(Index pass) const { return state_.before(device_, pass); }
  void restore_state(const Array& state) { state_.restore(device_, state); }

  /// Exports an activation as a QuantizeLinear and a DequantizeLinear.
  Name to_onnx(OnnxBuilder& onnx, const Name& blob) const;
  /// Exports weights as 8-bit integers and a DequantizeLinear.
  Name to_onnx(OnnxBuilder& onnx, const Array& weights) const;
  /// Fails if they cannot be exported: with a range observer, or with stochastic rounding.
  const TensorQuantization& stored_qparams() const;

 private:
  ops::QuantParams* on_device() const { return static_cast<ops::QuantParams*>(on_device_.get()); }
  void observe(const Call& call, const Tensor& values);

  Device& device_;
  TensorQuantization stored_;
  std::optional<RangeObserver> observer_;
  Buffer on_device_;
  CarriedState state_;
  std::optional<Random> random_;
};

using FakeQuantizerPointer = std::shared_ptr<FakeQuantizer>;

}  // namespace caffe
