// The lines of `caffe time`, which all Caffes share.
#pragma once

#include "profile/timings.hpp"

namespace caffe {

/// A run for each benchmark in the log. Layers have one sample each: their mean.
std::vector<Timings> parse_caffe_log(const std::string& log);

}  // namespace caffe
