// The layers that Doppio itself adds to nets. Errors in one point at `origin`.
#pragma once

#include <array>

#include "layers/layer_type.hpp"

namespace caffe {

constexpr const char* kSplitType = "Split";
/// The type that the Python package adds to the registry.
constexpr const char* kPythonType = "Python";

/// `more_blocks` is prototxt.
LayerSpec input_layer(std::string name, std::string top, const Shape& shape,
                      const SourceLocation& origin, const std::string& more_blocks = {});

/// Random labels of this kind, in the shape that `predictions` needs.
LayerSpec synthetic_labels_layer(std::string name, LabelBottom::Kind kind, Index class_axis,
                                 std::string predictions, std::string top,
                                 const SourceLocation& origin);

/// The layer without any `name_size_file`, for images that are not the listed ones.
LayerSpec without_image_list(const LayerSpec& layer);

/// A confusion matrix of the scores and labels that a loss or metric reads.
LayerSpec confusion_matrix_layer(const LayerSpec& scorer);
bool is_confusion_matrix_layer(const LayerSpec& layer);

/// Repeats each pixel of `bottom` by these factors, for rows and columns. Its top is its name.
LayerSpec repeating_layer(std::string name, std::string bottom, std::array<double, 2> factors,
                          const SourceLocation& origin);
/// Cuts `bottom`, at its corner, to the image size of `reference`. Its top is its name.
LayerSpec cropping_layer(std::string name, std::string bottom, std::string reference,
                         const SourceLocation& origin);

}  // namespace caffe
