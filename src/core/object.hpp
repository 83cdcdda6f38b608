#pragma once

#include <vector>

#include "core/bounding_box.hpp"

namespace caffe {

/// A thing to detect in an image.
struct Object {
  int label;
  int instance;  ///< counts the image's objects of this label, from 0
  Box box;
  bool difficult = false;
};

/// In the order of a record: grouped by label, with the labels in the order of first appearance.
using Objects = std::vector<Object>;

}  // namespace caffe
