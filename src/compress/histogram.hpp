#pragma once

#include <span>
#include <vector>

#include "ops/quantize.hpp"

namespace caffe {

/// How a blob's values are spread. They are counted by their nearest bfloat16, so bins are under 1%
/// wide at any size, and the range need not be known beforehand.
class Histogram {
 public:
  void add(std::span<const float> values);

  ops::MinMax range() const { return range_; }
  /// Without the share `tail` of the values at each end.
  ops::MinMax central_range(double tail) const;
  /// The range whose grid changes the values least, in the sum of squares.
  ops::MinMax mse_range(const ops::QuantScheme& scheme) const;

 private:
  struct Bin {
    float value;
    double count;
  };
  /// Those in use, in ascending order.
  std::vector<Bin> bins() const;

  std::vector<Index> counts_ = std::vector<Index>(1 << 16);
  ops::MinMax range_;
};

}  // namespace caffe
