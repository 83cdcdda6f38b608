#pragma once

#include "profile/step_ratio.hpp"
#include "report/document.hpp"

namespace caffe {

/// A group of layers, or a type, on both sides.
struct Difference {
  std::string name, type;
  double old_ms = 0, new_ms = 0;
  std::string old_kernels, new_kernels;

  double change() const { return new_ms - old_ms; }
};

struct Comparison {
  /// Fails if the two sides are not the same work on the same net.
  Comparison(const Runs& old_runs, const Runs& new_runs);

  /// "1.31x slower; Deconvolution explains 94%".
  std::string verdict() const;
  Document document(const std::string& old_name, const std::string& new_name,
                    std::size_t max_layers) const;

  StepRatio ratio;
  /// Sorted by their contribution to the overall change, largest first. Each side adds up to its
  /// step time, and the new side is corrected for the machine's speed.
  std::vector<Difference> layers, types;
  Table environment;
  bool single_runs;
};

}  // namespace caffe
