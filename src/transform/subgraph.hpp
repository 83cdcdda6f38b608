// The part of a net that computes some of its blobs, without the layers that give it data.
#pragma once

#include "transform/net_queries.hpp"

namespace caffe {

struct Subgraph {
  struct Feed {
    std::string blob;
    LayerSpec source;
  };

  /// With no blobs named, it computes the predictions that `main_scorer` reads; or in a net with no
  /// loss or metric, all outputs.
  Subgraph(const NetDescription& whole, const std::vector<std::string>& blobs);

  /// The net with an Input layer of the given shape at its start for each feed.
  NetDescription fed_with(const std::vector<Shape>& shapes) const;

  NetDescription net;
  std::vector<Feed> feeds;  ///< the blobs that it needs from outside, in the net's order
  std::vector<std::string> outputs;
};

/// Adds a confusion matrix of the predictions that `main_scorer` reads, unless the net has one.
NetDescription with_confusion_matrix(NetDescription net);

/// The one blob that holds a net's answer: the predictions that `main_scorer` reads, or else the
/// last output. If that comes from ArgMax or a decoder, it is that layer's bottom.
std::string main_output(const NetDescription& net);

}  // namespace caffe
