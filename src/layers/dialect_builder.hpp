// Builds a part of a net from the plain layers that every Caffe has, as OnnxBuilder does for ONNX.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "format/stored.hpp"
#include "ops/window.hpp"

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

struct ExportedBlob {
  std::string name;
  Shape shape;               ///< for the net's declared input
  bool is_constant = false;  ///< it depends on no input, so its axis 0 is not the batch
};

/// Each call adds one layer and returns its top, or returns its argument if there is nothing to do.
/// dialect_rewrites.hpp has what takes several layers.
class DialectBuilder {
 public:
  using Blob = ExportedBlob;
  /// A weight, by its two indices.
  using Entry = std::function<double(Index, Index)>;

  /// The new layers are named after `stem`. `names` has those of all the net's layers and blobs.
  DialectBuilder(std::string stem, std::set<std::string>& names)
      : stem_(std::move(stem)), names_(names) {}

  // ---- Element by element

  Blob relu(const Blob& x, float slope = 0);
  /// A type without settings, such as Sigmoid.
  Blob activation(const std::string& type, const Blob& x) { return add(type, {x}, x.shape); }
  /// (scale x + shift)^exponent.
  Blob power(const Blob& x, float scale, float shift, float exponent = 1);
  /// `operation` is SUM, PROD or MAX.
  Blob eltwise(const std::string& operation, const Blob& a, const Blob& b);
  Blob difference(const Blob& a, const Blob& b);
  /// Scale and Bias, whose operand has the axes of x from `axis` on.
  Blob scale(const Blob& x, int axis, const Blob& factors);
  Blob bias(const Blob& x, int axis, const Blob& terms);
  Blob scale(const Blob& x, int axis, const Array& factors, const std::optional<Array>& terms = {});

  // ---- Linear layers and pooling. Only a window's kernel, stride and pad are read.

  Blob convolution(const Blob& x, const Array& weights, ops::Window rows, ops::Window columns);
  Blob deconvolution(const Blob& x, const Array& weights, ops::Window rows, ops::Window columns,
                     Index groups = 1);
  /// Multiplies the last axis by the matrix `weight(output, input)`.
  Blob inner_product(const Blob& x, Index outputs, const Entry& weight);
  /// `method` is MAX or AVE. The top's size is rounded up.
  Blob pooling(const std::string& method, const Blob& x, ops::Window rows, ops::Window columns);
  Blob global_pooling(const std::string& method, const Blob& x);

  // ---- Shapes

  /// Axis 0 follows the batch size.
  Blob reshape(const Blob& x, const Shape& shape);
  Blob tile(const Blob& x, int axis, Index tiles);
  /// Cuts images to the size of `model`.
  Blob crop(const Blob& x, const Blob& model, Index top = 0, Index left = 0);
  /// The range [begin, end) of an axis. It adds a Silence layer for the rest.
  Blob slice(const Blob& x, int axis, Index begin, Index end);

  /// An unused name for a layer of that type.
  std::string new_name(const std::string& type);
  /// Marks the net as exact only if this axis of a blob keeps its size. The channels always do.
  void fix_size(int axis);

  std::vector<ExportedLayer> built;
  bool fixes_batch_size = false, fixes_image_size = false;

 protected:
  Blob add(const std::string& type, const std::vector<Blob>& bottoms, const Shape& top,
           const std::string& block = "", std::vector<std::string> fields = {},
           std::vector<Array> blobs = {});

 private:
  std::string stem_;
  std::set<std::string>& names_;
};

/// An array of the given shape, seen as a matrix with a row for each index of its axis 0.
Array tabulate(const Shape& shape, const DialectBuilder::Entry& entry);

inline ops::Window plain_window(Index kernel, Index stride = 1, Index pad = 0) {
  return {.kernel = kernel, .stride = stride, .pad = pad, .dilation = 1};
}

}  // namespace caffe
