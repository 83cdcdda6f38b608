#pragma once

#include <set>

#include "data/augment.hpp"
#include "exec/executor.hpp"
#include "predict/segmenter.hpp"
#include "transform/image_input.hpp"

namespace caffe {

struct PredictorOptions {
  std::vector<std::string> weights;
  std::string scores;              ///< the blob to rank; empty: see main_output
  std::vector<std::string> blobs;  ///< other blobs to keep readable
  Preprocessing preprocessing;
  TileOptions tiles;
};

struct ClassScore {
  Index label;
  float probability;
};

struct Detection : ClassScore {
  cv::Rect2f box;  ///< in the image's pixels
};

/// Only the member for the net's task is filled.
struct Prediction {
  cv::Mat label_map;                     ///< 16-bit, the size of the image
  std::vector<ClassScore> class_scores;  ///< best first
  std::vector<Detection> detections;     ///< best first
  std::vector<Index> text;
};

/// Runs a deploy net, or the TEST phase of a train/test net, on single images.
class Predictor {
 public:
  enum class Task { kClassify, kSegment, kDetect, kRead };

  Predictor(const NetDescription& description, const NetContext& context, PredictorOptions options);

  /// How images must be decoded for it.
  Pixels pixels() const;

  /// Call once, before the methods below. The size is used only if the net declares none.
  void build(cv::Size first_image);

  Task task() const;
  Prediction predict(const cv::Mat& image);
  /// The net, which holds the blobs of the last prediction.
  const Executor& net() const { return *net_; }

 private:
  const Value& output() const { return built_.values[output_]; }

  void log_size(cv::Size size);
  void forward(const cv::Mat& image);
  Array run(const cv::Mat& image);
  cv::Mat segment(const cv::Mat& image);
  std::vector<ClassScore> classify(const cv::Mat& image);
  std::vector<Detection> detect(const cv::Mat& image);
  std::vector<Index> read(const cv::Mat& image, Index blank);

  const NetContext& context_;
  PredictorOptions options_;
  Subgraph subgraph_;
  ImageInput input_;
  std::optional<Index> blank_;  // the blank label, if a CTC layer reads the output
  std::optional<Executor> net_;
  Graph built_;  // with the shapes that it was built for
  ValueId output_ = 0;
  std::optional<Segmenter> segmenter_;
  std::set<std::pair<int, int>> sizes_;  // those that have been logged
};

}  // namespace caffe
