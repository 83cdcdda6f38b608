// What the layers that make or read a detector's offsets, scores and priors have in common.
#pragma once

#include "layers/layer.hpp"
#include "ops/detection.hpp"

namespace caffe {

/// A tensor's floats, four at a time.
inline Box* boxes_in(const Tensor& tensor) { return reinterpret_cast<Box*>(tensor.data()); }

inline ops::DecodeBoxes::Code read_box_code(const Settings& settings) {
  return static_cast<ops::DecodeBoxes::Code>(
      settings.choice("code_type", {"CORNER", "CENTER_SIZE", "CORNER_SIZE"}));
}

/// The sizes, with no addresses yet.
inline ops::Candidates candidates_of(const Shape& offsets, const Shape& priors, Index classes,
                                     bool shared_location) {
  return {offsets[offsets.axis(0)], priors.count() / 8, classes, shared_location ? 1 : classes};
}

/// Fails unless the first three bottoms fit each other.
inline ops::Candidates checked_candidates(Shapes bottoms, Index classes, bool shared_location) {
  const ops::Candidates all = candidates_of(bottoms[0], bottoms[2], classes, shared_location);
  if (bottoms[2].count() % 8 != 0 || all.priors > INT32_MAX ||
      bottoms[0].count() != all.images * all.priors * all.slots * 4 ||
      bottoms[1].count() != all.images * all.priors * all.classes) {
    fail(all.priors, " priors and ", all.classes, " classes need ", all.priors * all.slots * 4,
         " offsets and ", all.priors * all.classes, " scores for each image, but the bottoms are ",
         join(bottoms, ", "));
  }
  return all;
}

}  // namespace caffe
