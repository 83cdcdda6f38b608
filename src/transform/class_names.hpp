#pragma once

#include "format/label_map.hpp"
#include "format/net_description.hpp"

namespace caffe {

/// From a list of names or a label map: `file`, or if that is empty the net's `class_names_file`.
ClassNames stated_class_names(const NetDescription& net, const std::string& file);

/// The same, or else from the first of the net's own label maps that can be read.
ClassNames any_class_names(const NetDescription& net, const std::string& file);

ClassNames names_in_label_map(const std::string& path);

}  // namespace caffe
