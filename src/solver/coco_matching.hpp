// Judging detections as COCO does, with difficult objects as its crowds.
#pragma once

#include <bitset>
#include <vector>

#include "core/bounding_box.hpp"

namespace caffe {

/// COCO's IoU thresholds are 0.5, 0.55, ..., 0.95.
constexpr int kCocoThresholds = 10;

/// For each threshold, whether a detection is a true or a false positive. It may be neither.
struct Verdict {
  Index label;
  float score;
  std::bitset<kCocoThresholds> hit, miss;
};

/// The verdicts on each image's best 100 detections of each class, by image and falling score.
std::vector<Verdict> judge_as_coco(std::vector<DetectionRow> detections,
                                   const std::vector<ObjectRow>& objects);

}  // namespace caffe
