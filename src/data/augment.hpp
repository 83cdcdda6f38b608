#pragma once

#include "core/random.hpp"
#include "data/sample.hpp"
#include "data/transform_config.hpp"

namespace caffe {

/// Applies a TransformConfig's geometry and transforms to a sample, and subtracts the mean
/// image. Mean values and scale are left to the device, so that pixels can be sent as bytes.
class Augmenter {
 public:
  explicit Augmenter(const TransformConfig& config);

  /// Applies the steps that are the same in every epoch.
  StoredSample prepare(const StoredSample& stored) const;
  /// Applies the remaining steps, reading and resizing only what the crop needs. The result depends
  /// only on the arguments.
  Sample vary(const StoredSample& prepared, Random random) const;

  Sample operator()(const Sample& sample, Random random) const {
    return vary(prepare(sample), random);
  }

 private:
  StoredSample transform(StoredSample sample, Random random) const;
  Sample finish(const StoredSample& transformed, Random random) const;
  cv::Rect choose_crop(cv::Size size, Random random) const;
  void pad(Sample& sample) const;
  void pad_with_mean(Sample& sample, int rows, int columns) const;
  cv::Mat mean_for(cv::Size size, int channels) const;

  Geometry geometry_;
  Transforms transforms_;
  int interpolation_;                 // for resizing to a fixed size
  PixelNormalization normalization_;  // without the mean image
  cv::Mat mean_;
};

/// Resizes the image and its label map. The map uses nearest neighbour, which invents no classes.
void resize(Sample& sample, cv::Size size, int interpolation);

}  // namespace caffe
