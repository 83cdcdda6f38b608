// Quantization parameters as caffe-jacinto stores them, in each layer's `quantization_param`.
#pragma once

#include <optional>

#include "caffe/array.hpp"
#include "format/settings.hpp"
#include "ops/quantize.hpp"

namespace caffe {

/// The quantization parameters of one blob, per tensor or per channel.
struct TensorQuantization {
  int bits = 8;
  std::vector<ops::QuantParams> channels;  ///< one, or one for each index of `axis`
  int axis = 0;

  /// Empty if the entry leaves its blob in float. `clamps` is false for a bias.
  static std::optional<TensorQuantization> read(const Settings& entry, const Shape& blob,
                                                bool clamps);

  AxisView view(const Shape& blob) const;
  Array fake_quantized(Array blob) const;
};

/// An entry for each of a layer's bottoms, parameters and tops.
struct LayerQuantization {
  std::vector<std::optional<TensorQuantization>> bottoms, params, tops;
  std::vector<bool> quantizes_bottom;  ///< if false, the entry only describes the input

  bool is_empty() const;
  /// The fields of a `quantization_param`.
  std::string text() const;
};

/// Fails unless the field is from 2 to 32.
int read_bit_width(const Settings& settings, std::string_view field);

}  // namespace caffe
