#pragma once

#include <memory>

#include "data/detection_files.hpp"
#include "layers/detection/detection_images.hpp"
#include "layers/detection/detection_rules.hpp"

namespace caffe {

class Collective;

/// Does what a `save_output_param` asks: it gathers the detections of the first `num_test_image`
/// images of the list, and writes the files whenever it has them all.
class DetectionSaver {
 public:
  /// Whether the block names all that saving needs. If not, this warns.
  static bool is_complete(const Settings& block);
  /// Null, after a warning, if the files that the block names are missing: published deploy nets
  /// name files on their authors' disks. With `shares_tests`, other ranks see the other batches.
  static std::unique_ptr<DetectionSaver> open(const Settings& block, const DetectionRules& rules,
                                              bool shares_tests);

  DetectionSaver(const Settings& block, const DetectionRules& rules, bool shares_tests);

  Index listed_images() const { return images_.size(); }
  void prepare_files() const;
  void add(Index pass, Index batch_size, const std::vector<DetectionRow>& rows);
  void end_test(Collective* ranks);

 private:
  /// Each image also has an unused row, so that one without detections is not missed.
  struct Entry {
    Index position;
    DetectionRow row;
  };

  void name_classes(const Settings& block, const DetectionRules& rules);
  void take(std::vector<Entry> entries);
  void save() const;

  SourceLocation location_;
  DetectionFormat format_;
  std::string prefix_;  // of the files' paths
  ListedImages images_;
  Index wanted_;
  bool shares_tests_;
  std::map<Index, std::string> classes_;

  ops::BatchPosition position_{};
  std::vector<Entry> unshared_;
  std::map<Index, std::vector<SavedDetection>> gathered_;  // by the image's place in the list
  bool saved_in_test_ = false;
};

}  // namespace caffe
