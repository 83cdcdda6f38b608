// Masks as people save them: class numbers, black and white, or colours, perhaps with blurred
// edges.
#pragma once

#include "dataset/class_table.hpp"
#include "dataset/mask_census.hpp"

namespace caffe {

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
  void take_numbers(const ValueCounts& values, const ClassTable& table);
  void take_white_as_one();
  void take_table_colours(const ValueCounts& values, const ClassTable& table);
  void number_in_order(const ValueCounts& values, const ClassTable& table);
  int label_of(int value) const;

  bool by_colour_ = false;
  std::map<int, int> labels_;  // any other value is like the nearest of these
  std::vector<std::string> names_;
  std::vector<Index> counts_;
  bool are_label_maps_ = false;
  std::string explanation_;
};

}  // namespace caffe
