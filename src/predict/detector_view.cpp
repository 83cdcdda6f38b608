#include "predict/detector_view.hpp"

#include <opencv2/imgproc.hpp>

#include "data/augment.hpp"
#include "data/transforms/transforms.hpp"

namespace caffe {

DetectorView detector_view(const cv::Mat& image, const ImageInput& input) {
  const Geometry& g = input.config.geometry;
  const Transforms& transforms = input.config.transforms;
  Sample sample{image};
  Box original{0, 0, 1, 1};
  if (g.width > 0) resize(sample, {g.width, g.height}, cv::INTER_LINEAR);
  TransformConfig rest{.transforms = transforms};
  if (transforms.resizing) {
    cv::Size size = sample.image.size();
    original = placement(size, *transforms.resizing);
    size = transforms.resizing->mode == Resizing::Mode::kFitAndPad
               ? cv::Size(transforms.resizing->width, transforms.resizing->height)
               : size_before_padding(size, *transforms.resizing);
    if (const cv::Size crop(g.crop_columns(), g.crop); !crop.empty())
      original = box_within(box_of({cv::Point((size - crop) / 2), crop}, size), original);
    rest.geometry = {.crop = g.crop, .crop_width = g.crop_width};
    rest.normalization = input.config.normalization;
  }
  sample = Augmenter(rest)(sample, Random());
  if (!input.size.empty() && (transforms.resizing || g.width == 0))
    resize(sample, input.size, cv::INTER_LINEAR);
  return {sample.image, original};
}

}  // namespace caffe
