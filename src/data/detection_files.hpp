// Detections in the formats that the benchmarks' own tools score.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/bounding_box.hpp"

namespace caffe {

/// A box in pixels, rounded to hundredths.
struct SavedBox {
  explicit SavedBox(const Box& pixels);
  Box corners() const;

  double x, y, width, height;
};

struct SavedDetection {
  std::string image;
  Index label;
  float score;
  SavedBox box;
};

enum class DetectionFormat { kVoc, kCoco, kIlsvrc };

/// The files' contents, by the ends of their names, none of which has a folder in it. `classes`
/// names every label that a detection may have.
std::map<std::string, std::string> detection_files(DetectionFormat format,
                                                   const std::vector<SavedDetection>& detections,
                                                   const std::map<Index, std::string>& classes);

}  // namespace caffe
