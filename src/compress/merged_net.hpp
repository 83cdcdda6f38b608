#pragma once

#include "format/settings.hpp"

namespace caffe {

/// A solver's train net and first test net as one prototxt, so that folding and quantizing reach
/// both.
std::string merged_net(const Settings& solver);

}  // namespace caffe
