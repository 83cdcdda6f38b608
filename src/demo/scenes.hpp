#pragma once

#include <cstdint>
#include <string>

#include "core/progress.hpp"

namespace caffe {

struct SceneSet {
  Index train, validation;
  std::uint64_t seed;
};

/// Draws cartoon streets with exact label maps of 7 classes, and lists them in train_images.txt,
/// train_labels.txt, val_images.txt and val_labels.txt, relative to `folder`. For detectors,
/// train_objects.txt and val_objects.txt pair the images with the boxes of 4 classes, which
/// labelmap.prototxt names.
void generate_scenes(const std::string& folder, const SceneSet& set, int threads,
                     const Progress& progress);

}  // namespace caffe
