// SSD: making the prior boxes, and turning the net's offsets and scores into a list of detections.
#pragma once

#include "core/bounding_box.hpp"
#include "ops/op.hpp"

namespace caffe::ops {

struct MakePriors {
  Index rows, columns, kinds;
  const float* sizes;  ///< a width and a height in pixels for each kind
  float image_height, image_width, row_step, column_step, offset;
  bool clip;
  Box variance;
  Box* priors;  ///< followed by as many variances

  CAFFE_HOST_DEVICE Index size() const { return rows * columns * kinds; }
  CAFFE_HOST_DEVICE float fraction(float pixels, float whole) const {
    return clip ? min(max(pixels / whole, 0.0F), 1.0F) : pixels / whole;
  }
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    const Index row = i / kinds / columns;
    const float x = (static_cast<float>(i / kinds % columns) + offset) * column_step;
    const float y = (static_cast<float>(row) + offset) * row_step;
    const float width = sizes[i % kinds * 2];
    const float height = sizes[i % kinds * 2 + 1];
    priors[i] = {fraction(x - width / 2, image_width), fraction(y - height / 2, image_height),
                 fraction(x + width / 2, image_width), fraction(y + height / 2, image_height)};
    priors[size() + i] = variance;
  }
};

/// Boxes are [image][prior][slot], with one slot, or one for each class. Scores are
/// [image][prior][class].
struct Candidates {
  Index images, priors, classes, slots;
  const float* scores;
  Box* boxes;
  const float* labels = nullptr;  ///< [image][prior], where all classes share one list

  CAFFE_HOST_DEVICE float score(Index image, Index label, Index prior) const {
    return scores[(image * priors + prior) * classes + label];
  }
  CAFFE_HOST_DEVICE const Box& box(Index image, Index label, Index prior) const {
    return boxes[(image * priors + prior) * slots + label % slots];
  }
  /// The label that is written for a detection.
  CAFFE_HOST_DEVICE float label_of(Index image, Index label, Index prior) const {
    return labels != nullptr ? labels[image * priors + prior] : static_cast<float>(label);
  }
};

struct DecodeBoxes {
  enum class Code { kCorner, kCenterSize, kCornerSize };

  Candidates all;
  Code code;
  bool with_variance;
  const Box* offsets;
  const Box* priors;
  bool refines = false;  ///< it moves the boxes that are there, and uses only the priors' variances

  CAFFE_HOST_DEVICE Index size() const { return all.images * all.priors * all.slots; }
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    const Index prior = i / all.slots % all.priors;
    const Box p = refines ? all.boxes[i] : priors[prior];
    const Box v = with_variance ? priors[all.priors + prior] : Box{1, 1, 1, 1};
    const Box d{offsets[i].left * v.left, offsets[i].top * v.top, offsets[i].right * v.right,
                offsets[i].bottom * v.bottom};
    const float width = code == Code::kCorner ? 1 : p.right - p.left;
    const float height = code == Code::kCorner ? 1 : p.bottom - p.top;
    if (code != Code::kCenterSize) {
      all.boxes[i] = {p.left + d.left * width, p.top + d.top * height, p.right + d.right * width,
                      p.bottom + d.bottom * height};
      return;
    }
    const float x = (p.left + p.right) / 2 + d.left * width;
    const float y = (p.top + p.bottom) / 2 + d.top * height;
    const float half_width = expf(d.right) * width / 2;
    const float half_height = expf(d.bottom) * height / 2;
    all.boxes[i] = {x - half_width, y - half_height, x + half_width, y + half_height};
  }
};

/// RefineDet: a prior that the first stage takes for background gets the score 1 for class 0, and 0
/// for the others.
struct DiscardBackground {
  Candidates all;
  const float* first_stage;  ///< [image][prior]: the probabilities of background and of an object
  float min_objectness;
  float* scores;

  CAFFE_HOST_DEVICE Index size() const { return all.images * all.priors; }
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    const bool discards = first_stage[2 * i + 1] < min_objectness;
    for (Index at = i * all.classes; at < (i + 1) * all.classes; ++at)
      scores[at] = discards ? 0 : all.scores[at];
    if (discards) scores[i * all.classes] = 1;
  }
};

/// For each image and class: a list with capacity for every prior, the number of boxes that survive
/// suppression, and the number of those that are output.
struct Survivors {
  std::int32_t* lists;
  std::int32_t* counts;
  std::int32_t* quotas;
};

