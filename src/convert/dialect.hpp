// Exporting a net to another Caffe fork (a dialect).
#pragma once

#include "convert/deployment.hpp"

namespace caffe {

/// Writes STEM.prototxt and STEM.caffemodel; or neither, if that Caffe lacks a layer or a setting.
/// The net must be built without its `quantization`, which is only passed on. The `remarks` are
/// sentences for the prototxt's header.
void write_dialect(const Deployment& net, Dialect dialect, const std::string& stem,
                   const std::optional<Settings>& quantization,
                   const std::vector<std::string>& remarks = {});

}  // namespace caffe
