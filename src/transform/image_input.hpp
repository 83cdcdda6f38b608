#pragma once

#include <opencv2/core/types.hpp>

#include "data/transform_config.hpp"
#include "transform/subgraph.hpp"

namespace caffe {

/// These replace the settings of a data layer, or of a deploy net's `preprocessing_param`.
struct Preprocessing {
  std::vector<float> mean_values;
  std::string mean_file;
  std::optional<float> scale;
  int width = 0, height = 0;
};

/// How a net's one input is made from an image, as far as its prototxt, data and weights tell.
struct ImageInput {
  ImageInput(const Subgraph& net, Preprocessing given, const std::vector<std::string>& weights);

  Shape shape(cv::Size image) const { return {1, channels, image.height, image.width}; }

  TransformConfig config;  ///< with nothing random, and a mean for each channel
  Index channels = 0;
  cv::Size size;  ///< empty if nothing says

 private:
  void study_data_layer(const LayerSpec& source, MeanFile mean_file, bool has_size);
};

/// 1 x 1, unless the shape is that of images.
cv::Size spatial_size(const Shape& shape);

}  // namespace caffe
