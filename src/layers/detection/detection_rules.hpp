#pragma once

#include <span>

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
  float min_objectness = 0;
};

/// DetectionOutput's bottoms. The last two are RefineDet's.
struct DetectionBottom {
  enum Position { kOffsets, kScores, kPriors, kFirstScores, kFirstOffsets };
};

/// Whether bottom 3 holds the first stage's probabilities. SSD may give the image there instead.
inline bool has_first_stage(std::span<const Shape> bottoms) {
  using enum DetectionBottom::Position;
  if (bottoms.size() != kFirstScores + 1) return bottoms.size() > kFirstOffsets;
  return bottoms[kFirstScores].rank() != 4 || bottoms[kFirstScores].count(2, 4) == 1;
}

Name detections_to_onnx(OnnxBuilder& onnx, const DetectionRules& rules);

/// Detections from boxes that suppress each other whatever their labels. The axes of the three
/// tensors are [image][box][...].
Name labelled_detections_to_onnx(OnnxBuilder& onnx, const Name& boxes, const Name& scores,
                                 const Name& labels, float min_score, float max_overlap);

}  // namespace caffe
