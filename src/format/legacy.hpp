// Bringing nets in Caffe's older syntaxes up to date. For this module only.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "core/error.hpp"

namespace google::protobuf {
class Message;
}

namespace caffe {

/// The field of its net that a layer was written as: "layer", "layers" or "input".
struct WrittenAs {
  std::string field;
  int index;
};
using LayerOrigins = std::map<const google::protobuf::Message*, WrittenAs>;

/// Turns V0 and V1 `layers`, and net-level `input`, into `layer` blocks, in a NetParameter or in
/// the nets inside a SolverParameter.
LayerOrigins upgrade_nets(google::protobuf::Message& file,
                          const std::function<SourceLocation(const WrittenAs&)>& locate);

/// Weights are matched by name. So where several layers of a net have none, each is named after its
/// type and top, as in "(Scale conv1)".
void name_layers(google::protobuf::Message& file);

}  // namespace caffe
