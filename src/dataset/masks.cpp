#include "dataset/masks.hpp"

#include <glog/logging.h>

#include <algorithm>
#include <opencv2/core.hpp>

#include "data/transforms/config.hpp"
#include "format/files.hpp"

namespace caffe {
namespace {

constexpr int kLargestBesideVoid = 33;  // beside larger ones, 255 is another shade
constexpr double kSameColour = 48;      // a distance within which blur and JPEG keep a colour
constexpr double kNegligibleShare = 5e-4;

double distance(int a, int b) {
  const auto channel = [&](int shift) { return (a >> shift & 255) - (b >> shift & 255); };
  return std::hypot(channel(0), channel(8), channel(16));
}

std::string colour_text(int colour) {
  return concat(colour >> 16, ',', colour >> 8 & 255, ',', colour & 255);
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

// How a data set's masks tell their classes.
struct MaskForm {
  MaskForm(const MaskCensus& census, const ClassTable& table) {
    const ValueCounts numbers = counts_by(census, false);
    const ValueCounts colours = counts_by(census, true);
    const bool has_numbers = census.has_numbers();
    is_grey = std::ranges::all_of(
        colours, [](const auto& each) { return each.first == grey(each.first & 255); });
    const int largest = largest_class(numbers);
    const bool is_black_and_white = is_grey && largest == 0;
    const bool are_small = largest <= kLargestPlainNumber && !is_black_and_white;
    if (has_numbers && are_small && census.is_lossy && !numbers.contains(kVoidLabel))
      fail(numbers.begin()->second.example,
           " holds class numbers, which a JPEG does not keep; save the masks as PNG");
    const bool are_shades = is_grey && !are_small;
    is_blurred = census.is_lossy || ((!has_numbers || are_shades) && are_blurred(colours));
    goes_by_colour = !has_numbers || is_blurred || (!is_grey && has_every_colour(table, colours));
    if (goes_by_colour || is_black_and_white) return;

    const bool are_dense =
        largest < 2 * std::ssize(numbers) || (!are_shades && table.reaches(largest));
    const bool start_above_0 = !numbers.contains(0) && !table.reaches(largest) &&
                               table.rows.size() == numbers.size() - numbers.count(kVoidLabel);
    keeps_numbers = are_dense && !start_above_0;
    has_void = are_dense || !is_grey || largest <= kLargestBesideVoid;
  }

  bool is_grey, is_blurred, goes_by_colour;
  bool keeps_numbers = false;  ///< as the classes' own
  bool has_void = false;       ///< 255 is no class
};

}  // namespace

MaskClasses::MaskClasses(const MaskCensus& census, const ClassTable& table) {
  const MaskForm form(census, table);
  by_colour_ = form.goes_by_colour;
  const ValueCounts all = counts_by(census, by_colour_);
  ValueCounts values = form.is_blurred ? main_colours(all) : all;
  if (form.keeps_numbers) {
    take_numbers(values, table);
    if (largest_class(values) == 1 && !census.shows_void && values.contains(kVoidLabel))
      take_white_as_one();
  } else if (table.has_colours() && by_colour_ && !form.is_grey) {
    take_table_colours(values, table);
  } else {
    if (form.has_void) values.erase(kVoidLabel);
    number_in_order(values, table);
  }
  if (names_.size() < 2 || names_.size() > kVoidLabel) {
    fail("the masks have ", counted(names_.size(), "value"), ", and they need from 2 to ",
         kVoidLabel, " to be classes; one is ", all.empty() ? "" : all.begin()->second.example);
  }
  if (form.is_blurred) explanation_ += " Blurred pixels get the nearest class.";
  counts_.resize(names_.size());
  for (const auto& [value, count] : all) {
    if (const int label = label_of(value); label != kVoidLabel) counts_[label] += count.pixels;
  }
}

void MaskClasses::take_numbers(const ValueCounts& values, const ClassTable& table) {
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

void MaskClasses::take_table_colours(const ValueCounts& values, const ClassTable& table) {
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

void MaskClasses::number_in_order(const ValueCounts& values, const ClassTable& table) {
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
  const cv::Mat_<int> values = by_colour_ ? colours_in(path, bytes) : numbers_in(path, bytes);
  cv::Mat_<uchar> labels(values.size());
  for (int i = 0; i < values.rows * values.cols; ++i)
    labels[0][i] =
        i > 0 && values[0][i] == values[0][i - 1] ? labels[0][i - 1] : label_of(values[0][i]);
  return labels;
}

}  // namespace caffe
