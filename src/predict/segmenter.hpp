#pragma once

#include <opencv2/core/mat.hpp>

#include "exec/executor.hpp"
#include "predict/tiling.hpp"

namespace caffe {

struct TileOptions {
  std::optional<int> side;  ///< 0 for one pass; if unset, what fits in a fixed amount of memory
  std::optional<int> overlap;
};

/// Gives a class to each pixel of a prepared image, which it pads to a size that the net takes.
class Segmenter {
 public:
  /// Runs the net on an image, or on a tile of one, and returns its scores, on the device.
  using Forward = std::function<Tensor(const cv::Mat& image, std::optional<TilePlaces> tile)>;

  /// The net must still have the plan that it was built with.
  Segmenter(const Executor& net, ValueId input, ValueId output, TileOptions options,
            Forward forward);

  /// The labels have 16 bits. They are smaller than the image if the net's output is, and may reach
  /// beyond it below and to the right. `covered` is set to the size that they stand for.
  cv::Mat label(const cv::Mat& image, cv::Size& covered);

 private:
  std::optional<Frame> frame(int axis, int length);
  /// 0 for one pass.
  int tile_side(cv::Size image) const;
  int wanted_overlap(const ReceptiveField& field, int lost) const;
  Tiles tiles_along(const ReceptiveField& field, int length, int lost, int side) const;
  cv::Mat best_classes(const cv::Mat& image, std::optional<TilePlaces> tile = {}) const;

  Device& device_;
  Graph built_;
  ValueId input_, output_;
  TileOptions options_;
  Forward forward_;
  double bytes_per_pixel_;
  std::map<std::pair<int, int>, std::optional<Frame>> frames_;
  std::vector<ReceptiveField> fields_;  // for rows and columns, unless the net has only one size
};

}  // namespace caffe
