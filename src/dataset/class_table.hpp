#pragma once

#include <opencv2/core/matx.hpp>

#include "dataset/dataset.hpp"

namespace caffe {

/// A file that names the classes of masks. Each line has a name, and may have the class's number or
/// its R, G and B before or after that.
struct ClassTable {
  struct Row {
    std::string name;
    std::optional<int> number;
    std::optional<cv::Vec3b> colour;  ///< BGR
  };

  static ClassTable read(const std::string& path);
  /// The data set's own, such as classes.txt or class_dict.csv; without rows if it has none.
  static ClassTable of(const Dataset& data);

  bool has_colours() const { return !rows.empty() && rows[0].colour; }
  /// Whether it names the classes up to this one, or states their numbers.
  bool reaches(int label) const {
    return std::ssize(rows) > label || (!rows.empty() && rows[0].number);
  }

  std::string path;
  std::vector<Row> rows;
};

}  // namespace caffe
