// The sources of samples for detectors.
#pragma once

#include "data/sources.hpp"

namespace caffe {

struct AnnotatedFiles {
  std::string source;      ///< an LMDB, a list of images and annotation files, or a COCO file
  std::string root;        ///< of the paths in a list or a COCO file
  std::string label_type;  ///< xml, json, txt, coco or yolo; if empty, each file's own
  std::string label_map;   ///< optional, unless the annotations name their classes
};

/// Samples have `objects`, except those from records with no annotation type. All annotation files
/// are read at once. The bad ones go to `problems`, if given, and their images are left out.
SourcePointer open_annotated(const AnnotatedFiles& files, Pixels pixels,
                             Problems* problems = nullptr);

}  // namespace caffe
