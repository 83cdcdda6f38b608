// Gathering a net's outputs over batches, and printing them in Caffe's format.
#pragma once

#include "format/label_map.hpp"
#include "solver/detection_scores.hpp"

namespace caffe {

class Scores {
 public:
  /// Fails if the outputs cannot be scored in that way. The log gives the classes their `names`.
  explicit Scores(const Executor& net, const DetectionScoring& scoring = {}, ClassNames names = {});

  bool has_detections() const { return !detections_.empty(); }

  /// A test of detectors counts each image once. So if `batches` would see them all, it runs from
  /// the first image, for the number of batches that this returns.
  std::optional<Index> whole_epoch(Index batches) const;

  /// Adds the outputs of the net's last forward pass, which is that batch of the test. In a mean
  /// over the batches, it has this weight.
  void add(const Executor& net, Index batch = 0, double weight = 1);

  /// Gives rank 0, which runs the first batch, the scores of all the ranks' batches.
  void merge(const Executor& net, Collective* ranks);

  /// What the log would show: one value, or one for each class.
  struct Figure {
    bool is_one() const { return values.size() == 1 && classes.empty(); }

    std::string name;
    std::vector<double> values;
    std::vector<Index> classes;  ///< their labels, if it has a value for each class
    std::string output;          ///< the name of the output, if this is its main score
  };
  std::vector<Figure> figures() const;
  /// An output's one value, its mean IoU or its mAP; NaN if it has none.
  double score_of(const std::string& output) const;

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
    bool is_per_class;
    std::string_view score_names;
    /// Over the batches: the weighted sum of each element, or of their mean, and the weights' sum.
    std::vector<double> sums, weights;

    std::vector<double> values() const;
    void keep_only_mean();
    void merge(Output other);
  };

  static Output read_output(const Executor& net, ValueId id, double weight = 1);
  std::string name_suffix(Index label) const;
  std::vector<std::string> lines(const Output& output, bool with_loss_weights) const;
  void log_confusion(const Output& output, const std::string& prefix,
                     const std::string& number) const;
  void log_detections(std::string_view net) const;

  std::vector<ValueId> ids_;  // of `outputs_`
  std::vector<Output> outputs_;
  std::vector<DetectionScores> detections_;
  bool per_class_;
  ClassNames names_;
};

/// Whether `Scores::score_of` takes this output.
bool gives_one_score(const Graph& graph, ValueId output);

}  // namespace caffe
