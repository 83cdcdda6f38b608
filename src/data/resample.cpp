// OpenCV resizes only whole images, and its warps have neither its area filter nor exact positions.
#include "data/resample.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <opencv2/core.hpp>
#include <opencv2/imgproc.hpp>

namespace caffe {
namespace {

// Keys' kernel, with OpenCV's a = -0.75.
double cubic_weight(double distance) {
  constexpr double kA = -0.75;
  const double x = std::abs(distance);
  return x <= 1 ? ((kA + 2) * x - (kA + 3)) * x * x + 1 : kA * (((x - 5) * x + 8) * x - 4);
}

// For each output along one axis, `taps` sources (counted from `covered.start`) and their weights.
struct AxisFilter {
  AxisFilter(int from, int to, cv::Range outputs, int interpolation) {
    const double scale = 1 / (1.0 * to / from);  // rounded as OpenCV's is
    const auto add = [&](double source, double weight) {
      sources.push_back(std::clamp(static_cast<int>(source), 0, from - 1));
      weights.push_back(static_cast<float>(weight));
    };
    for (int out = outputs.start; out < outputs.end; ++out) {
      const double left = out * scale;
      const double centre = left + scale / 2 - 0.5;
      if (interpolation == cv::INTER_NEAREST) {
        add(left, 1);
      } else if (interpolation == cv::INTER_CUBIC) {
        for (int k = -1; k < 3; ++k)
          add(std::floor(centre) + k, cubic_weight(std::floor(centre) + k - centre));
      } else {
        for (int k = 0; k <= static_cast<int>(std::ceil(scale)); ++k) {
          const double cell = std::floor(left) + k;
          add(cell, std::max(0.0, std::min(cell + 1, left + scale) - std::max(cell, left)) / scale);
        }
      }
    }
    taps = static_cast<int>(sources.size()) / outputs.size();
    covered = {sources.front(), sources.back() + 1};
    for (int& source : sources) source -= covered.start;
  }

  std::vector<int> sources;
  std::vector<float> weights;
  int taps;
  cv::Range covered;
};

void pick_pixels(const cv::Mat& from, const AxisFilter& down, const AxisFilter& across,
                 cv::Mat& to) {
  const std::size_t bytes = from.elemSize();
  for (int y = 0; y < to.rows; ++y) {
    const uchar* row = from.ptr(down.sources[y]);
    uchar* out = to.ptr(y);
    if (bytes == 1) {
      for (const int source : across.sources) *out++ = row[source];
    } else {
      for (const int source : across.sources) out = std::copy_n(row + source * bytes, bytes, out);
    }
  }
}

// It works on four channels at a time, however many there are. Both rows are padded for the excess,
// and the next pixel overwrites the excess output.
void filter_row(const float* row, const AxisFilter& across, int channels, float* out) {
  const int taps = across.taps;
  for (std::size_t first = 0; first < across.sources.size(); first += taps, out += channels) {
    for (int c = 0; c < channels; c += 4) {
      std::array<float, 4> sum{};
      for (std::size_t k = first; k < first + taps; ++k) {
        const float* pixel = row + std::ptrdiff_t{across.sources[k]} * channels + c;
        for (int i = 0; i < 4; ++i) sum[i] += across.weights[k] * pixel[i];
      }
      std::ranges::copy(sum, out + c);
    }
  }
}

void filter_pixels(const cv::Mat& from, const AxisFilter& down, const AxisFilter& across,
                   cv::Mat& to) {
  const int channels = from.channels();
  cv::Mat floats;
  from.convertTo(floats, CV_32F);
  std::vector<float> row(floats.step1() + 4);
  std::vector<float> out(to.step1() + 4);
  cv::Mat sum(1, from.cols, floats.type(), row.data());
  for (int y = 0; y < to.rows; ++y) {
    std::ranges::fill(row, 0.0F);
    for (int k = y * down.taps; k < (y + 1) * down.taps; ++k)
      cv::scaleAdd(floats.row(down.sources[k]), down.weights[k], sum, sum);
    filter_row(row.data(), across, channels, out.data());
    cv::Mat(1, to.cols, floats.type(), out.data()).convertTo(to.row(y), to.type());
  }
}

}  // namespace

cv::Mat resized_part(const LazyImage& image, cv::Size size, const cv::Rect& part,
                     int interpolation) {
  if (image.empty() || size == image.size()) return image.read(part);
  const AxisFilter down(image.size().height, size.height, {part.y, part.br().y}, interpolation);
  const AxisFilter across(image.size().width, size.width, {part.x, part.br().x}, interpolation);
  const cv::Mat from = image.read(
      {across.covered.start, down.covered.start, across.covered.size(), down.covered.size()});
  require_resizable(from);
  cv::Mat to(part.size(), from.type());
  (interpolation == cv::INTER_NEAREST ? pick_pixels : filter_pixels)(from, down, across, to);
  return to;
}

}  // namespace caffe
