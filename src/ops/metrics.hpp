// Ranking class scores and comparing them with labels.
#pragma once

#include "ops/labels.hpp"

namespace caffe::ops {

/// The best class at `position` among those that rank behind `previous` (-1: among all).
/// Among equal scores the last is the best, unless `first_wins`.
CAFFE_HOST_DEVICE inline Index next_best(const AxisView& view, const float* scores, Index position,
                                         Index previous, bool first_wins = false) {
  const float* score = scores + view.offset(position, 0);
  const auto ahead = [&](Index a, Index b) {
    const float first = score[a * view.inner];
    const float second = score[b * view.inner];
    return first > second || (first == second && (first_wins ? a < b : a > b));
  };
  Index best = -1;
  for (Index c = 0; c < view.size; ++c) {
    if ((previous < 0 || ahead(previous, c)) && (best < 0 || ahead(c, best))) best = c;
  }
  return max<Index>(best, 0);  // only NaNs leave no candidate
}

/// The k best of each position, in descending order. Either output may be absent.
struct TopK {
  AxisView view;
  const float* scores;
  Index k;
  AxisView result;  ///< the view of both outputs
  float* indices;
  float* values;
  bool first_wins = false;

  CAFFE_HOST_DEVICE Index size() const { return view.positions(); }
  CAFFE_HOST_DEVICE void operator()(Index position) const {
    Index best = -1;
    for (Index rank = 0; rank < k; ++rank) {
      best = next_best(view, scores, position, best, first_wins);
      const Index i = result.offset(position, rank);
      if (indices != nullptr) indices[i] = static_cast<float>(best);
      if (values != nullptr) values[i] = scores[view.offset(position, best)];
    }
  }
};

/// The fraction of labels that fewer than k other classes equal or beat, overall or for each class.
struct Accuracy : Reduction<SumPair> {
  AxisView view;
  const float* scores;
  Labels labels;
  Index k;
  bool per_class;
  float* accuracy;
  double* counted;  ///< the number of labels behind each value

  CAFFE_HOST_DEVICE Index segments() const { return per_class ? view.size : 1; }
  CAFFE_HOST_DEVICE Index length() const { return view.positions(); }
  CAFFE_HOST_DEVICE SumPair term(Index segment, Index position) const {
    const Index label = labels.at(position);
    if (label < 0 || (per_class && label != segment)) return {};
    const float* score = scores + view.offset(position, 0);
    const float truth = score[label * view.inner];
    Index rivals = -1;  // the loop counts the true class too; a NaN beats everything
    for (Index c = 0; c < view.size; ++c) rivals += score[c * view.inner] < truth ? 0 : 1;
    return {rivals < k ? 1.0 : 0.0, 1};
  }
  CAFFE_HOST_DEVICE void finish(Index segment, const SumPair& total) const {
    accuracy[segment] = static_cast<float>(total.first / max(total.second, 1.0));
    counted[segment] = total.second;
  }
};

/// matrix[label][prediction] += 1. Neighbouring pixels mostly agree, so each call walks a range of
/// them and touches the shared matrix once for each run of equal cells.
struct CountConfusion {
  static constexpr Index kStretch = 64;

  AxisView view;
  const float* scores;
  Labels labels;
  AtomicCount* matrix;

  CAFFE_HOST_DEVICE Index size() const { return divide_up(view.positions(), kStretch); }
  CAFFE_HOST_DEVICE void operator()(Index stretch) const {
    Index cell = 0;
    Index run = 0;
    const Index end = min(view.positions(), (stretch + 1) * kStretch);
    for (Index position = stretch * kStretch; position < end; ++position) {
      const Index label = labels.at(position);
      if (label < 0) continue;
      const Index next = label * view.size + next_best(view, scores, position, -1);
      if (next != cell && run > 0) matrix[cell].add(run);
      run = next == cell ? run + 1 : 1;
      cell = next;
    }
    if (run > 0) matrix[cell].add(run);
  }
};

struct Overlap {
  double intersection = 0, both = 0;  ///< `both` is the union

  CAFFE_HOST_DEVICE bool occurs() const { return both > 0; }
  CAFFE_HOST_DEVICE double iou() const { return occurs() ? intersection / both : 0; }
};

/// Class c's overlap in a confusion matrix whose cells `count(cell)` reads.
template <class Count>
CAFFE_HOST_DEVICE Overlap overlap(Index classes, Index c, Count count) {
  Overlap result{count(c * classes + c), 0};
  for (Index other = 0; other < classes; ++other) {
    result.both += count(c * classes + other) + (other != c ? count(other * classes + c) : 0);
  }
  return result;
}

/// Writes the pixel accuracy, the mean recall of the classes that have labels, and the mean IoU of
/// all classes, in which one that does not occur counts as 1.
template <class Count>
CAFFE_HOST_DEVICE void score_segmentation(Index classes, Count count, float* scores) {
  SumPair pixels;
  SumPair recalls;
  double ious = 0;
  for (Index c = 0; c < classes; ++c) {
    const Overlap of_class = overlap(classes, c, count);
    double labelled = 0;
    for (Index other = 0; other < classes; ++other) labelled += count(c * classes + other);
    pixels += {of_class.intersection, labelled};
    if (labelled > 0) recalls += {of_class.intersection / labelled, 1};
    ious += of_class.occurs() ? of_class.iou() : 1;
  }
  scores[0] = static_cast<float>(pixels.first / max(pixels.second, 1.0));
  scores[1] = static_cast<float>(recalls.first / max(recalls.second, 1.0));
  scores[2] = static_cast<float>(ious / static_cast<double>(classes));
}

/// Writes whichever outputs are present, then scales the matrix by `keep`.
struct ScoreConfusion {
  Index classes;
  AtomicCount* matrix;
  double keep;
  float* mean_iou;  ///< over the classes that occur
  float* class_iou;
  float* counts;
  float* segmentation;  ///< the three values of score_segmentation

  CAFFE_HOST_DEVICE static Index size() { return 1; }
  CAFFE_HOST_DEVICE void operator()(Index /*only*/) const {
    const auto count = [this](Index cell) { return static_cast<double>(matrix[cell].value); };
    SumPair total;
    for (Index c = 0; c < classes; ++c) {
      const Overlap of_class = overlap(classes, c, count);
      total += {of_class.iou(), of_class.occurs() ? 1.0 : 0.0};
      if (class_iou != nullptr) class_iou[c] = static_cast<float>(of_class.iou());
    }
    if (mean_iou != nullptr) {
      *mean_iou = static_cast<float>(total.first / max(total.second, 1.0));
    }
    if (segmentation != nullptr) score_segmentation(classes, count, segmentation);
    for (Index cell = 0; cell < classes * classes; ++cell) {
      if (counts != nullptr) counts[cell] = static_cast<float>(count(cell));
      matrix[cell].value = static_cast<unsigned long long>(count(cell) * keep);
    }
  }
};

}  // namespace caffe::ops
