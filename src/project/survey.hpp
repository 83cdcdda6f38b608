#pragma once

#include <opencv2/core/types.hpp>

#include "core/progress.hpp"
#include "dataset/samples.hpp"

namespace caffe {

/// What a data set is like, from reading all of it.
struct Survey {
  /// Removes the items that cannot be used from `data`, with a warning that says why. The classes
  /// of masks and boxes are named by `names_file`, if that is not empty.
  Survey(Dataset& data, const std::string& names_file, int threads, const Progress& progress);

  std::vector<std::string> names;  ///< by label; a detector's first is the background
  std::vector<Index> counts;       ///< each class's images, pixels or objects
  cv::Size usual_size;             ///< the median width and height
  int longest_side = 0;
  std::vector<cv::Size2f> boxes;  ///< in fractions of their images

  std::optional<MaskClasses> masks;
  std::optional<LabelMapFile> label_map;
};

/// The value that this fraction of the values lies below.
float quantile(std::vector<float> values, double fraction);

}  // namespace caffe
