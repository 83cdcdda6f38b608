// YOLOv3: turning one scale's map of predictions into candidates for suppression.
#pragma once

#include "core/bounding_box.hpp"
#include "ops/function.hpp"

namespace caffe::ops {

/// Gives each anchor of each cell its box, its best class and that class's score. Suppression
/// ignores classes, so a box's other classes could never survive it.
struct DecodeYolo {
  enum Channel { kX, kY, kWidth, kHeight, kObjectness, kClasses };

  ImageView view;
  const float* x;
  Index anchors;
  const float* anchor_sizes;  ///< a width and a height for each, in cells
  float min_score;            ///< a box whose objectness is no higher gets only the score 0
  Index per_image;            ///< the results of successive images lie this far apart
  Box* boxes;
  float* scores;
  float* labels;  ///< counted from 1

  CAFFE_HOST_DEVICE Index size() const { return view.images * view.rows * view.columns * anchors; }
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    const Index count = view.rows * view.columns * anchors;
    const Index anchor = i % anchors;
    const Index row = i % count / anchors / view.columns;
    const Index column = i / anchors % view.columns;
    const Index depth = view.channels / anchors;
    const Index at = i / count * per_image + i % count;
    const auto raw = [&](Index k) {
      return x[view.offset(i / count, anchor * depth + k, row, column)];
    };
    const float objectness = logistic(raw(kObjectness));
    scores[at] = 0;
    if (objectness <= min_score) return;

    Index best = kClasses;
    for (Index k = best + 1; k < depth; ++k) best = raw(k) > raw(best) ? k : best;
    scores[at] = objectness * logistic(raw(best));
    labels[at] = static_cast<float>(best - kClasses + 1);
    const auto columns = static_cast<float>(view.columns);
    const auto rows = static_cast<float>(view.rows);
    const float centre_x = (static_cast<float>(column) + logistic(raw(kX))) / columns;
    const float centre_y = (static_cast<float>(row) + logistic(raw(kY))) / rows;
    const float half_width = expf(raw(kWidth)) * anchor_sizes[2 * anchor] / columns / 2;
    const float half_height = expf(raw(kHeight)) * anchor_sizes[2 * anchor + 1] / rows / 2;
    boxes[at] = {centre_x - half_width, centre_y - half_height, centre_x + half_width,
                 centre_y + half_height};
  }
};

}  // namespace caffe::ops
