// Grids as caffe-jacinto records them, in each layer's `quantization_param`.
#pragma once

#include <optional>

#include "caffe/array.hpp"
#include "format/settings.hpp"
#include "ops/quantize.hpp"

namespace caffe {

/// How one blob is snapped.
struct TensorQuantization {
  int bits = 8;
  std::vector<ops::QuantParams> channels;  ///< one, or one for each index of `axis`
  int axis = 0;

  /// Nothing, for an entry that leaves its blob alone. A bias is not clamped.
  static std::optional<TensorQuantization> read(const Settings& entry, const Shape& blob,
                                                bool clamps);

  AxisView view(const Shape& blob) const;
  Array fake_quantized(Array blob) const;
};

/// An entry for each of a layer's bottoms, parameters and tops.
struct LayerQuantization {
  std::vector<std::optional<TensorQuantization>> bottoms, params, tops;
  std::vector<bool> quantizes_bottom;  ///< the others' entries only tell what arrives

  bool is_empty() const;
  /// The fields of a `quantization_param`.
  std::string text() const;
};

/// A number of bits, checked.
int read_bit_width(const Settings& settings, std::string_view field);

}  // namespace caffe
