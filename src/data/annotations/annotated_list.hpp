#pragma once

#include "data/annotated_sources.hpp"
#include "data/annotations/annotations.hpp"

namespace caffe {

class ClassLabels;

/// Image files, each with its annotations, whose marks have their labels.
struct AnnotatedList {
  /// Reads a list or a COCO file. Bad annotations go to `problems`, if given, and their images are
  /// left out.
  static AnnotatedList read(const AnnotatedFiles& files, Problems* problems = nullptr);
  /// The same, for images whose annotation files are `named`. One with no name is looked for.
  static AnnotatedList read(const ImageList& images, const ImageList& named, ClassLabels& labels,
                            const std::string& type, Problems* problems);

  ImageList images;
  std::vector<Annotations> annotations;
};

/// If `label_type` is empty, the file's extension and contents decide.
std::variant<Annotations, CocoFile> read_annotation_file(const std::string& path,
                                                         const std::string& label_type);

/// A COCO file's `file_name` as a path here.
std::string normal_path(std::string path);

/// The images of a COCO file, in its order.
ImageList images_of(const CocoFile& coco, const std::string& root);

SourcePointer open_annotated_list(AnnotatedList list, Pixels pixels);

}  // namespace caffe
