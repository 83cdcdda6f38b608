#include "data/augment.hpp"

#include <opencv2/core.hpp>
#include <opencv2/imgproc.hpp>

#include "data/record_image.hpp"
#include "data/resample.hpp"
#include "data/sizes.hpp"
#include "data/transforms/transforms.hpp"

namespace caffe {
namespace {

cv::Mat bordered(const cv::Mat& image, int top, int bottom, int left, int right, int border,
                 int value = 0) {
  cv::Mat result;
  cv::copyMakeBorder(image, result, top, bottom, left, right, border, cv::Scalar::all(value));
  return result;
}

struct Flips {
  bool horizontal, vertical;
};

// OpenCV's flip takes no image with a channel axis.
void flip_pixel_by_pixel(const cv::Mat& from, cv::Mat& to, Flips flips) {
  const auto [width, height] = size_of(from);
  to.create(from.dims, from.size.p, from.type());
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      std::copy_n(
          from.ptr(flips.vertical ? height - 1 - y : y, flips.horizontal ? width - 1 - x : x),
          to.step[1], to.ptr(y, x));
    }
  }
}

// The result may share the image's pixels, but keeps no larger image alive.
cv::Mat window(const cv::Mat& image, const cv::Rect& crop, Flips flips) {
  const bool is_flipped = flips.horizontal || flips.vertical;
  if (!is_flipped && crop.size() == size_of(image) && !image.isSubmatrix()) return image;
  cv::Mat result;
  const cv::Mat part = part_of(image, crop);
  if (!is_flipped) {
    part.copyTo(result);
  } else if (has_channel_axis(image)) {
    flip_pixel_by_pixel(part, result, flips);
  } else {
    cv::flip(part, result,
             flips.horizontal && flips.vertical ? -1 : static_cast<int>(flips.horizontal));
  }
  return result;
}

void flip(Objects& objects, Flips flips) {
  for (Object& object : objects) {
    Box& box = object.box;
    if (flips.horizontal) box = {1 - box.right, box.top, 1 - box.left, box.bottom};
    if (flips.vertical) box = {box.left, 1 - box.bottom, box.right, 1 - box.top};
  }
}

cv::Mat shrunk(const cv::Mat& labels, int divisor) {
  if (divisor == 1) return labels;
  if (std::min(labels.rows, labels.cols) < divisor)
    fail("label_divide_factor ", divisor, " leaves nothing of a label map of ",
         size_text(labels.size()));
  cv::Mat result;
  cv::resize(labels, result, labels.size() / divisor, 0, 0, cv::INTER_NEAREST);
  return result;
}

cv::Mat sliced(const cv::Mat& labels, const LabelSlice& slice) {
  cv::Mat result(slice.size[0], slice.size[1], labels.type());
  for (int i = 0; i < result.rows; ++i) {
    for (int j = 0; j < result.cols; ++j) {
      const uchar* from =
          labels.ptr(slice.offset[0] + i * slice.stride[0], slice.offset[1] + j * slice.stride[1]);
      std::copy_n(from, labels.elemSize(), result.ptr(i, j));
    }
  }
  return result;
}

}  // namespace

void resize(Sample& sample, cv::Size size, int interpolation) {
  if (size == size_of(sample.image)) return;
  require_resizable(sample.image);
  check_image_size(size.width, size.height);
  cv::resize(sample.image, sample.image, size, 0, 0, interpolation);
  if (!sample.label_map.empty()) {
    cv::resize(sample.label_map, sample.label_map, size, 0, 0, cv::INTER_NEAREST);
  }
}

Augmenter::Augmenter(const TransformConfig& config)
    : geometry_(config.geometry),
      transforms_(config.transforms),
      interpolation_(config.pixels == Pixels::kLabels ? cv::INTER_NEAREST : cv::INTER_LINEAR),
      normalization_{config.normalization.mean_values} {
  const std::optional<Array>& mean = config.normalization.mean_image;
  if (std::optional<Rotation>& rotation = transforms_.rotation) {
    rotation->fill = mean ? channel_averages(*mean) : normalization_.mean_values;
    rotation->void_label = geometry_.void_label;
  }
  if (config.pixels == Pixels::kLabels) {
    transforms_.keep_labels_intact();
    if (auto& resize = geometry_.random_resize)
      resize->shrinking = resize->enlarging = interpolation_;
  }
  if (mean) {
    const auto size = [&](int axis) { return static_cast<int>(mean->shape[axis]); };
    mean_ = interleave(mean->values.data(), CV_32F, size(1), {size(3), size(2)});
  }
}

