// Nets as messages, in today's syntax.
#pragma once

#include "io.hpp"

namespace caffe {

inline bool UpgradeNetAsNeeded(const string& /*path*/, NetParameter* net) {
  if (net->layers_size() == 0) return true;
  string text;
  return google::protobuf::TextFormat::PrintToString(*net, &text) &&
         net->ParseFromString(doppio::Engine::upgrade(text));
}

inline void ReadNetParamsFromTextFileOrDie(const string& path, NetParameter* net) {
  ReadProtoFromTextFileOrDie(path, net);
  CHECK(UpgradeNetAsNeeded(path, net));
}

/// The weights would be slow to upgrade, and `CopyTrainedLayersFrom` takes them as they are.
inline void ReadNetParamsFromBinaryFileOrDie(const string& path, NetParameter* net) {
  ReadProtoFromBinaryFileOrDie(path, net);
}

}  // namespace caffe
