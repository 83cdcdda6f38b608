// A data set's samples, with the same class numbers for every split.
#pragma once

#include "data/annotations/annotated_list.hpp"
#include "dataset/masks.hpp"
#include "format/label_map.hpp"

namespace caffe {

/// Reads all the masks, and passes over those that cannot be read. The classes are named by
/// `names_file`, or else by the data set's own table.
MaskClasses find_mask_classes(const Dataset& data, const std::string& names_file, int threads);
SourcePointer open_masked(const Dataset& data, MaskClasses classes);

/// The classes that have objects, from label 1. Their order is that of `names_file`, or else of the
/// data set's own label map or list of names.
LabelMapFile find_object_classes(const Dataset& data, const std::string& names_file);
/// Bad annotations go to `problems`, if given, and their images are left out.
AnnotatedList read_objects(const Dataset& data, const LabelMapFile& classes, Problems* problems);

}  // namespace caffe