/// Non-maximum suppression, for each image and class. The candidates form a heap at the start of
/// the list, and the survivors grow from its end into the space that the heap frees.
struct SuppressBoxes {
  Candidates all;
  Index background, top_k;
  float min_score, max_overlap, eta;
  Survivors survivors;

  CAFFE_HOST_DEVICE Index size() const { return all.images * all.classes; }

  CAFFE_HOST_DEVICE void sift(Index list, std::int32_t* heap, Index count, Index at) const {
    const auto ahead = [&](std::int32_t a, std::int32_t b) {
      const float first = all.score(list / all.classes, list % all.classes, a);
      const float second = all.score(list / all.classes, list % all.classes, b);
      return first > second || (first == second && a < b);
    };
    const std::int32_t moving = heap[at];
    for (Index child = 2 * at + 1; child < count; at = child, child = 2 * at + 1) {
      if (child + 1 < count && ahead(heap[child + 1], heap[child])) ++child;
      if (!ahead(heap[child], moving)) break;
      heap[at] = heap[child];
    }
    heap[at] = moving;
  }

  CAFFE_HOST_DEVICE void operator()(Index list) const {
    const Index image = list / all.classes;
    const Index label = list % all.classes;
    std::int32_t* heap = survivors.lists + list * all.priors;
    Index count = 0;
    for (std::int32_t prior = 0; label != background && prior < all.priors; ++prior) {
      if (all.score(image, label, prior) > min_score) heap[count++] = prior;
    }
    for (Index at = count / 2 - 1; at >= 0; --at) sift(list, heap, count, at);

    std::int32_t* last = heap + all.priors - 1;
    std::int32_t kept = 0;
    float limit = max_overlap;
    for (Index rank = 0; rank < top_k && count > 0; ++rank) {
      const std::int32_t best = heap[0];
      heap[0] = heap[--count];
      sift(list, heap, count, 0);
      Index rival = 0;
      while (rival < kept &&
             all.box(image, label, best).iou(all.box(image, label, last[-rival])) <= limit)
        ++rival;
      if (rival < kept) continue;
      last[-kept++] = best;
      if (eta < 1 && limit > 0.5F) limit *= eta;
    }
    survivors.counts[list] = kept;
  }
};

/// Writes rows of image, label, score and box, for the best `keep` detections of each image. The
/// unused rows are all -1, but if there are no detections at all, row i starts with image i.
struct ListDetections {
  static constexpr Index kWidth = DetectionRow::kWidth;

  Candidates all;
  Survivors survivors;
  Index keep;
  float* rows;

  CAFFE_HOST_DEVICE static Index size() { return 1; }
  CAFFE_HOST_DEVICE Index prior(Index list, Index rank) const {
    return survivors.lists[(list + 1) * all.priors - 1 - rank];
  }

  CAFFE_HOST_DEVICE void assign_quotas(Index image) const {
    const Index first = image * all.classes;
    const auto next_score = [&](Index list) {
      return all.score(image, list - first, prior(list, survivors.quotas[list]));
    };
    for (Index list = first; list < first + all.classes; ++list) survivors.quotas[list] = 0;
    for (Index taken = 0; taken < keep; ++taken) {
      Index best = -1;
      for (Index list = first; list < first + all.classes; ++list) {
        if (survivors.quotas[list] < survivors.counts[list] &&
            (best < 0 || next_score(list) > next_score(best)))
          best = list;
      }
      if (best < 0) return;
      ++survivors.quotas[best];
    }
  }

  CAFFE_HOST_DEVICE void operator()(Index /*only*/) const {
    float* row = rows;
    for (Index image = 0; image < all.images; ++image) {
      assign_quotas(image);
      for (Index label = 0, list = image * all.classes; label < all.classes; ++label, ++list) {
        for (Index rank = 0; rank < survivors.quotas[list]; ++rank) {
          const Box& box = all.box(image, label, prior(list, rank));
          const float values[kWidth] = {static_cast<float>(image),
                                        all.label_of(image, label, prior(list, rank)),
                                        all.score(image, label, prior(list, rank)),
                                        box.left,
                                        box.top,
                                        box.right,
                                        box.bottom};
          for (const float value : values) *row++ = value;
        }
      }
    }
    const bool none = row == rows;
    while (row != rows + all.images * keep * kWidth) *row++ = -1;
    for (Index image = 0; none && image < all.images; ++image)
      rows[image * kWidth] = static_cast<float>(image);
  }
};

}  // namespace caffe::ops
