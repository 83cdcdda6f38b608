// A detector's mean average precision over a test.
#pragma once

#include <map>

#include "exec/executor.hpp"
#include "solver/average_precision.hpp"
#include "solver/coco_matching.hpp"

namespace caffe {

/// How a test scores detections. The defaults are those of `caffe test_detection`.
struct DetectionScoring {
  /// What a solver says for one of its test nets.
  static DetectionScoring of_solver(const Settings& solver, const NetDescription& test_net);

  /// Whether an output is scored as VerdictRows. Fails if it has to be, and cannot.
  bool applies_to(const Graph& graph, ValueId output) const;

  ApVersion version = ApVersion::k11Point;
  bool per_class = true;
  /// If not empty, this setting asks that every output be scored so, whatever layer makes it.
  std::string required_by;
};

/// The verdicts that one output of a net gives over a test. An image counts only once.
class DetectionScores {
 public:
  DetectionScores(const Graph& graph, ValueId output, ApVersion version);

  const std::string& name() const { return name_; }
  ApVersion version() const { return version_; }
  bool is_empty() const { return counts_.empty(); }
  /// The number of batches after which the images repeat; nothing if that is not known.
  std::optional<Index> epoch() const;

  /// Adds the net's last forward pass, which is that batch of the test.
  void add(const Executor& net, Index batch);
  void merge(Collective* ranks);

  struct Result {
    std::map<Index, double> class_ap;
    double mean = 0;
    std::vector<std::pair<std::string, double>> others;  ///< COCO's AP50 and AP75
  };
  Result result() const;

 private:
  struct Count {
    Index label, objects;
  };
  struct Entry {
    Index batch;  // breaks ties of scores, in the same way for any number of ranks
    Verdict verdict;
  };

  void add_as_voc(const std::vector<VerdictRow>& rows, Device& device, Index batch, float images);
  void add_as_coco(const std::vector<VerdictRow>& rows, Device& device, Index batch, float images);

  ValueId output_;
  std::string name_;
  ApVersion version_;
  const JudgesDetections* judge_;  // null if another kind of layer makes the rows
  Index samples_ = 0, batch_size_ = 1;
  std::vector<Count> counts_;
  std::vector<Entry> entries_;
};

}  // namespace caffe
