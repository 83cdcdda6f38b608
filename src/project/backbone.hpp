// The part of a net that turns an image into features.
#pragma once

#include <opencv2/core/types.hpp>

#include "format/stored.hpp"
#include "graph/context.hpp"
#include "project/net_writer.hpp"

namespace caffe {

/// Blobs by their strides, which are powers of two.
using FeatureMaps = std::map<int, std::string>;

struct Backbone {
  /// A small residual net, to be trained from scratch, down to this stride.
  static Backbone from_scratch(int deepest_stride);

  /// Cuts a trained net off at its features: `blobs`, or else the last that it has at each stride.
  /// If it is for a classifier, it goes on to the input of its own last linear layer, if it has
  /// one.
  static Backbone from_net(const NetDescription& net, const std::vector<std::string>& weights,
                           const std::vector<std::string>& blobs, bool for_classifier,
                           const NetContext& context);

  bool is_pretrained() const { return weights.has_value(); }
  /// Makes the writer avoid the backbone's names. Call it before anything is written.
  void reserve_names(NetWriter& net) const;

  std::string input;
  std::string normalization;       ///< the fields of `transform_param`
  std::string layers;              ///< as prototxt
  std::vector<std::string> names;  ///< of its layers and blobs
  FeatureMaps features;
  std::string pooled;     ///< one vector for each image, if it gives that
  bool rounds_up = true;  ///< a side of n gives ceil(n / stride) features
  cv::Size trained_size;  ///< empty if that is unknown
  bool takes_any_size = true;
  std::optional<Caffemodel> weights;
};

}  // namespace caffe
