// The roles of layers in a net, determined from its prototxt alone. So these functions work for
// layers that cannot be built, such as a data layer whose files are elsewhere.
#pragma once

#include "layers/layer_type.hpp"

namespace caffe {

inline bool is_source(const LayerSpec& layer) {
  return layer.bottoms.empty() && !layer.tops.empty();
}
/// A source that needs nothing from outside.
inline bool is_generator(const LayerSpec& layer) {
  return category_of(layer) == Category::kGenerator;
}
inline bool is_input(const LayerSpec& layer) { return category_of(layer) == Category::kInput; }
inline bool loads_images(const LayerSpec& layer) {
  return properties_of(layer).read_config != nullptr;
}

/// Whether the layer may stand between a data layer and the loss that reads its labels, and take
/// labels of any shape.
bool prepares_labels(const LayerSpec& layer);

/// Whether a source's top reaches a layer with weights, as images do and label maps do not.
bool feeds_weights(const std::string& blob, const NetDescription& net);

/// The source whose first top is the images. A separate source of label maps may come before it.
const LayerSpec& image_source(const NetDescription& net);

/// The shape that an Input layer declares for one of its tops.
Shape declared_shape(const LayerSpec& input, const std::string& top);

/// The layer that says what the net is trained to predict: its last metric, or else the loss with
/// the largest `loss_weight`. Null if there is neither.
const LayerSpec* main_scorer(const NetDescription& net);

/// The bottom of a loss or metric that holds the net's predictions.
const std::string& predictions_of(const LayerSpec& scorer, const NetDescription& net);

/// The label maps that a detector's layers name.
std::vector<std::string> label_map_files(const NetDescription& net);

/// Removes the source's valid lengths from a layer's bottoms, for input that has no padding.
void drop_valid_lengths(LayerSpec& layer, const LayerSpec& source);

}  // namespace caffe
