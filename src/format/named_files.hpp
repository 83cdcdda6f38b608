// As in Caffe, the paths in a prototxt start from the working folder, unless it says
// `paths_from_here`.
#pragma once

#include <google/protobuf/message.h>

#include <string>

namespace caffe {

/// If a net or solver that was read from `file` has that field, this puts the file's folder before
/// its paths and clears the field. So they stay right in any file that is made from it.
void locate_named_files(google::protobuf::Message& message, const std::string& file);

}  // namespace caffe
