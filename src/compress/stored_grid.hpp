// Grids as caffe-jacinto records them, in each layer's `quantization_param`.
#pragma once

#include <optional>

#include "caffe/array.hpp"
#include "format/settings.hpp"
#include "ops/quantize.hpp"

namespace caffe {

/// How one blob is snapped.
struct StoredGrid {
  int bits = 8;
  std::vector<ops::Grid> grids;  ///< one, or one for each index of `axis`
  int axis = 0;

  /// Nothing, for an entry that leaves its blob alone. A bias is not clamped.
  static std::optional<StoredGrid> read(const Settings& entry, const Shape& blob, bool clamps);

  AxisView view(const Shape& blob) const;
  Array snapped(Array blob) const;
};

/// An entry for each of a layer's bottoms, parameters and tops.
struct LayerGrids {
  std::vector<std::optional<StoredGrid>> bottoms, params, tops;
  std::vector<bool> snaps_bottom;  ///< the others' entries only tell what arrives

  bool is_empty() const;
  /// The fields of a `quantization_param`.
  std::string text() const;
};

/// A number of bits, checked.
int read_bit_width(const Settings& settings, std::string_view field);

}  // namespace caffe
