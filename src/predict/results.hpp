#pragma once

#include <iosfwd>
#include <map>

#include "format/label_map.hpp"
#include "predict/predict_files.hpp"

namespace caffe {

/// Prints and saves predictions as they come.
class Results {
 public:
  Results(const PredictJob& job, ClassNames names, std::ostream& out);

  /// A name for an image's files, which no earlier image has.
  std::string claim_stem(const std::string& path);

  void add_segmentation(const std::string& stem, const cv::Mat& image, const cv::Mat& labels) const;
  void add_class_scores(const std::string& path, const std::vector<ClassScore>& class_scores);
  void add_detections(const std::string& path, const std::string& stem, const cv::Mat& image,
                      std::vector<Detection> detections);
  void add_text(const std::string& path, const std::vector<Index>& labels);
  void finish(Predictor::Task task) const;

 private:
  std::string class_name(Index label) const;
  void add_row(const std::string& path, Index rank, const ClassScore& guess,
               const std::vector<int>& corners);
  void save(const std::string& name, std::string_view bytes) const;

  const PredictJob& job_;
  std::ostream& out_;
  ClassNames names_;
  std::map<std::string, Index> copies_;  // for each stem, how many images have asked for it
  std::string table_;
};

}  // namespace caffe
