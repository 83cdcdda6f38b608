#include "predict/detector_view.hpp"

#include <opencv2/imgproc.hpp>

#include "data/augment.hpp"
#include "data/transforms/transforms.hpp"

namespace caffe {

DetectorView detector_view(const cv::Mat& image, const ImageInput& input) {
  const Geometry& g = input.config.geometry;
  const std::optional<Resizing>& resizing = input.config.transforms.resizing;
  Sample sample{image};
  if (g.width > 0) resize(sample, {g.width, g.height}, cv::INTER_LINEAR);
  Box original = resizing ? placement(sample.image.size(), *resizing) : Box{0, 0, 1, 1};
  sample = Augmenter({.transforms = input.config.transforms})(sample, Random());

  // After new_width and new_height, a crop only makes test batches.
  const bool may_crop = resizing || g.width == 0;
  const cv::Size size = sample.image.size();
  const cv::Size crop(g.crop_columns(), g.crop);
  TransformConfig rest{.normalization = input.config.normalization};
  if (may_crop && !crop.empty() && crop.width <= size.width && crop.height <= size.height) {
    rest.geometry = {.crop = crop.height, .crop_width = crop.width};
    original = original.within(box_of({cv::Point((size - crop) / 2), crop}, size));
  }
  sample = Augmenter(rest)(sample, Random());
  if (!resizing && g.width == 0 && !input.size.empty())
    resize(sample, input.size, cv::INTER_LINEAR);
  return {sample.image, original};
}

}  // namespace caffe
