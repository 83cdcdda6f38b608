#include "dataset/masks.hpp"

#include <glog/logging.h>

#include <algorithm>
#include <opencv2/core.hpp>
#include <set>

#include "data/image_file.hpp"
#include "data/transforms/config.hpp"
#include "format/files.hpp"

namespace caffe {
namespace {

using ValueCounts = std::map<int, MaskCensus::Count>;

constexpr int kLargestPlainNumber = 63;  // larger ones, unless they are many, are shades of grey
constexpr int kLargestBesideVoid = 33;   // beside larger ones, 255 is another shade
constexpr double kSameColour = 48;       // a distance within which blur and JPEG keep a colour
constexpr double kNegligibleShare = 5e-4;

int packed(const cv::Vec3b& bgr) { return bgr[2] << 16 | bgr[1] << 8 | bgr[0]; }
int grey(int shade) { return min(shade, 255) * 0x010101; }

double distance(int a, int b) {
  const auto channel = [&](int shift) { return (a >> shift & 255) - (b >> shift & 255); };
  return std::hypot(channel(0), channel(8), channel(16));
}

std::string colour_text(int colour) {
  return concat(colour >> 16, ',', colour >> 8 & 255, ',', colour & 255);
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

cv::Mat_<int> colours_in(const std::string& path, const std::string& bytes) {
  const std::optional<ImageHeader> header =
      SourceLocation{path}.with_context([&] { return read_image_header(bytes); });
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

// Tools that write a palette for each file number the same colour differently.
bool have_numbers(const MaskCensus& census) {
  std::set<int> coloured;
  return std::ranges::all_of(census.values, [&](const auto& each) {
    const auto [number, colour] = each.first;
    return number != MaskCensus::kNoNumber &&
           (colour == grey(number) || coloured.insert(number).second);
  });
}

void add_count(MaskCensus::Count& total, const MaskCensus::Count& more) {
  if (total.example.empty()) total.example = more.example;
  total.pixels += more.pixels;
  total.inside += more.inside;
}

ValueCounts counts_by(const MaskCensus& census, bool by_colour) {
  ValueCounts counts;
  for (const auto& [value, count] : census.values)
    add_count(counts[by_colour ? value.second : value.first], count);
  return counts;
}

double total_pixels(const ValueCounts& values) {
  double total = 0;
  for (const auto& [value, count] : values) total += static_cast<double>(count.pixels);
  return total;
}

// Blurred edges have many values that fill no area.
bool are_blurred(const ValueCounts& values) {
  const auto thin = std::ranges::count_if(
      values, [](const auto& each) { return 5 * each.second.inside < each.second.pixels; });
  return values.size() > 16 && 2 * thin > std::ssize(values);
}

// The colours of the largest flat areas, each of which stands for those near it.
ValueCounts main_colours(const ValueCounts& colours) {
  std::multimap<Index, int, std::greater<>> by_area;
  for (const auto& [colour, count] : colours) by_area.emplace(count.inside, colour);
  const double least = kNegligibleShare * total_pixels(colours);
  ValueCounts main;
  for (const auto& [area, colour] : by_area) {
    const auto is_near = [own = colour](const auto& other) {
      return distance(own, other.first) < kSameColour;
    };
    if (static_cast<double>(area) >= least && std::ranges::none_of(main, is_near))
      main[colour] = colours.at(colour);
  }
  return main;
}

bool has_every_colour(const ClassTable& table, const ValueCounts& colours) {
  return table.has_colours() && !table.rows[0].number &&
         std::ranges::all_of(colours, [&](const auto& each) {
           return std::ranges::count(table.rows, each.first, [](const ClassTable::Row& row) {
                    return packed(row.colour.value());
                  }) > 0;
         });
}

int largest_class(const ValueCounts& numbers) {
  int largest = 0;
  for (const auto& [number, count] : numbers) largest = number != kVoidLabel ? number : largest;
  return largest;
}

}  // namespace

bool looks_like_mask(const std::string& path) {
  const MaskCensus census = MaskCensus::of(path);
  Index inside = 0;
  for (const auto& [value, count] : census.values) inside += count.inside;
  // In a JPEG, ripples spread from each edge.
  return (census.is_lossy ? 4 : 2) * inside > census.size.area() ||
         (!census.is_lossy && have_numbers(census) &&
          largest_class(counts_by(census, false)) <= kLargestPlainNumber);
}

MaskCensus MaskCensus::of(const std::string& path) {
  const std::string bytes = read_file(path);
  const std::optional<ImageHeader> header =
      SourceLocation{path}.with_context([&] { return read_image_header(bytes); });
  cv::Mat_<int> numbers;
  Problems has_colours;
  tolerate(&has_colours, [&] { numbers = decode_image(bytes, Pixels::kLabels).pixels; });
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

MaskClasses::MaskClasses(const MaskCensus& census, const ClassTable& table)
    : by_colour_(!have_numbers(census)) {
  const ValueCounts numbers = counts_by(census, false);
  const ValueCounts colours = counts_by(census, true);
  const bool is_grey = std::ranges::all_of(
      colours, [](const auto& each) { return each.first == grey(each.first & 255); });
  const int largest = largest_class(numbers);
  const bool is_black_and_white = is_grey && largest == 0;
  const bool are_small = largest <= kLargestPlainNumber && !is_black_and_white;
  if (!by_colour_ && are_small && census.is_lossy && !numbers.contains(kVoidLabel))
    fail(numbers.begin()->second.example,
         " holds class numbers, which a JPEG does not keep; save the masks as PNG");
  const bool is_blurred =
      census.is_lossy || ((by_colour_ || (is_grey && !are_small)) && are_blurred(colours));
  const bool are_listed = (are_small || !is_grey) && table.reaches(largest);
  const bool are_dense = are_listed || (largest < 2 * std::ssize(numbers) && !is_black_and_white);
  by_colour_ |= is_blurred || (!is_grey && has_every_colour(table, colours));
  const ValueCounts& all = by_colour_ ? colours : numbers;
  const ValueCounts values = is_blurred ? main_colours(colours) : all;
  // As when the classes start at 1.
  const bool has_a_name_for_each = !values.contains(0) && !table.reaches(largest) &&
                                   table.rows.size() == values.size() - values.count(kVoidLabel);
  if (!by_colour_ && are_dense && !has_a_name_for_each) {
    take_numbers(values, table);
    if (largest == 1 && !census.shows_void && values.contains(kVoidLabel)) take_white_as_one();
  } else if (table.has_colours() && by_colour_ && !is_grey) {
    take_table_colours(values, table);
  } else {
    ValueCounts classes = values;
    if (!by_colour_ && (are_dense || !is_grey || (are_small && largest <= kLargestBesideVoid)))
      classes.erase(kVoidLabel);
    number_in_order(classes, table);
  }
  if (names_.size() < 2 || names_.size() > kVoidLabel) {
    fail("the masks have ", counted(names_.size(), "value"), ", and they need from 2 to ",
         kVoidLabel, " to be classes; one is ", all.empty() ? "" : all.begin()->second.example);
  }
  if (is_blurred) explanation_ += " Blurred pixels get the nearest class.";
  counts_.resize(names_.size());
  for (const auto& [value, count] : all) {
    if (const int label = label_of(value); label != kVoidLabel) counts_[label] += count.pixels;
  }
}

void MaskClasses::take_numbers(const Counts& values, const ClassTable& table) {
  int classes = largest_class(values) + 1;
  std::map<int, std::string> named;
  for (const ClassTable::Row& row : table.rows)
    named.emplace(row.number.value_or(std::ssize(named)), row.name);
  named.erase(kVoidLabel);
  explanation_ = "The masks hold class numbers.";
  if (std::ssize(named) == classes - 1 && classes > 1 && !table.rows[0].number) {
    const auto pixels = [](const auto& each) { return each.second.pixels; };
    const bool lacks_background = std::ranges::max_element(values, {}, pixels)->first == 0 &&
                                  !has_word(named[0], {"background"});
    LOG(WARNING) << table.path << " names one class fewer than the masks have, so "
                 << (lacks_background ? "0 is taken for the background"
                                      : concat(classes - 1, " is taken for void"))
                 << "; if that is wrong, give -class_names with a name for each";
    for (int label = classes - 1; lacks_background && label >= 0; --label)
      named[label] = label > 0 ? named[label - 1] : "background";
    classes = static_cast<int>(named.size());
  } else if (!named.empty() && !table.rows[0].number && std::ssize(named) < classes) {
    LOG(WARNING) << table.path << " is not used, since it has " << counted(named.size(), "name")
                 << " for " << classes << " classes";
    named.clear();
  }
  if (!named.empty() && named.rbegin()->first < kVoidLabel)
    classes = max(classes, named.rbegin()->first + 1);
  for (int label = 0; label < classes; ++label)
    names_.push_back(named.contains(label) ? named[label] : concat("class ", label));
  are_label_maps_ = true;
  for (const auto& [number, count] : values) {
    labels_[number] = number < classes ? number : kVoidLabel;
    are_label_maps_ &= labels_[number] == number;
  }
}

void MaskClasses::take_white_as_one() {
  labels_[kVoidLabel] = 1;
  are_label_maps_ = false;
  explanation_ = "Some masks have 1 and others 255, and both are taken for class 1.";
}

void MaskClasses::take_table_colours(const Counts& values, const ClassTable& table) {
  for (const ClassTable::Row& row : table.rows) {
    const bool is_void = has_word(row.name, {"void", "ignore"});
    labels_.emplace(packed(row.colour.value()), is_void ? kVoidLabel : std::ssize(names_));
    if (!is_void) names_.push_back(row.name);
  }
  const std::map<int, int> listed = labels_;
  const double least = kNegligibleShare * total_pixels(values);
  for (const auto& [colour, count] : values) {
    const auto is_near = [own = colour](const auto& row) {
      return distance(own, row.first) < kSameColour;
    };
    if (std::ranges::any_of(listed, is_near)) continue;
    if (static_cast<double>(count.pixels) >= least)
      fail(count.example, " has the colour ", colour_text(colour), " (R,G,B), which is not in ",
           table.path);
    labels_[colour] = kVoidLabel;
  }
  explanation_ = concat("The masks' colours are those of ", table.path, '.');
}

void MaskClasses::number_in_order(const Counts& values, const ClassTable& table) {
  const bool has_names = table.rows.size() == values.size() && (!by_colour_ || values.size() == 2);
  const bool names_object = table.rows.size() == 1 && values.size() == 2;
  const std::string object = names_object ? table.rows[0].name : "foreground";
  for (const auto& [value, count] : values) {
    const std::size_t label = names_.size();
    const auto row = std::ranges::find(table.rows, value, &ClassTable::Row::number);
    if (row != table.rows.end() || has_names) {
      names_.push_back(row != table.rows.end() ? row->name : table.rows[label].name);
    } else if (values.size() == 2) {
      names_.push_back(label == 0 ? "background" : object);
    } else {
      names_.push_back(by_colour_ ? "colour " + colour_text(value) : concat("value ", value));
    }
    labels_[value] = static_cast<int>(label);
  }
  LOG_IF(WARNING, !table.rows.empty() && !has_names && !names_object && !table.rows[0].number)
      << table.path
      << " is not used, since it does not say which of the masks' values each name has";
  explanation_ = concat("Each of the masks' ", values.size(), by_colour_ ? " colours" : " values",
                        " is a class.");
}

int MaskClasses::label_of(int value) const {
  if (const auto exact = labels_.find(value); exact != labels_.end()) return exact->second;
  if (!by_colour_) return kVoidLabel;
  return std::ranges::min_element(labels_, {},
                                  [&](const auto& each) { return distance(value, each.first); })
      ->second;
}

cv::Mat MaskClasses::read(const std::string& path) const {
  const std::string bytes = read_file(path);
  const cv::Mat_<int> values = by_colour_
                                   ? colours_in(path, bytes)
                                   : cv::Mat_<int>(decode_file(path, bytes, Pixels::kLabels));
  cv::Mat_<uchar> labels(values.size());
  for (int i = 0; i < static_cast<int>(values.total()); ++i)
    labels[0][i] =
        i > 0 && values[0][i] == values[0][i - 1] ? labels[0][i - 1] : label_of(values[0][i]);
  return labels;
}

}  // namespace caffe
