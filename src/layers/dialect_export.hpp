// How a layer is written for another Caffe.
#pragma once

#include "layers/dialect_builder.hpp"
#include "layers/layer.hpp"
#include "layers/layer_type.hpp"

namespace caffe {

/// A layer may edit its copy, `layer`, or build its top from other layers and call `replace_with`.
class DialectExport : public DialectBuilder {
 public:
  DialectExport(Dialect target, const LayerSpec& original, ExportedLayer copy,
                std::vector<Blob> bottom_blobs, Shape top_shape, std::set<std::string>& names);

  /// Whether that Caffe has the layer's type.
  bool has_type() const { return (layer_type(spec.type).dialects & dialect) != 0; }
  /// Fails with "<that Caffe> has no <what>".
  [[noreturn]] void refuse(const std::string& what) const;

  /// Adds the copy as a step of its own replacement, in which its top has the given shape.
  Blob keep(const Shape& shape);
  /// Makes `y` the layer's top.
  void replace_with(Blob y);
  bool is_replaced() const { return is_replaced_; }

  Dialect dialect;
  const LayerSpec& spec;
  std::vector<Blob> bottoms;
  Shape top;
  ExportedLayer layer;  ///< unless it is replaced, it is written ahead of what is `built`

 private:
  bool is_kept_ = false, is_replaced_ = false;
};

}  // namespace caffe
