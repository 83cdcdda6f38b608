#include <opencv2/imgproc.hpp>
#include <span>

#include "data/image_file.hpp"
#include "format/files.hpp"
#include "python/native/native.hpp"

namespace caffe::python {
namespace {

// Rows, columns, and that many interleaved pixels from 0 to 1: BGR, or grey if the file is.
std::tuple<int, int, Memory> load_image(const std::string& path) {
  const std::string bytes = read_file(path);
  const cv::Mat pixels = SourceLocation{path}.with_context(
      [&] { return decode_image(bytes, Pixels::kFullDepth).pixels; });
  const auto floats = std::make_shared<cv::Mat>();
  pixels.convertTo(*floats, CV_32F);
  const auto count = static_cast<Index>(floats->total()) * floats->channels();
  if (pixels.depth() != CV_32F) {
    const float white = pixels.depth() == CV_8U ? 255 : 65535;
    for (float& value : std::span(floats->ptr<float>(), count)) value /= white;
  }
  return {pixels.rows, pixels.cols, {floats, floats->ptr<float>(), count}};
}

// A Gaussian filter of rows, columns and channels, which mirrors them at the borders.
void blur(const py::buffer& from, const py::buffer& to, double sigma_y, double sigma_x) {
  const auto as_image = [](const Floats& array) {
    const Shape shape = array.shape();
    return cv::Mat(static_cast<int>(shape[0]), static_cast<int>(shape[1]),
                   CV_32FC(static_cast<int>(shape[2])), array.data());
  };
  const auto width = [](double sigma) { return 2 * static_cast<int>(std::lround(4 * sigma)) + 1; };
  const Floats source(from);
  const Floats target(to, true);
  const OthersMayRun others_may_run;
  cv::GaussianBlur(as_image(source), as_image(target), {width(sigma_x), width(sigma_y)}, sigma_x,
                   sigma_y, cv::BORDER_REFLECT_101);
}

}  // namespace

void bind_images(py::module_& module) {
  module.def("load_image", load_image, WithoutGil());
  module.def("blur", blur);
}

}  // namespace caffe::python
