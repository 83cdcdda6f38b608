#include "transform/synthetic_data.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "layers/ctc/ctc_layer.hpp"
#include "transform/subgraph.hpp"

namespace caffe {
namespace {

bool scores_labels(const LayerSpec& layer) {
  const std::set<std::string> losses{"SoftmaxWithLoss", "InfogainLoss", "HingeLoss",
                                     "MultinomialLogisticLoss"};
  return layer.bottoms.size() >= 2 &&
         (losses.contains(layer.type) || is_metric(layer) || ctc_blank(layer));
}

// The blobs that the sources make, each with its layer.
std::map<std::string, const LayerSpec*> source_blobs(const NetDescription& net) {
  std::map<std::string, const LayerSpec*> blobs;
  for (const LayerSpec& layer : net.layers) {
    if (!is_source(layer)) continue;
    for (const std::string& top : layer.tops) blobs[top] = &layer;
  }
  return blobs;
}

LayerSpec labels_for(const LayerSpec& consumer) {
  const Settings scoring =
      consumer.settings.block(is_metric(consumer) ? "accuracy_param" : "softmax_param");
  LayerSpec labels = LayerSpec::make(
      consumer.bottoms[1], "SyntheticLabels",
      ctc_blank(consumer) ? "ctc_loss_param {}"
                          : concat("softmax_param { axis: ", scoring.integer("axis"), " }"),
      consumer.location());
  labels.bottoms = {consumer.bottoms[0]};
  labels.tops = {consumer.bottoms[1]};
  return labels;
}

}  // namespace

NetDescription with_synthetic_data(NetDescription net, const Shape& images) {
  const LayerSpec& main = image_source(net);
  std::map<std::string, const LayerSpec*> unmade = source_blobs(net);
  std::vector<LayerSpec> layers{
      LayerSpec::input(main.name, {main.tops[0]}, {images}, main.location())};
  unmade.erase(main.tops[0]);
  for (LayerSpec layer : net.layers) {
    if (is_source(layer)) continue;
    drop_valid_lengths(layer, main);
    if (ctc_blank(layer) && layer.bottoms.size() > 2)
      layer.bottoms = {layer.bottoms[0],
                       layer.bottoms[layer.type == "WarpCTCLoss" ? layer.bottoms.size() - 1 : 1]};
    for (std::size_t i = 0; i < layer.bottoms.size(); ++i) {
      const auto blob = unmade.extract(layer.bottoms[i]);
      if (!blob) continue;
      const LayerSpec& source = *blob.mapped();
      if (i == 1 && scores_labels(layer)) {
        layers.push_back(labels_for(layer));
      } else if (is_made_up(source) && source.tops.size() == 1) {
        layers.push_back(source);
      } else {  // a second input, or else a label map
        const Shape shape =
            source.type == "Input" ? declared_shape(source, blob.key()) : images.with(1, 1);
        layers.push_back(LayerSpec::input(source.name, {blob.key()}, {shape}, source.location()));
      }
    }
    layers.push_back(layer);
  }
  net.layers = std::move(layers);
  return net;
}

}  // namespace caffe
