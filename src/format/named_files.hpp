// As in Caffe, the paths in a prototxt start from the working folder. One that leads nowhere from
// there is looked for beside the prototxt, so a project can be used from any folder.
#pragma once

#include <google/protobuf/message.h>

#include <string>

namespace caffe {

/// Rewrites such paths in a net or solver that was read from `file`. If a solver's net is among
/// them, its `snapshot_prefix` starts from its own folder too.
void locate_named_files(google::protobuf::Message& message, const std::string& file);

}  // namespace caffe
