#pragma once

#include "layers/expression.hpp"
#include "ops/detection.hpp"

namespace caffe {

/// How DetectionOutput gets from offsets and scores to detections.
struct DetectionRules {
  Index classes, background;
  bool shared_location, with_variance;
  ops::DecodeBoxes::Code code;
  float least_score, most_overlap, eta;
  Index top_k, keep_top_k;  ///< INT32_MAX for all
};

Name express_detections(Expression& onnx, const DetectionRules& rules);

}  // namespace caffe
