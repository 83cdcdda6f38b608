#pragma once

#include "judge/judge.hpp"

namespace caffe {

/// Gathers a test's confusion matrix and its worst samples, and presents them with its scores.
class TestReport {
 public:
  /// `weights` only names them.
  TestReport(const Executor& net, ClassNames names, std::string weights, bool with_pictures);

  bool knows_classes() const { return judge_.task() != Judge::Task::kUnknown; }
  void add(const Test::Batch& batch);

  /// The table of classes, and on request the confusion matrix.
  Document summary(const Scores& scores, bool with_matrix) const;
  Document page(const Test::Result& result) const;
  std::string json(const Test::Result& result) const;

 private:
  struct Mistake {
    std::string name, remark;
    double error;
    std::optional<Gallery::Picture> picture;
  };

  /// Those of a confusion matrix's rows; a detector's background comes last.
  std::vector<Index> labels() const;
  std::string name_of(Index label) const;
  std::string unit() const;
  Table class_table(const Scores& scores) const;
  Table matrix_table() const;
  Table commonest_confusions() const;

  Judge judge_;
  std::string model_, weights_;
  bool with_pictures_;
  Index samples_ = 0;
  ConfusionMatrix confusion_;
  std::vector<Mistake> worst_;  // the worst first
};

}  // namespace caffe
