// The part of a net that computes some of its blobs, without the layers that give it data.
#pragma once

#include "format/net_description.hpp"

namespace caffe {

/// By wiring, so that data layers of types that cannot be built count too.
bool is_source(const LayerSpec& layer);
/// A source that needs nothing from outside.
bool is_made_up(const LayerSpec& source);
bool is_metric(const LayerSpec& layer);
/// Takes the fill of a source's text lines from a layer's bottoms, for input that has no padding.
void drop_valid_lengths(LayerSpec& layer, const LayerSpec& source);
/// The source whose first top is the images.
const LayerSpec& image_source(const NetDescription& net);
/// The shape that an Input layer declares for one of its tops.
Shape declared_shape(const LayerSpec& input, const std::string& top);

struct Subgraph {
  struct Feed {
    std::string blob;
    LayerSpec source;
  };

  /// With no blobs named: the scores of the last metric or else of the weightiest loss, or, in a
  /// net with neither, all outputs.
  Subgraph(const NetDescription& whole, const std::vector<std::string>& blobs);

  /// With Input layers for the feeds, as its first.
  NetDescription fed_with(const std::vector<Shape>& shapes) const;

  NetDescription net;
  std::vector<Feed> feeds;  ///< the blobs that it needs from outside, in the net's order
  std::vector<std::string> outputs;
};

/// With a SegmentationAccuracy layer on those scores, unless it has one.
NetDescription with_confusion_matrix(NetDescription net);

/// The one blob that holds a net's answer: as above, but of several outputs the last, and for
/// ArgMax or a decoder its bottom.
std::string main_output(const NetDescription& net);

}  // namespace caffe
