#include <opencv2/imgproc.hpp>

#include "data/transforms/transforms.hpp"
#include "data/transforms/window.hpp"

namespace caffe {
namespace {

// The map that turns points about the centre, anticlockwise as seen in the image.
cv::Matx23d turn(const cv::Point2d& centre, double degrees) {
  const double cos = std::cos(degrees * (CV_PI / 180));
  const double sin = std::sin(degrees * (CV_PI / 180));
  return {cos,  sin, (1 - cos) * centre.x - sin * centre.y,
          -sin, cos, sin * centre.x + (1 - cos) * centre.y};
}

// The bounds of a rectangle's corners, after a map of coordinates.
Box mapped(const Box& box, const cv::Matx23d& map) {
  Box bounds{INFINITY, INFINITY, -INFINITY, -INFINITY};
  for (const float x : {box.left, box.right}) {
    for (const float y : {box.top, box.bottom}) {
      const cv::Vec2f to = map * cv::Vec3d(x, y, 1);
      bounds = {min(bounds.left, to[0]), min(bounds.top, to[1]), max(bounds.right, to[0]),
                max(bounds.bottom, to[1])};
    }
  }
  return bounds;
}

// `to_source` takes a pixel of the result to where it lies in the image.
LazyImage warped(const LazyImage& image, const cv::Matx23d& to_source, int interpolation,
                 const std::vector<float>& fill) {
  if (image.empty()) return image;
  const auto read = [=](const cv::Rect& part) {
    const Box under = mapped(box_of(part, {1, 1}), to_source);
    const cv::Rect needed(cv::Point(cvFloor(under.left) - 1, cvFloor(under.top) - 1),
                          cv::Point(cvCeil(under.right) + 2, cvCeil(under.bottom) + 2));
    const cv::Mat source = window_of(image, needed, fill, "mean_value").read();
    require_resizable(source);
    cv::Matx23d map = to_source;
    const cv::Vec2d corner = to_source * cv::Vec3d(part.x, part.y, 1);
    map(0, 2) = corner[0] - needed.x;
    map(1, 2) = corner[1] - needed.y;
    cv::Mat result;
    cv::warpAffine(source, result, map, part.size(), interpolation | cv::WARP_INVERSE_MAP,
                   cv::BORDER_REPLICATE);
    return result;
  };
  return {image.size(), read, LazyImage::Cost::kDecoding};
}

// A void label such as -1 does not fit in the bytes of a label map.
LazyImage as_floats(const LazyImage& image) {
  const auto read = [image](const cv::Rect& part) -> cv::Mat {
    return cv::Mat_<float>(image.read(part));
  };
  return {image.size(), read, image.cost()};
}

}  // namespace

StoredSample rotated(StoredSample sample, const Rotation& rotation, const EmitRule& emit,
                     Random random) {
  if (random.uniform(0) >= rotation.probability) return sample;
  const float degrees = Interval{-rotation.max_degrees, rotation.max_degrees}.draw(random, 1);
  const cv::Size2f size = sample.image.size();
  const cv::Point2f centre(size.width / 2, size.height / 2);
  const cv::Matx23d to_source = turn(centre - cv::Point2f(0.5, 0.5), -degrees);
  sample.image =
      warped(sample.image, to_source, rotation.interpolates ? cv::INTER_LINEAR : cv::INTER_NEAREST,
             rotation.fill);
  if (rotation.void_label != kVoidLabel) sample.label_map = as_floats(sample.label_map);
  sample.label_map = warped(sample.label_map, to_source, cv::INTER_NEAREST,
                            {static_cast<float>(rotation.void_label)});
  if (!sample.objects) return sample;
  const Box pixels{0, 0, size.width, size.height};
  const cv::Matx23d to_result = turn(centre, degrees);
  std::erase_if(*sample.objects, [](const Object& object) { return object.box.area() == 0; });
  for (Object& object : *sample.objects)
    object.box = mapped(object.box.placed_in(pixels), to_result);
  sample.objects = carried(*sample.objects, pixels, emit);
  return sample;
}

}  // namespace caffe
