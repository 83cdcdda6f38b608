#include "profile/layer_groups.hpp"

#include <utility>

#include "core/text.hpp"

namespace caffe {

LayerGroups::LayerGroups(const Runs& old_runs, const Runs& new_runs) {
  const bool with_log = old_runs[0].from_log || new_runs[0].from_log;
  for (const Runs* side : {&old_runs, &new_runs}) {
    for (const Timings& run : *side) {
      for (const TimedLayer& layer : run.layers) {
        for (const std::string& member : layer.fused) join(member, layer.name);
        // In a log, the wait for data is part of the data layer's time.
        if (with_log && layer.is_wait()) join(layer.name, run.layers[0].name);
      }
    }
  }
  for (const auto& entry : leaders_) ++followers_[shorten_path(entry.first)];
}

const std::string& LayerGroups::leader(const std::string& layer) const {
  const auto found = leaders_.find(layer);
  return found != leaders_.end() ? found->second : layer;
}

std::string LayerGroups::label(const std::string& leader) const {
  return followers_.contains(leader) ? concat(leader, " +", followers_.at(leader)) : leader;
}

void LayerGroups::join(const std::string& member, const std::string& to) {
  const std::string joining = shorten_path(member);
  const std::string head = shorten_path(to);
  if (joining != head) leaders_[joining] = head;
}

// Returns the layer's leader, and points all the layers on the way straight at it.
std::string LayerGroups::shorten_path(const std::string& layer) {
  std::string head = layer;
  while (leaders_.contains(head)) head = leaders_.at(head);
  for (std::string name = layer; name != head;) name = std::exchange(leaders_.at(name), head);
  return head;
}

}  // namespace caffe
