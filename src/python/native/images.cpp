#include <opencv2/imgproc.hpp>
#include <span>

#include "data/image_file.hpp"
#include "format/files.hpp"
#include "python/native/native.hpp"

namespace caffe::python {
namespace {

// Rows, columns, and that many interleaved pixels from 0 to 1: BGR, or grey if the file is.
std::tuple<int, int, Memory> load_image(const std::string& path, bool colour) {
  const std::string bytes = read_file(path);
  cv::Mat pixels = SourceLocation{path}.with_context(
      [&] { return decode_image(bytes, Pixels::kFullDepth).pixels; });
  if (colour && pixels.channels() == 1) cv::cvtColor(pixels, pixels, cv::COLOR_GRAY2BGR);
  const auto floats = std::make_shared<cv::Mat>();
  pixels.convertTo(*floats, CV_32F);
  const auto count = static_cast<Index>(floats->total()) * floats->channels();
  if (pixels.depth() != CV_32F) {
    const float white = pixels.depth() == CV_8U ? 255 : 65535;
    for (float& value : std::span(floats->ptr<float>(), count)) value /= white;
  }
  return {pixels.rows, pixels.cols, {floats, floats->ptr<float>(), count}};
}

void resize_plane(const py::buffer& from, const py::buffer& to, int order) {
  const auto as_image = [](const Floats& plane) {
    return cv::Mat(static_cast<int>(plane.shape()[0]), static_cast<int>(plane.shape()[1]), CV_32F,
                   plane.data());
  };
  const Floats source(from);
  const Floats target(to, true);
  const py::gil_scoped_release others_may_run;
  cv::Mat result = as_image(target);
  const int smooth = order == 1 ? cv::INTER_LINEAR : cv::INTER_CUBIC;
  cv::resize(as_image(source), result, result.size(), 0, 0,
             order == 0 ? cv::INTER_NEAREST_EXACT : smooth);
}

}  // namespace

void bind_images(py::module_& module) {
  module.def("load_image", load_image, WithoutGil());
  module.def("resize_plane", resize_plane);
}

}  // namespace caffe::python
