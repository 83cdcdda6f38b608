// Gathering a net's outputs over batches, and printing them in Caffe's format.
#pragma once

#include "solver/detection_scores.hpp"

namespace caffe {

class Scores {
 public:
  /// Fails if the outputs cannot be scored in that way.
  explicit Scores(const Executor& net, const DetectionScoring& scoring = {});

  /// A test of detectors counts each image once. So if `batches` would see them all, it runs from
  /// the first image, for the number of batches that this returns.
  std::optional<Index> whole_epoch(Index batches) const;

  /// Adds the outputs of the net's last forward pass, which is that batch of the test.
  void add(const Executor& net, Index batch = 0);

  /// Gives rank 0, which runs the first batch, the scores of all the ranks' batches.
  void merge(const Executor& net, Collective* ranks);

  /// What the log would show: one value, or one for each class.
  struct Figure {
    std::string name;
    std::vector<double> values;
    std::vector<Index> classes;  ///< their labels, unless those are 0, 1, 2 and so on
  };
  std::vector<Figure> figures() const;

  /// As a solver does: "    Test net output #0: accuracy = 0.9", with `net` "Test" or "Train".
  void log_numbered(std::string_view net) const;
  /// As `caffe test` does for the net's last forward pass: "Batch 0, accuracy = 0.9".
  void log_batch(const Executor& net, Index batch) const;
  /// As `caffe test` does at its end: "accuracy = 0.9".
  void log_plain() const;

 private:
  struct Output {
    std::string name;
    float loss_weight;
    Summary summary;
    Shape shape;
    bool listed;  ///< if not, only the mean of its elements is shown
    /// Over the batches: the weighted sum of each element, or of their mean, and the weights' sum.
    std::vector<double> sums, weights;

    std::vector<double> values() const;
    void keep_only_mean();
    void merge(Output other);
  };

  static Output read_output(const Executor& net, ValueId id);
  static std::vector<std::string> lines(const Output& output, bool with_loss_weights);
  static void log_confusion(const Output& output, const std::string& prefix,
                            const std::string& number);
  void log_detections(std::string_view net) const;

  std::vector<ValueId> ids_;  // of `outputs_`
  std::vector<Output> outputs_;
  std::vector<DetectionScores> detections_;
  bool per_class_;
};

/// Lets the net's layers save their results, and reports what would go wrong with their files.
void prepare_tests(Executor& net);
/// Tells the layers that save results that the ranks' test is over.
void end_test(const Executor& net, Collective* ranks);

/// Tests the net without logging.
Scores score(Executor& net, Index batches);

/// Tests the net as `caffe test` does, with a line for each batch and then the means.
void run_test(Executor& net, Index batches, const DetectionScoring& scoring);

}  // namespace caffe
