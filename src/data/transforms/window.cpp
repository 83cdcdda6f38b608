#include "data/transforms/window.hpp"

#include <algorithm>
#include <cmath>
#include <opencv2/core.hpp>

#include "data/image_file.hpp"
#include "data/transforms/colours.hpp"
#include "data/transforms/transforms.hpp"

namespace caffe {
namespace {

bool stays(const Box& box, const Box& window, const EmitRule& emit) {
  if (emit.kind == EmitRule::Kind::kOverlap) return box.covered_by(window) > emit.overlap;
  return emit.kind == EmitRule::Kind::kAll ||
         (Interval{window.left, window.right}.contains((box.left + box.right) / 2) &&
          Interval{window.top, window.bottom}.contains((box.top + box.bottom) / 2));
}

StoredSample reframed(StoredSample sample, const cv::Rect& window, const EmitRule& emit,
                      const std::vector<float>& fill = {}) {
  if (sample.objects)
    sample.objects = carried(*sample.objects, box_of(window, sample.image.size()), emit);
  sample.image = window_of(sample.image, window, fill, "mean_value");
  sample.label_map = window_of(sample.label_map, window, {kVoidLabel});
  return sample;
}

Box propose(const WindowSampler& sampler, Random random) {
  const float scale = sampler.scale.draw(random, 0);
  const float area = scale * scale;
  const float stretch = std::sqrt(std::clamp(sampler.aspect_ratio.draw(random, 1), area, 1 / area));
  const float width = min(scale * stretch, 1.0F);
  const float height = min(scale / stretch, 1.0F);
  const float left = (1 - width) * random.uniform(2);
  const float top = (1 - height) * random.uniform(3);
  return {left, top, left + width, top + height};
}

bool meets(const WindowSampler::Constraint& constraint, const Box& window, const Objects& objects) {
  return std::ranges::any_of(objects, [&](const Object& object) {
    return constraint.iou.contains(window.iou(object.box)) &&
           constraint.window_coverage.contains(window.covered_by(object.box)) &&
           constraint.object_coverage.contains(object.box.covered_by(window));
  });
}

// Gives up no pixel to rounding error, and keeps at least one.
cv::Range pixels_under(float from, float to, int side) {
  const int length = std::clamp(static_cast<int>((to - from + 1e-7) * side), 1, side);
  const int start = min(static_cast<int>(double{from} * side), side - length);
  return {start, start + length};
}

}  // namespace

LazyImage window_of(const LazyImage& image, const cv::Rect& window, const std::vector<float>& fill,
                    const char* field) {
  if (image.empty()) return image;
  const cv::Rect whole({}, image.size());
  const auto read = [=](const cv::Rect& part) {
    const cv::Rect wanted = part + window.tl();
    const cv::Rect there = wanted & whole;
    if (there == wanted) return image.read(there);
    check_image_size(part.width, part.height);
    const cv::Mat pixels = image.read(there.empty() ? cv::Rect(0, 0, 1, 1) : there);
    cv::Mat canvas = cv::repeat(pixel_like(pixels, fill, field), part.height, part.width);
    if (!there.empty()) pixels.copyTo(canvas(there - wanted.tl()));
    return canvas;
  };
  const cv::Rect content = (window & whole) == window ? image.content() : whole;
  return {window.size(), read, image.cost(), (content & window) - window.tl()};
}

Objects carried(const Objects& objects, const Box& window, const EmitRule& emit) {
  Objects kept;
  for (Object object : objects) {
    if (!stays(object.box, window, emit)) continue;
    object.box = object.box.within(window).clipped();
    if (object.box.area() > 0) kept.push_back(object);
  }
  return kept;
}

StoredSample expanded(StoredSample sample, const Expansion& expansion, const EmitRule& emit,
                      Random random) {
  if (random.uniform(0) >= expansion.probability) return sample;
  const double ratio = Interval{1, expansion.max_ratio}.draw(random, 1);
  const auto around = [&](int side, Index draw) {
    const auto length = static_cast<int>(min(side * ratio, 1e9));
    return std::pair(-static_cast<int>(double{random.uniform(draw)} * (length - side)), length);
  };
  const auto [x, width] = around(sample.image.size().width, 2);
  const auto [y, height] = around(sample.image.size().height, 3);
  return reframed(std::move(sample), {x, y, width, height}, emit, expansion.fill);
}

StoredSample sampled(StoredSample sample, std::span<const WindowSampler> samplers,
                     const EmitRule& emit, Random random) {
  const bool has_objects = sample.objects && !sample.objects->empty();
  std::vector<Box> accepted;
  Index proposals = 0;
  for (const WindowSampler& sampler : samplers) {
    if (sampler.constraint && !has_objects) continue;
    Index found = 0;
    for (Index trial = 0; trial < sampler.max_trials && found < sampler.max_windows; ++trial) {
      const Box window = propose(sampler, random.derive(++proposals));
      if (sampler.constraint && !meets(*sampler.constraint, window, *sample.objects)) continue;
      accepted.push_back(window);
      ++found;
    }
  }
  if (accepted.empty()) return sample;
  const Box& window = accepted[random.below(0, std::ssize(accepted))];
  const cv::Range columns = pixels_under(window.left, window.right, sample.image.size().width);
  const cv::Range rows = pixels_under(window.top, window.bottom, sample.image.size().height);
  return reframed(std::move(sample), {columns.start, rows.start, columns.size(), rows.size()},
                  emit);
}

}  // namespace caffe
