// The plugin for OpenCV's image codecs, which bring over a hundred libraries with them.
#include <opencv2/imgcodecs.hpp>

#include "caffe/export.hpp"
#include "data/imgcodecs_plugin.hpp"

extern "C" CAFFE_EXPORT void caffe_imdecode(std::string_view bytes, caffe::Pixels wanted,
                                            bool any_depth, cv::Mat& pixels) {
  int flags = cv::IMREAD_ANYCOLOR;
  // The TIFF codec cannot make colour of grey floats, so the caller does.
  if (wanted == caffe::Pixels::kColour && !any_depth) flags = cv::IMREAD_COLOR;
  if (wanted == caffe::Pixels::kGrey) flags = cv::IMREAD_GRAYSCALE;
  if (any_depth) flags |= cv::IMREAD_ANYDEPTH;
  if (keeps_alpha(wanted)) flags = cv::IMREAD_UNCHANGED;
  const auto* data = reinterpret_cast<const uchar*>(bytes.data());  // WebP refuses signed bytes
  pixels = cv::imdecode(cv::_InputArray(data, static_cast<int>(bytes.size())), flags);
}
