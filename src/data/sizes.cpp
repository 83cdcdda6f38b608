#include "data/sizes.hpp"

#include <algorithm>
#include <cmath>
#include <opencv2/imgproc.hpp>

namespace caffe {
namespace {

int rounded_side(double length) {
  return static_cast<int>(std::clamp(std::round(length), 1.0, 1e9));
}

cv::Size oriented_like(cv::Size size, int short_side, int long_side) {
  return size.width < size.height ? cv::Size(short_side, long_side)
                                  : cv::Size(long_side, short_side);
}

Rescaling draw_resize(cv::Size size, const Geometry& g, Random random) {
  const RandomResize& resize = *g.random_resize;
  const int shorter = std::min(size.width, size.height);
  const Index side = resize.low == 0
                         ? shorter
                         : resize.low + random.below(kRandomSize, resize.high - resize.low + 1);
  cv::Size2d to = cv::Size2d(size) * (static_cast<double>(side) / shorter);
  if (resize.ratio) {
    (size.width < size.height ? to.height : to.width) =
        static_cast<double>(side) * resize.ratio->draw(random, kAspectRatio);
  }
  const auto finished = [&](double length, int original, int crop) {
    return std::max(std::min(rounded_side(length), resize.enlarges ? INT_MAX : original), crop);
  };
  const cv::Size result(
      finished(to.width * resize.horizontal.draw(random, kHorizontalStretch), size.width,
               g.crop_columns()),
      finished(to.height * resize.vertical.draw(random, kVerticalStretch), size.height, g.crop));
  const bool grows = result.width > size.width || result.height > size.height;
  return {result, grows ? resize.enlarging : resize.shrinking};
}

}  // namespace

cv::Size fixed_size(cv::Size size, const Geometry& g) {
  if (g.line_height > 0)
    return {rounded_side(1.0 * size.width * g.line_height / size.height), g.line_height};
  if (g.short_side == 0) return g.width > 0 ? cv::Size(g.width, g.height) : size;
  const auto [shorter, longer] = std::minmax(size.width, size.height);
  return oriented_like(size, g.short_side,
                       rounded_side(std::floor(1.0 * longer * g.short_side / shorter)));
}

cv::Size bounded_size(cv::Size size, const Geometry& g) {
  const auto [shorter, longer] = std::minmax(size.width, size.height);
  const int limit = g.size_max > 0 ? g.size_max : INT_MAX;
  if (shorter >= g.size_min && longer <= limit) return size;
  const auto clip = [&](double side) { return std::clamp(rounded_side(side), g.size_min, limit); };
  const double aspect = 1.0 * longer / shorter;
  return g.size_min > 0 ? oriented_like(size, clip(shorter), clip(clip(shorter) * aspect))
                        : oriented_like(size, clip(clip(longer) / aspect), clip(longer));
}

int interpolation_for(cv::Size from, cv::Size to) {
  return to.area() > from.area() ? cv::INTER_CUBIC : cv::INTER_AREA;
}

Rescaling draw_rescaling(cv::Size size, const Geometry& g, Random random) {
  Rescaling resized{size, cv::INTER_NEAREST};
  if (g.random_resize) {
    resized = draw_resize(size, g, random);
    random = random.derive("scale");
  }
  const auto [width, height] = resized.size;
  if (!g.scale_factors.empty()) {
    const float factor = g.scale_factors[random.below(kRandomSize, std::ssize(g.scale_factors))];
    const auto side = [&](int length) {
      return rounded_side(std::floor(static_cast<float>(length) * factor));
    };
    return {{side(width), side(height)}, cv::INTER_LINEAR};
  }
  if (!(random.uniform(kWhetherToScale) < g.scale_probability)) return resized;
  const double factor = g.scale_min + (g.scale_max - g.scale_min) * random.uniform(kRandomSize);
  const cv::Size to(rounded_side(width * factor), rounded_side(height * factor));
  return {to, interpolation_for(size, to)};
}

}  // namespace caffe
