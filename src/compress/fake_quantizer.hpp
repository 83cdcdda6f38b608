#pragma once

#include "compress/quantization_record.hpp"
#include "layers/interfaces.hpp"
#include "layers/recurrent/carried_state.hpp"

namespace caffe {

/// Snaps one blob, pass after pass: to a stored grid, or to one that follows its values.
class FakeQuantizer {
 public:
  struct RangeObserver {
    ops::QuantScheme scheme;
    ops::RangeTracking tracking;
    Index display;                                ///< passes between log lines
    std::string name;                             ///< for those
    std::array<const FakeQuantizer*, 2> factors;  ///< see ObserveRange
  };

  FakeQuantizer(Device& device, TensorQuantization stored);
  FakeQuantizer(Device& device, RangeObserver observer);

  /// Whether the result depends on the values alone.
  bool is_pure() const { return !observer_ && !random_; }
  void round_stochastically(Random random) { random_ = random; }

  void fake_quantize(const Call& call, const Tensor& from, const Tensor& to);

  /// That of the last pass; nothing, if that left the values alone.
  std::optional<TensorQuantization> qparams() const;

  std::optional<Array> state_before(Index pass) const { return state_.before(device_, pass); }
  void restore_state(const Array& state) { state_.restore(device_, state); }

  /// QuantizeLinear and DequantizeLinear.
  Name to_onnx(OnnxBuilder& onnx, const Name& blob) const;
  /// Bytes, and DequantizeLinear.
  Name to_onnx(OnnxBuilder& onnx, const Array& weights) const;
  /// The grid, if it is one that an exported net can have.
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
