// Pairing images with their masks or annotation files, by name.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace caffe {

/// For each image that has any, the label files that go with it.
using Pairs = std::map<std::string, std::vector<std::string>>;

/// Names match whatever their case and extension. A label file's may have a suffix, such as "_L",
/// and either may have a word such as "img" or "mask" at one end. If several images have a name,
/// their folders decide.
Pairs pair_by_name(const std::vector<std::string>& images, const std::vector<std::string>& labels);

/// Those of the images that may be another's mask, because they lie beside one whose name differs
/// only in a suffix, or in being a JPEG.
std::vector<std::string> named_after_neighbours(const std::vector<std::string>& images);

}  // namespace caffe
