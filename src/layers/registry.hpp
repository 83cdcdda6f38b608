#pragma once

#include <functional>
#include <map>

#include "layers/layer_type.hpp"

namespace caffe {

/// Makes layers of the built-in types, and of those that a program adds.
class LayerRegistry {
 public:
  using Factory = std::function<LayerPointer(const LayerSetup&)>;

  LayerRegistry();

  void add(const std::string& type, Factory factory);
  std::vector<std::string> types() const;
  LayerPointer make(const LayerSetup& setup) const;

 private:
  std::map<std::string, Factory> factories_;
};

/// These parse a file. If a layer's settings and its type are both unknown, they report the type.
Settings read_net(const std::string& path);
Settings read_solver(const std::string& path);

}  // namespace caffe
