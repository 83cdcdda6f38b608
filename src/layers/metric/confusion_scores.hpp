#pragma once

#include <numeric>
#include <vector>

#include "ops/metrics.hpp"

namespace caffe {

/// The IoU and accuracy of a confusion matrix, computed on the host.
struct ConfusionScores {
  ConfusionScores(const std::vector<double>& matrix, Index classes) {
    double occurring = 0;
    for (Index c = 0; c < classes; ++c) {
      const ops::Overlap overlap =
          ops::overlap(classes, c, [&](Index cell) { return matrix[cell]; });
      class_iou.push_back(overlap.iou());
      accuracy += overlap.intersection;
      mean_iou += overlap.iou();
      occurring += overlap.occurs() ? 1 : 0;
    }
    accuracy /= max(std::reduce(matrix.begin(), matrix.end()), 1.0);
    mean_iou /= max(occurring, 1.0);
  }

  std::vector<double> class_iou;
  double mean_iou = 0, accuracy = 0;
};

}  // namespace caffe
