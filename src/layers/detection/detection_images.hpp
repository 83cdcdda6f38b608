#pragma once

#include "format/settings.hpp"
#include "ops/detection_evaluation.hpp"

namespace caffe {

/// The images of a block's `name_size_file`, as its `resize_param` places them in the net's input.
struct ListedImages {
  ListedImages() = default;
  explicit ListedImages(const Settings& block);

  Index size() const { return std::ssize(originals); }

  std::vector<std::string> names;
  std::vector<ops::OriginalImage> originals;
};

}  // namespace caffe
