#pragma once

#include <atomic>

#include "core/packed_weights.hpp"
#include "layers/interfaces.hpp"

namespace caffe {

/// A blob of weights or statistics. Layers and nets may share one.
class Parameter {
 public:
  /// It has only a shape until `allocate`.
  Parameter(const ParameterSpec& spec, Random random);
  void allocate(Device& device);

  const OwnedTensor& values() const { return storage_->values; }
  /// The values, for a caller that changes them before the next pass.
  const OwnedTensor& mutable_values();
  /// For a caller that changes them through an address that it took earlier.
  void mark_changed();
  /// The memory of the values, for a caller that may change them at any time while it holds the
  /// result, as a NumPy view can.
  Buffer expose();
  /// A number that grows whenever the values may have changed. Nothing, while they are exposed.
  std::optional<std::uint64_t> version() const;
  PackedWeights& packed() const { return storage_->packed; }
  /// From now on, both have the same values.
  void share_values_of(const Parameter& owner);

  OwnedTensor gradient;  ///< has memory only if some net computes it
  ParameterSpec::Kind kind;
  float lr_mult = 1, decay_mult = 1;
  bool keeps_zeros = false;  ///< updates leave a value of zero as it is

 private:
  struct Storage {
    OwnedTensor values;
    PackedWeights packed;
    std::atomic<std::uint64_t> version = 0;
    std::atomic<int> exposures = 0;
  };

  std::shared_ptr<Storage> storage_ = std::make_shared<Storage>();
  Filler filler_;
  Random random_;
};

using ParameterPointer = std::shared_ptr<Parameter>;

/// A tensor that is derived from a parameter, and that the layer reads in its place: quantized
/// weights, for example. The parameter itself still takes the gradient.
class Parametrization {
 public:
  virtual ~Parametrization() = default;

  /// The derived tensor. It stays at one address.
  const Tensor& result(Device& device, const Shape& shape);
  /// Runs before the layer's forward pass, and does nothing if the result is still current.
  void refresh(const Call& call, const Parameter& parameter);

  /// The packed forms of the derived tensor; null if it changes in every pass.
  PackedWeights* packed() { return is_pure() ? &packed_ : nullptr; }

  /// Puts the derived tensor in place of parameter `index` of the layer that is being exported.
  virtual void to_onnx(OnnxBuilder& onnx, std::size_t index) const = 0;

 protected:
  virtual void derive(const Call& call, const Tensor& parameter, const Tensor& result) = 0;
  /// Whether the result depends on the parameter alone, and so lasts until that changes.
  virtual bool is_pure() const = 0;

 private:
  OwnedTensor result_;
  PackedWeights packed_;
  std::optional<std::uint64_t> version_;  // the parameter's version when the result was derived
};

}  // namespace caffe
