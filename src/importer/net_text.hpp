// A finished draft, as prototxt and weights.
#pragma once

#include "importer/draft.hpp"

namespace caffe::importer {

struct NamedBlob {
  std::string name;
  Blob blob;
};

/// All the layers but the inputs, so that it is the same for every size that the net holds for.
struct NetText {
  struct Layer {
    bool operator==(const Layer&) const = default;

    std::string name, type;
    std::vector<std::string> bottoms, tops;
    std::vector<std::string> settings;  ///< lines of prototxt
    std::vector<Constant> blobs;
  };

  /// The outputs, and only they, become blobs that no layer reads. `known` suggests names for the
  /// other blobs, and has those of the inputs first.
  NetText(const Draft& draft, const std::vector<NamedBlob>& outputs,
          const std::vector<NamedBlob>& known);

  std::vector<Layer> layers;
  bool is_quantized = false;
};

std::string print_layer(const NetText::Layer& layer);

}  // namespace caffe::importer
