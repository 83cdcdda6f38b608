// From the pixels that Doppio reads, which are BGR and from 0 to 255, to a model's input.
#pragma once

#include "importer/import.hpp"
#include "importer/operation.hpp"

namespace caffe::importer {

/// Whether a model's input holds images as N x H x W x C.
bool has_channels_last(const Declaration& input);

/// A net can record a mean for each channel and one scale. What remains, which is the order of the
/// channels and their own scales, becomes a 1x1 convolution, for the first layer to absorb.
class PixelInput {
 public:
  PixelInput(const InputNormalization& given, const Declaration& input, const Shape& shape);

  /// The shape of the net's input, for one of the model's.
  Shape net_shape(const Shape& shape) const;
  /// The model's input, given the net's.
  Operand prepare(Operation& op, Blob pixels) const;
  /// The fields of the Input layer's `preprocessing_param`.
  std::string fields() const;

 private:
  Index source(Index channel) const { return is_rgb_ && channel < 3 ? 2 - channel : channel; }

  bool is_channels_last_, is_rgb_;
  std::vector<double> means_, deviations_;  // in the model's order, for pixels up to 255
  double scale_;
};

}  // namespace caffe::importer
