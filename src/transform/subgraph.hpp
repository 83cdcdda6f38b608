// The part of a net that computes some of its blobs, without the layers that give it data.
#pragma once

#include "transform/roles.hpp"

namespace caffe {

struct Subgraph {
  struct Feed {
    std::string blob;
    LayerSpec source;
  };

  /// With no blobs named, it computes the predictions that `main_scorer` reads; or in a net with no
  /// loss or metric, all outputs.
  Subgraph(const NetDescription& whole, const std::vector<std::string>& blobs);

  /// With Input layers for the feeds, as its first.
  NetDescription fed_with(const std::vector<Shape>& shapes) const;

  NetDescription net;
  std::vector<Feed> feeds;  ///< the blobs that it needs from outside, in the net's order
  std::vector<std::string> outputs;
};

/// With a confusion matrix of those predictions, unless it has one.
NetDescription with_confusion_matrix(NetDescription net);

/// The one blob that holds a net's answer: as above, but of several outputs the last, and for
/// ArgMax or a decoder its bottom.
std::string main_output(const NetDescription& net);

}  // namespace caffe
