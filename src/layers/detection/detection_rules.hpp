#pragma once

#include "layers/onnx_builder.hpp"
#include "ops/detection.hpp"

namespace caffe {

/// How DetectionOutput gets from offsets and scores to detections.
struct DetectionRules {
  Index classes, background;
  bool shared_location, with_variance;
  ops::DecodeBoxes::Code code;
  float min_score, max_overlap, eta;
  Index top_k, keep_top_k;  ///< INT32_MAX for all
};

Name detections_to_onnx(OnnxBuilder& onnx, const DetectionRules& rules);

}  // namespace caffe