void Augmenter::pad(Sample& sample) const {
  const int border =
      geometry_.padding == Geometry::Padding::kZero ? cv::BORDER_CONSTANT : cv::BORDER_REFLECT_101;
  const auto add = [&](int top, int bottom, int left, int right) {
    if (top + bottom + left + right == 0) return;
    require_resizable(sample.image);
    check_image_size(sample.image.cols + left + right, sample.image.rows + top + bottom);
    sample.image = bordered(sample.image, top, bottom, left, right, border);
    sample.label_map =
        bordered(sample.label_map, top, bottom, left, right, cv::BORDER_CONSTANT, kVoidLabel);
  };
  if (const auto& slice = geometry_.label_slice) {
    add(slice->offset[0], slice->offset[0], slice->offset[1], slice->offset[1]);
  }
  const int rows = std::max(geometry_.crop - size_of(sample.image).height, 0);
  const int columns = std::max(geometry_.crop_columns() - size_of(sample.image).width, 0);
  if (geometry_.padding == Geometry::Padding::kMean) return pad_with_mean(sample, rows, columns);
  add(rows / 2, rows - rows / 2, columns - columns / 2, columns / 2);  // as caffe-jacinto splits it
}

// Bytes could hold neither a mean with a fraction nor every void label.
void Augmenter::pad_with_mean(Sample& sample, int rows, int columns) const {
  const cv::Rect corner({0, 0}, sample.image.size());
  const cv::Size size = corner.size() + cv::Size(columns, rows);
  check_image_size(size.width, size.height);
  const auto pad_with = [&](cv::Mat& image, const cv::Scalar& value) {
    const cv::Mat canvas(size, CV_32FC(image.channels()), value);
    image.convertTo(canvas(corner), CV_32F);
    image = canvas;
  };
  cv::Scalar means;
  std::ranges::copy(normalization_.channel_means(sample.image.channels()), means.val);
  pad_with(sample.image, means);
  pad_with(sample.label_map, geometry_.void_label);
}

cv::Rect Augmenter::choose_crop(cv::Size size, Random random) const {
  if (geometry_.crop == 0) return {{0, 0}, size};
  const cv::Size crop(geometry_.crop_columns(), geometry_.crop);
  if (size.width < crop.width || size.height < crop.height) {
    fail("the image is ", size_text(size), ", smaller than the ",
         geometry_.crop_width > 0 ? "crop of " + size_text(crop)
                                  : concat("crop_size of ", crop.height));
  }
  const auto start = [&](GeometryDraw draw, int slack) {
    return geometry_.random_crop ? static_cast<int>(random.below(draw, slack + 1)) : slack / 2;
  };
  return {{start(kCropColumn, size.width - crop.width), start(kCropRow, size.height - crop.height)},
          crop};
}

cv::Mat Augmenter::mean_for(cv::Size size, int channels) const {
  if (size_of(mean_) == size && channels_of(mean_) == channels) return mean_;
  // Release 0.1 wrote the mean of long vectors as one row.
  if (channels > CV_CN_MAX && size.area() == 1 && size_of(mean_) == cv::Size(channels, 1) &&
      channels_of(mean_) == 1) {
    return mean_.reshape(1, {1, 1, channels});
  }
  fail("the image is ", size_text(size), " with ", channels, " channels, but the mean_file is ",
       size_text(size_of(mean_)), " with ", channels_of(mean_));
}

