#include "solver/coco_matching.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "ops/detection_evaluation.hpp"

namespace caffe {
namespace {

constexpr Index kMaxCocoDetections = 100;
// An overlap of exactly 3/4 must reach 0.75, although the corners have been rounded to floats.
constexpr float kOverlapSlack = 5e-6F;

// The objects of one image and class, which its detections take in turn.
class CocoMatcher {
 public:
  CocoMatcher(const std::vector<ObjectRow>& objects, const DetectionRow& example) {
    for (const ObjectRow& object : objects) {
      if (!ops::same_image_and_class(object, example)) continue;
      object.difficult != 0 ? crowds_.push_back(object.box) : targets_.push_back({object.box});
    }
  }

  Verdict judge(const DetectionRow& detection) {
    const Box& box = detection.box;
    float in_crowd = 0;
    for (const Box& crowd : crowds_) in_crowd = max(in_crowd, box.covered_by(crowd));
    for (Target& target : targets_) target.overlap = box.iou(target.box);
    Verdict verdict{static_cast<Index>(detection.label), detection.score};
    for (int i = 0; i < kCocoThresholds; ++i) {
      const float threshold = 0.5F + 0.05F * static_cast<float>(i) - kOverlapSlack;
      verdict.hit[i] = take_best(i, threshold);
      // A negative area is outside the range of sizes that COCO scores.
      verdict.miss[i] = !verdict.hit[i] && in_crowd < threshold && box.width() * box.height() >= 0;
    }
    return verdict;
  }

 private:
  struct Target {
    Box box;
    float overlap = 0;
    std::bitset<kCocoThresholds> taken;
  };

  bool take_best(int level, float threshold) {
    Target* best = nullptr;
    for (Target& target : targets_) {
      if (!target.taken[level] && target.overlap >= (best != nullptr ? best->overlap : threshold))
        best = &target;
    }
    if (best != nullptr) best->taken.set(level);
    return best != nullptr;
  }

  std::vector<Target> targets_;
  std::vector<Box> crowds_;
};

}  // namespace

std::vector<Verdict> judge_as_coco(std::vector<DetectionRow> detections,
                                   const std::vector<ObjectRow>& objects) {
  std::erase_if(detections, [](const DetectionRow& row) { return std::isnan(row.score); });
  std::ranges::stable_sort(detections, {}, [](const DetectionRow& row) {
    return std::tuple(row.image, row.label, -row.score);
  });
  std::vector<Verdict> verdicts;
  for (auto row = detections.begin(); row != detections.end();) {
    const auto first = row;
    CocoMatcher matcher(objects, *first);
    for (; row != detections.end() && ops::same_image_and_class(*row, *first); ++row) {
      if (row - first < kMaxCocoDetections) verdicts.push_back(matcher.judge(*row));
    }
  }
  return verdicts;
}

}  // namespace caffe
