#pragma once

#include <opencv2/core/mat.hpp>
#include <string_view>

#include "data/pixels.hpp"

/// The entry point of libcaffe_imgcodecs.so. It leaves `pixels` empty if it cannot decode the file.
extern "C" void caffe_imdecode(std::string_view bytes, caffe::Pixels wanted, bool any_depth,
                               cv::Mat& pixels);
