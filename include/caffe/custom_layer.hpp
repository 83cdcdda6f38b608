// Layer types of your own.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "caffe/array.hpp"
#include "caffe/export.hpp"
#include "caffe/net_variant.hpp"

namespace caffe {

/// Values and their gradients in host memory, in NCHW order.
class CAFFE_EXPORT Blob {
 public:
  explicit Blob(const Shape& shape = {0}) { reshape(shape); }

  const Shape& shape() const { return shape_; }
  Index count() const { return shape_.count(); }
  /// If the blob outgrows its memory, it gets new memory, full of zeros.
  void reshape(const Shape& shape);

  float* data() const { return memory_.get(); }
  float* diff() const { return memory_.get() + capacity_; }
  /// Holding this pointer keeps the current `data` and `diff` valid, even across a `reshape`.
  std::shared_ptr<void> memory() const { return memory_; }

 private:
  Shape shape_;
  Index capacity_ = 0;
  std::shared_ptr<float[]> memory_;
};

using Blobs = std::vector<std::shared_ptr<Blob>>;

struct LayerInfo {
  std::string name;
  NetPhase phase;
  /// These come from the layer's `python_param`, which holds the settings of every custom layer.
  std::string module, layer, param_str;
  /// In data-parallel training, a data layer gives each rank its own part of the batch.
  int rank, ranks;
};

/// A Caffe-style layer. It computes on the host, even if the net runs on a GPU. When it works in
/// place, its top and bottom are the same blob. Register it in `RunOptions::layer_types`; it is a
/// loss if the prototxt gives it a `loss_weight`.
class CAFFE_EXPORT CustomLayer {
 public:
  virtual ~CustomLayer() = default;

  /// Runs once, before any other method.
  virtual void setup(const Blobs& /*bottom*/, const Blobs& /*top*/) {}
  /// Gives the tops their shapes. It runs before each `forward`, and also whenever the net is
  /// planned for new shapes; in that case the bottoms' values are undefined.
  virtual void reshape(const Blobs& bottom, const Blobs& top) = 0;
  /// Computes the tops, and may reshape them again.
  virtual void forward(const Blobs& bottom, const Blobs& top) = 0;
  /// Writes the `diff` of each bottom whose flag is set, and those of `blobs`, which start at zero.
  virtual void backward(const Blobs& /*top*/, const std::vector<bool>& /*propagate_down*/,
                        const Blobs& /*bottom*/) {}

  /// The learned parameters, which `setup` adds with their initial values.
  Blobs blobs;
};

}  // namespace caffe
