#pragma once

#include <functional>
#include <map>

#include "layers/layer.hpp"

namespace caffe {

/// Layer types by name.
class LayerRegistry {
 public:
  using Factory = std::function<LayerPointer(const LayerSetup&)>;

  /// Starts with the built-in types.
  LayerRegistry();

  void add(const std::string& type, Factory factory);
  std::vector<std::string> types() const;
  LayerPointer make(const LayerSetup& setup) const;

 private:
  std::map<std::string, Factory> factories_;
};

}  // namespace caffe
