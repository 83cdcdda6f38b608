#pragma once

#include "profile/changes.hpp"
#include "profile/common_work.hpp"
#include "profile/step_ratio.hpp"

namespace caffe {

/// A group of layers, or a type, on both sides.
struct Difference {
  std::string name, type;
  double old_ms = 0, new_ms = 0;
  std::string old_kernels, new_kernels;

  double change() const { return new_ms - old_ms; }
};

struct Comparison {
  enum class Gate { kPassed, kSlower, kTooNoisy };

  /// Fails if the two sides are not of the same net. `limit` is the slowdown that `gate` allows.
  Comparison(Runs old_runs, Runs new_runs, std::optional<double> limit = std::nullopt);

  /// It is passed only if the interval rules out a slowdown beyond the limit.
  Gate gate() const;
  /// "1.31x slower; Deconvolution explains 94%".
  std::string verdict() const;
  Document document(const std::string& old_name, const std::string& new_name,
                    std::size_t max_layers) const;

  std::optional<double> max_slowdown;
  std::vector<UnmatchedWork> left_out;
  StepRatio whole{};  ///< from the times of whole steps
  StepRatio ratio{};  ///< the same, unless the layers show a change that those hide
  /// Sorted by their contribution to the overall change, largest first. Each side adds up to its
  /// step time, and the new side is corrected for the machine's speed.
  std::vector<Difference> layers, types;
  Changes changes;
  bool single_runs;
};

}  // namespace caffe
