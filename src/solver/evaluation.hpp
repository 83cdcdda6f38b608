// Gathering a net's outputs over batches, and printing them in Caffe's format.
#pragma once

#include "exec/executor.hpp"

namespace caffe {

class Scores {
 public:
  /// Adds the outputs of the net's last forward pass.
  void add(const Executor& net);

  /// Gives rank 0, which runs the first batch, the scores of all the ranks' batches.
  void merge(const Executor& net, Collective* ranks);

  /// What the log would show: one value, or one for each class.
  struct Figure {
    std::string name;
    std::vector<double> values;
  };
  std::vector<Figure> figures() const;

  /// As a solver does: "    Test net output #0: accuracy = 0.9", with `net` "Test" or "Train".
  void log_numbered(std::string_view net) const;
  /// As `caffe test` does: "accuracy = 0.9", after `prefix`. Loss weights and the scores
  /// of confusion matrices are shown only if it is `final`.
  void log_plain(std::string_view prefix, bool final) const;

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

  std::vector<Output> outputs_;
};

/// Logs how much of each data layer's samples that many batches cover. `setting` is what counts
/// them.
void log_coverage(const Executor& net, Index batches, std::string_view setting);

/// Tests the net without logging.
Scores score(Executor& net, Index batches);

/// Tests the net as `caffe test` does, with a line for each batch and then the means.
void run_test(Executor& net, Index batches);

}  // namespace caffe
