// Transforms of a sample, which any image layer may chain. Each moves the image, its label map and
// its objects together, and depends only on its arguments.
//
// Those that return a StoredSample read no pixels. So a chain settles its geometry first, and then
// decodes and distorts only what shows in the result.
#pragma once

#include "data/sample.hpp"
#include "data/transforms/config.hpp"

namespace caffe {

// ---- Boxes

/// A window of an image of this size, in fractions of the image.
inline Box box_of(const cv::Rect& window, cv::Size size) {
  const auto share = [](int pixels, int side) { return static_cast<float>(1.0 * pixels / side); };
  return {share(window.x, size.width), share(window.y, size.height),
          share(window.br().x, size.width), share(window.br().y, size.height)};
}

/// The objects that stay with a window, in its coordinates and clipped to it.
Objects carried(const Objects& objects, const Box& window, const EmitRule& emit);

// ---- Windows

StoredSample expanded(StoredSample sample, const Expansion& expansion, const EmitRule& emit,
                      Random random);
/// Crops to one of the windows that the samplers accept, if there is any.
StoredSample sampled(StoredSample sample, std::span<const WindowSampler> samplers,
                     const EmitRule& emit, Random random);

/// A box becomes the one around its turned corners.
StoredSample rotated(StoredSample sample, const Rotation& rotation, const EmitRule& emit,
                     Random random);

// ---- Size

Sample resized(const StoredSample& sample, const Resizing& resizing, Random random);
cv::Size size_before_padding(cv::Size size, const Resizing& resizing);
/// Where `resized` puts an image of this size, in the coordinates that it gives to boxes.
Box placement(cv::Size size, const Resizing& resizing);

// ---- Colour

StoredSample distorted(StoredSample sample, const Distortion& distortion, Random random);
Sample with_noise(Sample sample, const Noise& noise, Random random);

}  // namespace caffe
