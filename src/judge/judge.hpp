#pragma once

#include "data/sample.hpp"
#include "judge/confusion_matrix.hpp"
#include "report/document.hpp"
#include "solver/evaluation.hpp"

namespace caffe {

/// How a net did on one sample.
struct Outcome {
  Index item;  ///< its place in the batch
  std::string name;
  double error = 0;  ///< higher is worse, and 0 is no mistake
  std::string remark;
  ConfusionMatrix confusion;
  cv::Mat_<int> truth, predicted;  ///< the classes; a label that is ignored is -1
  std::vector<ObjectRow> objects;
  std::vector<DetectionRow> detections;
};

/// Compares a test net's predictions with the labels, sample by sample. It reads the bottoms of the
/// net's last metric, or else of its main loss, so the net's context needs `keeps_scored`.
class Judge {
 public:
  enum class Task { kUnknown, kClassify, kSegment, kDetect };

  /// Detections count from this score on, and match an object from this IoU on.
  static constexpr float kMinScore = 0.5F, kMinOverlap = 0.5F;

  Judge(const Executor& net, ClassNames names);

  Task task() const { return task_; }
  /// The labels run below this. It is 0 for a detector.
  Index classes() const { return classes_; }
  const ClassNames& names() const { return names_; }

  /// None if the task is unknown.
  std::vector<Outcome> outcomes(const Test::Batch& batch) const;
  /// For a sample of the last batch: its labels and the predictions side by side. Nothing if the
  /// net loads no images.
  std::optional<Gallery::Picture> picture(const Outcome& outcome) const;
  /// Says what the pictures show.
  std::string explain_pictures() const;
  std::vector<Gallery::Key> legend() const;

 private:
  void judge_classes(const Executor& net, std::vector<Outcome>& outcomes) const;
  void judge_detections(const Executor& net, std::vector<Outcome>& outcomes) const;

  ClassNames names_;
  const Node* scorer_ = nullptr;
  const Node* source_ = nullptr;
  Task task_ = Task::kUnknown;
  Index classes_ = 0;
};

}  // namespace caffe
