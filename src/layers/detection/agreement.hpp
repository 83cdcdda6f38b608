#pragma once

#include "format/net_description.hpp"

namespace caffe {

/// Warns if a detector's layers read its offsets and scores in different ways. Such a net runs, but
/// its boxes or its mAP are wrong.
void warn_if_detection_layers_disagree(const NetDescription& train, const NetDescription& test);

}  // namespace caffe