StoredSample Augmenter::prepare(const StoredSample& stored) const {
  const cv::Size fixed = fixed_size(stored.image.size(), geometry_);
  const cv::Size bounded = bounded_size(fixed, geometry_);
  StoredSample prepared = stored;
  if (fixed != stored.image.size() || bounded != fixed) {
    Sample sample = stored.read();
    resize(
        sample, fixed,
        geometry_.line_height > 0 ? interpolation_for(stored.image.size(), fixed) : interpolation_);
    resize(sample, bounded, interpolation_for(fixed, bounded));
    prepared = sample;
  }
  if (transforms_.resizing && !transforms_.vary())
    prepared = resized(prepared, *transforms_.resizing, Random());
  prepared.original_size = stored.image.size();
  return prepared;
}

Sample Augmenter::vary(const StoredSample& prepared, Random random) const {
  Sample sample = finish(transform(prepared, random), random);
  sample.original_size = prepared.original_size;
  if (const Framing& framing = geometry_.framing) {
    require_resizable(sample.image);
    const Frame rows = framing(2, sample.image.rows);
    const Frame columns = framing(3, sample.image.cols);
    sample.image = bordered(sample.image, rows.before, rows.after, columns.before, columns.after,
                            cv::BORDER_REFLECT_101);
  }
  return sample;
}

StoredSample Augmenter::transform(StoredSample sample, Random random) const {
  const Transforms& t = transforms_;
  if (t.distortion) sample = distorted(std::move(sample), *t.distortion, random.derive("distort"));
  if (t.expansion)
    sample = expanded(std::move(sample), *t.expansion, t.emit, random.derive("expand"));
  if (!t.samplers.empty())
    sample = sampled(std::move(sample), t.samplers, t.emit, random.derive("sample"));
  if (t.resizing && t.vary()) sample = resized(sample, *t.resizing, random.derive("resize"));
  if (t.noise) sample = with_noise(sample.read(), *t.noise, random.derive("noise"));
  if (t.rotation) sample = rotated(std::move(sample), *t.rotation, t.emit, random.derive("rotate"));
  return sample;
}

Sample Augmenter::finish(const StoredSample& transformed, Random random) const {
  const Geometry& g = geometry_;
  auto [whole, interpolation] = draw_rescaling(transformed.image.size(), g, random);
  if (whole != transformed.image.size()) check_image_size(whole.width, whole.height);
  const bool padded = g.padding != Geometry::Padding::kNone &&
                      (g.label_slice || whole.width < g.crop_columns() || whole.height < g.crop);
  const cv::Rect part = padded ? cv::Rect({0, 0}, whole) : choose_crop(whole, random);
  Sample sample{resized_part(transformed.image, whole, part, interpolation),
                resized_part(transformed.label_map, whole, part, cv::INTER_NEAREST),
                transformed.label};
  if (padded) {
    pad(sample);
    whole = size_of(sample.image);
  }

  const cv::Rect crop = choose_crop(whole, random);
  const cv::Rect in_sample = crop - part.tl();
  const Flips flips{g.mirror && random.uniform(kMirror) < 0.5F,
                    g.vertical_flip && random.uniform(kVerticalFlip) < 0.5F};
  sample.image = window(sample.image, in_sample, flips);
  if (!mean_.empty()) {
    cv::Mat centred;  // the source may be in the cache
    sample.image.convertTo(centred, CV_32F);
    const bool fits_crop = size_of(mean_) == crop.size();
    centred -= window(mean_for(fits_crop ? crop.size() : whole, channels_of(centred)),
                      fits_crop ? crop - crop.tl() : crop, flips);
    sample.image = centred;
  }

  if (transformed.objects) {
    sample.objects = carried(*transformed.objects, box_of(crop, whole), transforms_.emit);
    flip(*sample.objects, flips);
  }
  if (sample.label_map.empty()) return sample;
  const cv::Mat labels = shrunk(sample.label_map(in_sample), g.label_divisor);
  sample.label_map = window(labels, {{0, 0}, labels.size()}, flips);
  if (g.classes > 0)
    sample.label_map = sample.label_map.clone().setTo(kVoidLabel, sample.label_map >= g.classes);
  if (g.label_slice) sample.label_map = sliced(sample.label_map, *g.label_slice);
  return sample;
}

}  // namespace caffe
