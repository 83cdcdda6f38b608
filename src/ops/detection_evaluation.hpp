// Judging a batch's detections against its objects, by the rules of PASCAL VOC.
#pragma once

#include "core/bounding_box.hpp"
#include "ops/op.hpp"

namespace caffe::ops {

/// An image before it was resized for the net.
struct OriginalImage {
  float width, height;
  Box place;  ///< where it lies in the net's input

  /// A box of the net's input, in this image's pixels and clipped to them.
  CAFFE_HOST_DEVICE Box pixels(const Box& box) const {
    const Box own = box.within(place).clipped();
    return {own.left * width, own.top * height, own.right * width, own.bottom * height};
  }
};

/// Finds a batch's position in the endless sequence of images. As for a data layer, that follows
/// from the pass's number, but a program may also feed consecutive batches of different sizes.
struct BatchPosition {
  Index next_pass, first, images;

  CAFFE_HOST_DEVICE void move_to(Index pass, Index batch_size) {
    if (pass + 1 != next_pass) first = pass == next_pass ? first + images : pass * batch_size;
    next_pass = pass + 1;
    images = batch_size;
  }
};

template <class Row>
CAFFE_HOST_DEVICE bool is_used(const Row& row) {
  return row.image >= 0 && row.image < 1e9F && row.label >= 0;
}

template <class A, class B>
CAFFE_HOST_DEVICE bool same_image_and_class(const A& a, const B& b) {
  return a.image == b.image && a.label == b.label;
}

/// What the three operations share. A detection's rank is its place in `order`.
struct Evaluation {
  Index detection_rows, object_rows;
  const DetectionRow* detections;
  const ObjectRow* objects;
  std::int32_t* order;    ///< the rows by image, class and falling score; unused ones last
  std::int32_t* matches;  ///< for each rank, the row of its object, or -1
  BatchPosition* position;

  CAFFE_HOST_DEVICE const DetectionRow& at(Index rank) const { return detections[order[rank]]; }
};

struct RowSurvey {
  Index misplaced = 0, images = 0;

  CAFFE_HOST_DEVICE RowSurvey& operator+=(const RowSurvey& other) {
    misplaced += other.misplaced;
    images = max(images, other.images);
    return *this;
  }
};

/// Sets the order and the position. DetectionOutput's rows are in order already, so it is rare that
/// one thread has to sort them.
struct OrderDetections : Reduction<RowSurvey> {
  Evaluation e;
  Index pass;
  Index batch_size;  ///< at least; the rows may name more images

  CAFFE_HOST_DEVICE static Index segments() { return 1; }
  CAFFE_HOST_DEVICE Index length() const { return max(e.detection_rows, e.object_rows); }

  CAFFE_HOST_DEVICE bool precedes(Index first, Index second) const {
    const DetectionRow& a = e.detections[first];
    const DetectionRow& b = e.detections[second];
    if (!is_used(a) || !is_used(b)) return is_used(a);
    if (a.image != b.image) return a.image < b.image;
    if (a.label != b.label) return a.label < b.label;
    return a.score != b.score ? a.score > b.score : first < second;
  }

  CAFFE_HOST_DEVICE RowSurvey term(Index /*segment*/, Index i) const {
    const auto up_to = [](float image) {
      return image >= 0 && image < 1e9F ? static_cast<Index>(image) + 1 : 0;
    };
    RowSurvey survey{0, i < e.object_rows ? up_to(e.objects[i].image) : 0};
    if (i >= e.detection_rows) return survey;
    e.order[i] = static_cast<std::int32_t>(i);
    return survey += {i > 0 && precedes(i, i - 1) ? 1 : 0, up_to(e.detections[i].image)};
  }

  CAFFE_HOST_DEVICE void finish(Index /*segment*/, const RowSurvey& survey) const {
    e.position->move_to(pass, max(batch_size, survey.images));
    for (Index gap = survey.misplaced > 0 ? e.detection_rows : 1; gap > 1;) {  // Shellsort
      gap = max<Index>(1, gap * 5 / 11);
      for (Index i = gap; i < e.detection_rows; ++i) {
        const std::int32_t row = e.order[i];
        Index to = i;
        for (; to >= gap && precedes(row, e.order[to - gap]); to -= gap)
          e.order[to] = e.order[to - gap];
        e.order[to] = row;
      }
    }
  }
};

/// Gives each detection the object of its image and class that it overlaps most, if that is enough.
struct MatchDetections {
  Evaluation e;
  float min_overlap;
  Index listed;  ///< the number of `originals`; if 0, overlaps are measured on fractions
  const OriginalImage* originals;

  CAFFE_HOST_DEVICE Index size() const { return e.detection_rows; }

  CAFFE_HOST_DEVICE float overlap(const DetectionRow& detection, const Box& object) const {
    if (listed == 0) return detection.box.iou(object);
    const OriginalImage& image =
        originals[(e.position->first + static_cast<Index>(detection.image)) % listed];
    const Box a = image.pixels(detection.box);
    const Box b = image.pixels(object);
    const Box shared = a.intersection(b);
    if (shared.width() < 0 || shared.height() < 0) return 0;
    // In VOC, both corners are pixels of the box.
    const auto area = [](const Box& box) { return (box.width() + 1) * (box.height() + 1); };
    return area(shared) / (area(a) + area(b) - area(shared));
  }

  CAFFE_HOST_DEVICE void operator()(Index rank) const {
    const DetectionRow& detection = e.at(rank);
    const Index rows = is_used(detection) ? e.object_rows : 0;
    std::int32_t match = -1;
    float best = -1;
    for (std::int32_t row = 0; row < rows; ++row) {
      if (!same_image_and_class(detection, e.objects[row])) continue;
      const float iou = overlap(detection, e.objects[row].box);
      if (iou > best) match = row;
      best = max(best, iou);
    }
    e.matches[rank] = best >= min_overlap ? match : -1;
  }
};

/// Writes a row with each class's number of objects, and then a verdict for each rank.
struct JudgeDetections {
  Evaluation e;
  Index classes;  ///< without the background
  Index background;
  bool counts_difficult;
  VerdictRow* rows;

  CAFFE_HOST_DEVICE Index size() const { return classes + e.detection_rows; }
  CAFFE_HOST_DEVICE bool counts(const ObjectRow& object) const {
    return counts_difficult || object.difficult == 0;
  }

  CAFFE_HOST_DEVICE VerdictRow count_objects(Index label) const {
    VerdictRow row{-1, static_cast<float>(label), 0, -1, -1};
    for (const ObjectRow* object = e.objects; object != e.objects + e.object_rows; ++object)
      row.score += is_used(*object) && object->label == row.label && counts(*object) ? 1 : 0;
    return row;
  }

  CAFFE_HOST_DEVICE VerdictRow judge(Index rank) const {
    const DetectionRow& detection = e.at(rank);
    if (!is_used(detection)) return {-1, -1, -1, -1, -1};
    const std::int32_t match = e.matches[rank];
    const bool ignored = match >= 0 && !counts(e.objects[match]);
    bool hit = match >= 0 && !ignored;
    for (Index rival = rank - 1; hit && rival >= 0 && same_image_and_class(detection, e.at(rival));
         --rival)
      hit = e.matches[rival] != match;
    return {detection.image, detection.label, detection.score, hit ? 1.0F : 0,
            hit || ignored ? 0 : 1.0F};
  }

  CAFFE_HOST_DEVICE void operator()(Index i) const {
    rows[i] = i < classes ? count_objects(i < background ? i : i + 1) : judge(i - classes);
  }
};

}  // namespace caffe::ops
