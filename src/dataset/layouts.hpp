// The ways in which a folder may hold labels.
#pragma once

#include "dataset/dataset.hpp"
#include "dataset/pairing.hpp"

namespace caffe {

/// The label files of one kind that a folder has.
struct LabelFiles {
  Pairs pairs;
  std::vector<std::string> files;  ///< the images that are masks, paired or not
  std::string objection;           ///< if there are no pairs: why some likely files were not taken
};

/// These look at the contents of a few files. They take only those whose paths contain `part`.
LabelFiles find_masks(const Dataset& data, const std::vector<std::string>& images,
                      const std::string& part);
LabelFiles find_annotations(const Dataset& data, const std::vector<std::string>& images,
                            const std::string& part);

/// Makes the items of class folders. Returns an objection if the images do not lie in any.
std::string sort_into_classes(Dataset& data, const std::vector<std::string>& images);

}  // namespace caffe
