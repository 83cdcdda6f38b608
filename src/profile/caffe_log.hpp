// Parses the log of `caffe time`, whose format is the same in every Caffe.
#pragma once

#include "profile/timings.hpp"

namespace caffe {

/// A run for each benchmark in the log. Layers have one sample each: their mean.
std::vector<Timings> parse_caffe_log(const std::string& log);

}  // namespace caffe
