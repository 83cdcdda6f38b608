// OpenCV resizes only whole images, and its warps have neither its area filter nor exact positions.
#include "data/resample.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>
#include <opencv2/core.hpp>
#include <opencv2/imgproc.hpp>

#include "data/image_file.hpp"

namespace caffe {
namespace {

// Keys' kernel, with OpenCV's a = -0.75.
double cubic_weight(double distance) {
  constexpr double kA = -0.75;
  const double x = std::abs(distance);
  return x <= 1 ? ((kA + 2) * x - (kA + 3)) * x * x + 1 : kA * (((x - 5) * x + 8) * x - 4);
}

constexpr int kLanczosReach = 4;

// For the sources around a position that is `fraction` past a pixel.
std::array<double, std::size_t{2} * kLanczosReach> lanczos_weights(double fraction) {
  const auto sinc = [](double x) { return x == 0 ? 1 : std::sin(x) / x; };
  std::array<double, std::size_t{2} * kLanczosReach> weights{};
  for (int k = 0; k < std::ssize(weights); ++k) {
    const double x = std::numbers::pi * (k + 1 - kLanczosReach - fraction);
    weights[k] = sinc(x) * sinc(x / kLanczosReach);
  }
  const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& weight : weights) weight /= sum;
  return weights;
}

// If it enlarges along either axis, OpenCV's area filter has just two taps along both.
constexpr int kEnlargingArea = -1;

// For each output along one axis, `taps` sources (counted from `covered.start`) and their weights.
struct AxisFilter {
  AxisFilter(int from, int to, cv::Range outputs, int interpolation) {
    const double scale = 1 / (1.0 * to / from);  // rounded as OpenCV's is
    const auto add = [&](double source, double weight) {
      sources.push_back(std::clamp(static_cast<int>(source), 0, from - 1));
      weights.push_back(static_cast<float>(weight));
    };
    const auto blend = [&](double source, double fraction) {
      add(source, 1 - fraction);
      add(source + 1, fraction);
    };
    for (int out = outputs.start; out < outputs.end; ++out) {
      const double left = out * scale;
      const double centre = left + scale / 2 - 0.5;
      if (interpolation == cv::INTER_NEAREST) {
        add(left, 1);
      } else if (interpolation == cv::INTER_LINEAR) {
        blend(std::floor(centre), centre - std::floor(centre));
      } else if (interpolation == kEnlargingArea) {
        const double reach = out + 1 - (std::floor(left) + 1) * (1.0 * to / from);
        const float beyond = std::max(static_cast<float>(reach), 0.0F);  // rounded as OpenCV's is
        blend(left, beyond - std::floor(beyond));
      } else if (interpolation == cv::INTER_LANCZOS4) {
        double source = std::floor(centre) - kLanczosReach;
        for (const double weight : lanczos_weights(centre - std::floor(centre)))
          add(++source, weight);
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

// The outputs along one axis that any filter might compute from these sources.
cv::Range reached_by(int first, int end, int from, int to) {
  const double factor = 1.0 * to / from;
  return {static_cast<int>(std::max((first - kLanczosReach) * factor, 0.0)),
          static_cast<int>(std::min(std::ceil((end + kLanczosReach) * factor), 1.0 * to))};
}

}  // namespace

cv::Mat resized_part(const LazyImage& image, cv::Size size, const cv::Rect& part,
                     int interpolation) {
  if (image.empty() || size == image.size()) return image.read(part);
  if (interpolation == cv::INTER_AREA &&
      (size.width > image.size().width || size.height > image.size().height))
    interpolation = kEnlargingArea;
  const AxisFilter down(image.size().height, size.height, {part.y, part.br().y}, interpolation);
  const AxisFilter across(image.size().width, size.width, {part.x, part.br().x}, interpolation);
  const cv::Mat from = image.read(
      {across.covered.start, down.covered.start, across.covered.size(), down.covered.size()});
  require_resizable(from);
  cv::Mat to(part.size(), from.type());
  (interpolation == cv::INTER_NEAREST ? pick_pixels : filter_pixels)(from, down, across, to);
  return to;
}

cv::Mat resampled(const LazyImage& image, cv::Size size, int interpolation) {
  if (image.empty() || size == image.size()) return image.read();
  check_image_size(size.width, size.height);
  const cv::Size from = image.size();
  const cv::Rect& content = image.content();
  cv::Mat result;
  if (2 * cv::Size2d(content.size()).area() > cv::Size2d(from).area()) {
    const cv::Mat pixels = image.read();
    require_resizable(pixels);
    cv::resize(pixels, result, size, 0, 0, interpolation);
    return result;
  }
  const cv::Point blank = content.contains(cv::Point(0, 0))
                              ? cv::Point(from.width - 1, from.height - 1)
                              : cv::Point(0, 0);
  cv::repeat(image.read({blank, cv::Size(1, 1)}), size.height, size.width, result);
  if (content.empty()) return result;
  const cv::Range columns = reached_by(content.x, content.br().x, from.width, size.width);
  const cv::Range rows = reached_by(content.y, content.br().y, from.height, size.height);
  const cv::Rect part(columns.start, rows.start, columns.size(), rows.size());
  resized_part(image, size, part, interpolation).copyTo(result(part));
  return result;
}

}  // namespace caffe
