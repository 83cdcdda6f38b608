#include "transform/splits.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "layers/inserted_layers.hpp"

namespace caffe {

NetDescription with_splits(NetDescription net) {
  struct Top {
    std::vector<std::string*> readers;  // the bottoms that read it
    bool overwritten = false;           // a later layer works on it in place, so it keeps its name
  };
  std::vector<std::vector<Top>> tops(net.layers.size());
  std::map<std::string, Top*> latest;
  for (std::size_t i = 0; i < net.layers.size(); ++i) {
    LayerSpec& layer = net.layers[i];
    for (std::string& bottom : layer.bottoms) {
      if (latest.contains(bottom)) latest[bottom]->readers.push_back(&bottom);
    }
    tops[i].resize(layer.tops.size());
    for (std::size_t t = 0; t < layer.tops.size(); ++t) {
      if (Top* older = std::exchange(latest[layer.tops[t]], &tops[i][t])) older->overwritten = true;
    }
  }

  std::vector<LayerSpec> layers;
  for (std::size_t i = 0; i < net.layers.size(); ++i) {
    const LayerSpec& layer = net.layers[i];
    layers.push_back(layer);
    for (std::size_t t = 0; t < layer.tops.size(); ++t) {
      if (tops[i][t].readers.size() < 2 || tops[i][t].overwritten) continue;
      LayerSpec split = LayerSpec::make(concat(layer.tops[t], '_', layer.name, '_', t, "_split"),
                                        kSplitType, "", layer.location());
      split.bottoms = {layer.tops[t]};
      for (std::string* bottom : tops[i][t].readers)
        split.tops.push_back(*bottom = concat(split.name, '_', split.tops.size()));
      layers.push_back(std::move(split));
    }
  }
  net.layers = std::move(layers);
  return net;
}

}  // namespace caffe
