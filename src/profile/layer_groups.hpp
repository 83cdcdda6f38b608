#pragma once

#include "profile/timings.hpp"

namespace caffe {

/// Layers that either side fuses can be compared only together. A group has its first layer's name.
class LayerGroups {
 public:
  LayerGroups(const Runs& old_runs, const Runs& new_runs);

  const std::string& leader(const std::string& layer) const;
  /// "conv1 +2", for a leader with two more layers.
  std::string label(const std::string& leader) const;

 private:
  void join(const std::string& member, const std::string& to);
  std::string shorten_path(const std::string& layer);

  std::map<std::string, std::string> leaders_;
  std::map<std::string, int> followers_;
};

}  // namespace caffe
