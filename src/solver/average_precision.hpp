#pragma once

#include <string>
#include <vector>

#include "core/host_device.hpp"

namespace caffe {

enum class ApVersion { k11Point, kMaxIntegral, kIntegral, kCoco };

/// The values of `ap_version`, in that order.
std::vector<std::string> ap_version_names();

/// The AP of one class. `hits` tells for each detection, best first, whether it found an object.
double average_precision(ApVersion version, const std::vector<bool>& hits, Index objects);

}  // namespace caffe
