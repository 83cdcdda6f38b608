#pragma once

#include <span>
#include <vector>

#include "ops/quantize.hpp"

namespace caffe {

/// A histogram for calibration. Values are binned by their nearest bfloat16, so bins are under 1%
/// wide at any magnitude, and the range need not be known beforehand.
class Histogram {
 public:
  void add(std::span<const float> values);

  /// The range that leaves out the fraction `tail` of the values at each end.
  ops::MinMax central_range(double tail) const;
  /// The range that minimizes the mean squared quantization error.
  ops::MinMax mse_range(const ops::QuantScheme& scheme) const;

 private:
  struct Bin {
    float value;
    double count;
  };
  /// The non-empty bins, in ascending order.
  std::vector<Bin> bins() const;

  std::vector<Index> counts_ = std::vector<Index>(1 << 16);
  ops::MinMax range_;
};

}  // namespace caffe
