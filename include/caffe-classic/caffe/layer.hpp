#pragma once

#include "blob.hpp"

namespace caffe {

/// A layer of a net: its settings and its weights.
template <typename Dtype>
class Layer {
 public:
  explicit Layer(LayerParameter settings) : settings_(std::move(settings)) {}
  virtual ~Layer() = default;

  const char* type() const { return settings_.type().c_str(); }
  const LayerParameter& layer_param() const { return settings_; }
  vector<shared_ptr<Blob<Dtype>>>& blobs() { return blobs_; }

 private:
  LayerParameter settings_;
  vector<shared_ptr<Blob<Dtype>>> blobs_;
};

}  // namespace caffe
