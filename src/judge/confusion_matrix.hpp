#pragma once

#include <cmath>
#include <map>

#include "core/host_device.hpp"

namespace caffe {

/// Counts samples, pixels or objects by their true and their predicted class.
struct ConfusionMatrix {
  /// What a missed object is predicted as, and what a false detection truly is.
  static constexpr Index kBackground = -1;

  struct Totals {
    double recall() const { return share_of(labelled); }
    double precision() const { return share_of(predicted); }
    double iou() const { return share_of(labelled + predicted - correct); }
    double share_of(Index all) const {
      return all > 0 ? static_cast<double>(correct) / static_cast<double>(all) : NAN;
    }

    Index labelled = 0, predicted = 0, correct = 0;
  };

  void add(const ConfusionMatrix& other) {
    for (const auto& [cell, count] : other.cells) cells[cell] += count;
  }
  Index at(Index truth, Index predicted) const {
    const auto found = cells.find({truth, predicted});
    return found != cells.end() ? found->second : 0;
  }
  /// For each class that occurs.
  std::map<Index, Totals> by_class() const {
    std::map<Index, Totals> totals;
    for (const auto& [cell, count] : cells) {
      totals[cell.first].labelled += count;
      totals[cell.second].predicted += count;
      if (cell.first == cell.second) totals[cell.first].correct += count;
    }
    return totals;
  }
  /// For all classes together.
  Totals overall() const {
    Totals all;
    for (const auto& [cell, count] : cells) {
      all.labelled += cell.first != kBackground ? count : 0;
      all.predicted += cell.second != kBackground ? count : 0;
      all.correct += cell.first == cell.second ? count : 0;
    }
    return all;
  }

  std::map<std::pair<Index, Index>, Index> cells;  ///< by (true, predicted); none is 0
};

}  // namespace caffe
