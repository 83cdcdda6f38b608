// A data layer's preprocessing, as a deploy net carries it: the Input layer's
// `preprocessing_param`.
#pragma once

#include "transform/image_input.hpp"

namespace caffe {

class MissingMeanImage : public LocatedError {
 public:
  using LocatedError::LocatedError;
};

inline bool has_preprocessing(const LayerSpec& layer) {
  return is_input(layer) && layer.settings.has("preprocessing_param");
}

/// The block's fields, as prototxt. A mean image goes into the caffemodel.
std::vector<std::string> preprocessing_fields(const ImageInput& input);
/// Any mean image comes from the last of `weights` that has one.
TransformConfig read_preprocessing(const LayerSpec& input, const std::vector<std::string>& weights,
                                   MeanFile mean_file);

/// In words, to follow "The input is ".
std::string describe_preprocessing(const ImageInput& input);

}  // namespace caffe
