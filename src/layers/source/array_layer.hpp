#pragma once

#include "layers/implement.hpp"

namespace caffe {

/// The base of the data layers whose batches are rows of float arrays, one array for each top.
class ArrayLayer : public Layer, public DataSource {
 public:
  std::vector<Shape> infer(Shapes /*bottoms*/) const override {
    std::vector<Shape> shapes;
    shapes.reserve(batch_.size());
    for (const Array& array : batch_) shapes.push_back(array.shape);
    return shapes;
  }

  void forward(const Call& call) override {
    for (std::size_t i = 0; i < call.tops.size(); ++i) {
      const Tensor& top = call.tops[i];
      const auto* values =
          static_cast<const float*>(call.device.stage(batch_[i].values.data(), top.bytes()));
      call.device.run(ops::WeightedSum{.count = top.count(), .a = values, .y = top.data()});
    }
  }

 protected:
  explicit ArrayLayer(Arity tops) : Layer({.bottoms = {0, 0}, .tops = tops}) {}

  void set_batch_shapes(const std::vector<Shape>& shapes) {
    batch_.clear();
    for (const Shape& shape : shapes) batch_.push_back({shape});
  }

  /// The rows must be as long as those of that top.
  void copy_row(std::size_t top, const float* rows, Index row, Index item) {
    Array& batch = batch_[top];
    const Index width = batch.shape.count() / batch.shape[0];
    batch.values.resize(batch.shape.count());
    std::copy_n(rows + row * width, width, &batch.values[item * width]);
  }

 private:
  std::vector<Array> batch_;
};

}  // namespace caffe
