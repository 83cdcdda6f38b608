// The net that an import is making. Layers are only ever added. A translation that finds a better
// layer for several earlier ones just reads past them, and what no output needs is dropped at the
// end.
#pragma once

#include <deque>
#include <functional>
#include <map>

#include "graph/context.hpp"
#include "importer/block.hpp"
#include "importer/constant.hpp"

namespace caffe::importer {

struct DraftLayer;

/// A top of a layer in the draft.
struct Blob {
  const Shape& shape() const;
  /// Its shape when the inputs have their other size (see Translation), if the layers take that.
  const std::optional<Shape>& other_shape() const;

  /// Whether it is the first top of a layer of this type. The next two ask about that layer.
  bool is(std::string_view type) const;
  Blob bottom(std::size_t i = 0) const;
  Settings settings(std::string_view block) const;

  auto operator<=>(const Blob&) const = default;

  const DraftLayer* layer = nullptr;
  int top = 0;
};

/// What a layer computes from one value of each of its one or two bottoms.
using Formula = std::function<double(double, double)>;

/// What a translation says of a new layer.
struct LayerPlan {
  std::string type;
  std::vector<Blob> bottoms;
  Block block;
  std::vector<Constant> blobs;
  int tops = 1;
  bool is_frozen = false;   ///< its blobs are part of the computation, and must not be trained
  std::string shared_name;  ///< layers that have the same one share the blobs that are equal
  Formula formula;
  std::string top_quantization;  ///< the fields of its `qparam_out`
};

struct DraftLayer : LayerPlan {
  struct Top {
    Shape shape;
    std::optional<Shape> other_shape;
  };

  std::string name;  ///< others may have the same
  std::size_t position;
  Settings parsed;
  std::vector<Top> shapes;
  bool follows_weights = false;  ///< it or a layer before it can be trained
};

class Draft {
 public:
  /// `stored_values` is the model's size, which bounds the constants that may be computed.
  Draft(const NetContext& context, Index stored_values);

  /// Builds the real layer, to check the plan and to infer its shapes.
  Blob add(LayerPlan plan, const std::string& name, const SourceLocation& origin);
  /// Gives the layer of `top` another plan, with the same result.
  void replace(Blob top, LayerPlan plan, const std::string& name);
  Blob add_input(const std::string& name, const Shape& shape, const Shape& other_shape);

  /// Call before computing so many values. A small file must not make the import run out of memory.
  void spend(Index values);

  /// The size of the first input's first axis.
  Index samples() const;
  const std::deque<DraftLayer>& layers() const { return layers_; }
  /// The inputs, and the layers that the outputs depend on, in order.
  std::vector<const DraftLayer*> needed_layers(const std::vector<Blob>& outputs) const;
  /// How often those layers read each blob that they read.
  std::map<Blob, int> count_readers(const std::vector<Blob>& outputs) const;

 private:
  const NetContext& context_;
  Index most_values_, spent_ = 0;
  Index most_uniform_weights_, uniform_weights_ = 0;
  std::deque<DraftLayer> layers_;
};

inline const Shape& Blob::shape() const { return layer->shapes[top].shape; }
inline const std::optional<Shape>& Blob::other_shape() const {
  return layer->shapes[top].other_shape;
}
inline bool Blob::is(std::string_view type) const {
  return layer != nullptr && top == 0 && layer->type == type;
}
inline Blob Blob::bottom(std::size_t i) const { return layer->bottoms[i]; }
inline Settings Blob::settings(std::string_view block) const { return layer->parsed.block(block); }

}  // namespace caffe::importer
