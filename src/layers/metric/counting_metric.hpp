#pragma once

#include "layers/interfaces.hpp"

namespace caffe {

/// The base of the metrics whose tallies are counts, which add up over the ranks.
class CountingMetric : public Metric {
 public:
  std::vector<std::vector<double>> tops_for(const std::vector<Tally>& ranks) const final {
    Tally total;
    for (const Tally& counts : ranks) {  // a rank that had no batch may have no counts
      total.resize(max(total.size(), counts.size()));
      for (std::size_t i = 0; i < counts.size(); ++i) total[i] += counts[i];
    }
    return tops_for_counts(total);
  }

  virtual std::vector<std::vector<double>> tops_for_counts(const Tally& counts) const = 0;
};

}  // namespace caffe
