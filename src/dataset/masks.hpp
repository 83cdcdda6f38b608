// Masks as people save them: class numbers, black and white, or colours, perhaps with blurred
// edges.
#pragma once

#include <map>
#include <opencv2/core/mat.hpp>

#include "dataset/class_table.hpp"

namespace caffe {

/// Whether an image has small whole numbers, or mostly flat areas.
bool looks_like_mask(const std::string& path);

/// The values in some masks.
struct MaskCensus {
  static constexpr int kNoNumber = -1;
  /// A pixel's number, if its file has such, and its colour as 0xRRGGBB.
  using Value = std::pair<int, int>;
  struct Count {
    Index pixels = 0;
    Index inside = 0;  ///< those that equal their neighbours
    std::string example;
  };

  static MaskCensus of(const std::string& path);
  void add(const MaskCensus& other);

  std::map<Value, Count> values;
  bool is_lossy = false;
  bool shows_void = false;  ///< some mask has both 255 and a class above 0
  cv::Size size;            ///< of the one mask that `of` has read
};

/// Which class each value of a data set's masks stands for.
class MaskClasses {
 public:
  /// Fails if the values cannot be classes.
  MaskClasses(const MaskCensus& census, const ClassTable& table);

  const std::vector<std::string>& names() const { return names_; }
  /// The number of pixels of each class.
  const std::vector<Index>& counts() const { return counts_; }
  /// Whether the files can serve as label maps as they are.
  bool are_label_maps() const { return are_label_maps_; }
  /// A sentence on how the values are read.
  const std::string& explanation() const { return explanation_; }

  /// The file's label map, in which 255 is void.
  cv::Mat read(const std::string& path) const;

 private:
  using Counts = std::map<int, MaskCensus::Count>;  // by number or colour

  void take_numbers(const Counts& values, const ClassTable& table);
  void take_white_as_one();
  void take_table_colours(const Counts& values, const ClassTable& table);
  void number_in_order(const Counts& values, const ClassTable& table);
  int label_of(int value) const;

  bool by_colour_;
  std::map<int, int> labels_;  // any other value is like the nearest of these
  std::vector<std::string> names_;
  std::vector<Index> counts_;
  bool are_label_maps_ = false;
  std::string explanation_;
};

}  // namespace caffe
