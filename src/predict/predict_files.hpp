#pragma once

#include <iosfwd>

#include "core/progress.hpp"
#include "predict/predictor.hpp"

namespace caffe {

struct PredictJob {
  std::vector<std::string> inputs;  ///< images, folders of images, and lists of images
  std::string folder;               ///< for the results; only segmentation needs one
  Index top_k = 5;
  std::string class_names_file, label_map_file;
  float min_score = 0.5;               ///< of the boxes to show
  bool palette = true, legend = true;  ///< for label maps and their overlays
  Progress progress;
};

/// A segmentation net gives NAME_labels.png and NAME_overlay.png for each image. A classifier's
/// best classes go to `out`, and to predictions.tsv; a detector's boxes to `out`, detections.tsv
/// and NAME_boxes.png; a text reader's lines to `out` and readings.tsv. Returns the kind of net.
Predictor::Task predict_files(const NetDescription& net, const NetContext& context,
                              const PredictorOptions& options, const PredictJob& job,
                              std::ostream& out);

}  // namespace caffe
