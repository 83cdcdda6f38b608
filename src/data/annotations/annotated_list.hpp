#pragma once

#include "data/annotated_sources.hpp"
#include "data/annotations/annotations.hpp"

namespace caffe {

/// Image files, each with its annotations, whose marks have their labels.
struct AnnotatedList {
  /// Reads a list or a COCO file. Bad annotations go to `problems`, if given, and their images are
  /// left out.
  static AnnotatedList read(const AnnotatedFiles& files, Problems* problems = nullptr);

  ImageList images;
  std::vector<Annotations> annotations;
};

/// The images of a COCO file, in its order.
ImageList images_of(const CocoFile& coco, const std::string& root);

SourcePointer open_annotated_list(AnnotatedList list, Pixels pixels);

}  // namespace caffe
