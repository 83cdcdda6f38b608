// How a layer is written for another Caffe.
#pragma once

#include <map>

#include "format/stored.hpp"
#include "layers/layer.hpp"
#include "layers/layer_type.hpp"

namespace caffe {

/// One layer as it will stand in the exported prototxt and caffemodel.
struct ExportedLayer {
  void set(const std::string& block, const std::string& field, const std::string& value);
  void unset(const std::string& block, const std::string& field);
  std::string prototxt() const;

  LayerWeights weights;
  std::map<std::string, std::vector<std::string>> blocks;  ///< the prototxt lines of each block
  bool trains = false;                                     ///< it has `phase: TRAIN`
};

struct DialectExport {
  /// Fails with "<that Caffe> has no <what>".
  [[noreturn]] void refuse(const std::string& what) const;

  Dialect dialect;
  const LayerSpec& spec;
  std::vector<Shape> bottoms;
  ExportedLayer layer;                  ///< at first, a copy of the layer
  std::vector<ExportedLayer> appended;  ///< extra layers to write after it
};

}  // namespace caffe
