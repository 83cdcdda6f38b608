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
  /// Whoever holds this keeps the present `data` and `diff` valid.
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
  /// From the layer's `python_param`, which holds the settings of any such layer.
  std::string module, layer, param_str;
  /// In data-parallel training, a data layer gives each rank its own part of the batch.
  int rank, ranks;
};

/// A layer in Caffe's manner, which computes on the host whatever the net runs on. Where it works
/// in place, its top and bottom are one blob. Give it a type in `RunOptions::layer_types`; it is a
/// loss if the prototxt gives it a `loss_weight`.
class CAFFE_EXPORT CustomLayer {
 public:
  virtual ~CustomLayer() = default;

  /// Runs once, before all else.
  virtual void setup(const Blobs& /*bottom*/, const Blobs& /*top*/) {}
  /// Gives the tops their shapes. It runs before each `forward`, and whenever a net is planned for
  /// other shapes, when the bottoms' values mean nothing.
  virtual void reshape(const Blobs& bottom, const Blobs& top) = 0;
  /// It may still reshape the tops.
  virtual void forward(const Blobs& bottom, const Blobs& top) = 0;
  /// Writes the `diff` of each bottom whose flag is set, and those of `blobs`, which start at zero.
  virtual void backward(const Blobs& /*top*/, const std::vector<bool>& /*propagate_down*/,
                        const Blobs& /*bottom*/) {}

  /// The learned parameters, which `setup` adds with their first values.
  Blobs blobs;
};

}  // namespace caffe
