#include "dataset/mask_census.hpp"

#include <algorithm>
#include <opencv2/core.hpp>
#include <set>

#include "data/image_file.hpp"
#include "data/transforms/config.hpp"
#include "format/files.hpp"

namespace caffe {
namespace {

std::optional<ImageHeader> header_of(const std::string& path, const std::string& bytes) {
  return SourceLocation{path}.with_context([&] { return read_image_header(bytes); });
}

cv::Mat decode_file(const std::string& path, const std::string& bytes, Pixels pixels) {
  return SourceLocation{path}.with_context([&] { return decode_image(bytes, pixels).pixels; });
}

// The one channel that says anything: the grey, or the alpha of an image of one colour.
cv::Mat only_channel(const cv::Mat& stored) {
  if (stored.channels() != 4) return stored.channels() == 1 ? stored : cv::Mat();
  std::vector<cv::Mat> planes;
  cv::split(stored, planes);
  const auto is_constant = [](const cv::Mat& plane) {
    double least = 0;
    double most = 0;
    cv::minMaxLoc(plane, &least, &most);
    return least == most;
  };
  const bool is_opaque = cv::countNonZero(planes[3] < 255) == 0;
  return !is_opaque && std::all_of(planes.begin(), planes.end() - 1, is_constant) ? planes[3]
                                                                                  : cv::Mat();
}

void add_count(MaskCensus::Count& total, const MaskCensus::Count& more) {
  if (total.example.empty()) total.example = more.example;
  total.pixels += more.pixels;
  total.inside += more.inside;
}

}  // namespace

cv::Mat_<int> colours_in(const std::string& path, const std::string& bytes) {
  const std::optional<ImageHeader> header = header_of(path, bytes);
  if (!header || (header->format == ImageFormat::kPng && header->channels != 3)) {
    if (cv::Mat_<int> shades = only_channel(decode_file(path, bytes, Pixels::kAsStored));
        !shades.empty()) {
      std::transform(shades[0], shades[0] + shades.total(), shades[0], grey);
      return shades;
    }
  }
  const cv::Mat_<cv::Vec3b> bgr = decode_file(path, bytes, Pixels::kColour);
  cv::Mat_<int> colours(bgr.size());
  std::transform(bgr[0], bgr[0] + bgr.total(), colours[0], packed);
  return colours;
}

cv::Mat_<int> numbers_in(const std::string& path, const std::string& bytes) {
  return decode_file(path, bytes, Pixels::kLabels);
}

int largest_class(const ValueCounts& numbers) {
  int largest = 0;
  for (const auto& [number, count] : numbers) largest = number != kVoidLabel ? number : largest;
  return largest;
}

ValueCounts counts_by(const MaskCensus& census, bool by_colour) {
  ValueCounts counts;
  for (const auto& [value, count] : census.values)
    add_count(counts[by_colour ? value.second : value.first], count);
  return counts;
}

// Tools that write a palette for each file number the same colour differently.
bool MaskCensus::has_numbers() const {
  std::set<int> coloured;
  return std::ranges::all_of(values, [&](const auto& each) {
    const auto [number, colour] = each.first;
    return number != kNoNumber && (colour == grey(number) || coloured.insert(number).second);
  });
}

bool looks_like_mask(const std::string& path) {
  const MaskCensus census = MaskCensus::of(path);
  Index inside = 0;
  for (const auto& [value, count] : census.values) inside += count.inside;
  // In a JPEG, ripples spread from each edge.
  return (census.is_lossy ? 4 : 2) * inside > census.size.area() ||
         (!census.is_lossy && census.has_numbers() &&
          largest_class(counts_by(census, false)) <= kLargestPlainNumber);
}

MaskCensus MaskCensus::of(const std::string& path) {
  const std::string bytes = read_file(path);
  const std::optional<ImageHeader> header = header_of(path, bytes);
  cv::Mat_<int> numbers;
  Problems has_colours;
  tolerate(&has_colours, [&] { numbers = numbers_in(path, bytes); });
  const bool is_grey = header && header->channels == 1 && !numbers.empty();
  const cv::Mat_<int> colours = is_grey ? numbers : colours_in(path, bytes);
  if (!is_grey && !numbers.empty() && cv::countNonZero(numbers != numbers(0)) == 0 &&
      cv::countNonZero(colours != colours(0)) > 0)
    numbers.release();  // it is all in the alpha
  MaskCensus census{.is_lossy = header && header->format == ImageFormat::kJpeg,
                    .size = colours.size()};
  auto last = census.values.end();  // values come in long runs
  for (int y = 0; y < colours.rows; ++y) {
    for (int x = 0; x < colours.cols; ++x) {
      const int own = colours(y, x);
      const Value value(numbers.empty() ? kNoNumber : numbers(y, x), is_grey ? grey(own) : own);
      if (last == census.values.end() || last->first != value)
        last = census.values.try_emplace(value).first;
      ++last->second.pixels;
      last->second.inside +=
          own == colours(y, max(x - 1, 0)) && own == colours(max(y - 1, 0), x) ? 1 : 0;
    }
  }
  constexpr std::size_t kMostValues = 1024;
  census.is_lossy |= census.values.size() > kMostValues;
  if (census.is_lossy)
    std::erase_if(census.values, [](const auto& each) { return each.second.inside == 0; });
  for (auto& [value, count] : census.values) count.example = path;
  const ValueCounts own = counts_by(census, false);
  census.shows_void = own.contains(kVoidLabel) && largest_class(own) > 0;
  return census;
}

void MaskCensus::add(const MaskCensus& other) {
  for (const auto& [value, count] : other.values) add_count(values[value], count);
  is_lossy |= other.is_lossy;
  shows_void |= other.shows_void;
}

}  // namespace caffe
