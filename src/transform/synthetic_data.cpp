#include "transform/synthetic_data.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "data/transform_config.hpp"
#include "layers/inserted_layers.hpp"
#include "transform/net_queries.hpp"

namespace caffe {
namespace {

// Gives each loss and metric synthetic labels, in the shape that its predictions need.
class LabelReplacer {
 public:
  explicit LabelReplacer(const LayerSpec& images) : images_(images) {}

  void add(LayerSpec layer) {
    drop_valid_lengths(layer, images_);
    replace_labels(layer);
    const bool gives_labels = is_source(layer)
                                  ? !is_generator(layer) || properties_of(layer).stands_in_for_data
                                  : prepares_labels(layer) && !layer.bottoms.empty() &&
                                        labels_.contains(layer.bottoms[0]);
    for (const std::string& top : layer.tops) {
      const bool is_image = is_source(layer) && top == images_.tops[0];
      gives_labels && !is_image ? void(labels_.insert(top)) : void(labels_.erase(top));
      synthetic_.erase(top);
    }
    is_optional.push_back(gives_labels || is_source(layer));
    layers.push_back(std::move(layer));
  }

  std::vector<LayerSpec> layers;
  /// For each layer: whether it is removed if nothing reads its tops.
  std::vector<bool> is_optional;

 private:
  void replace_labels(LayerSpec& scorer) {
    const std::optional<std::size_t> position = label_bottom(scorer);
    if (!position) return;
    const LabelBottom& labels = properties_of(scorer).labels;
    if (labels.kind == LabelBottom::kSequences) {  // no line is padded
      scorer.bottoms = {scorer.bottoms[0], scorer.bottoms[*position]};
      return replace(scorer, 1, labels.kind);
    }
    replace(scorer, *position, labels.kind);
    if (labels.kind != LabelBottom::kValues && labels.kind != LabelBottom::kPairFlags) return;
    for (std::size_t i = 0; i < scorer.bottoms.size(); ++i)
      replace(scorer, i, LabelBottom::kValues);
  }

  void replace(LayerSpec& scorer, std::size_t bottom, LabelBottom::Kind kind) {
    const auto predictions = std::ranges::find_if(
        scorer.bottoms, [&](const std::string& blob) { return !labels_.contains(blob); });
    std::string& blob = scorer.bottoms[bottom];
    if (!labels_.contains(blob) || predictions == scorer.bottoms.end()) return;
    const auto [entry, is_new] =
        synthetic_.try_emplace(blob, concat(blob, "/synthetic", layers.size()));
    if (is_new) {
      // A list of detections does not tell how many images there are.
      const std::string& model = kind == LabelBottom::kObjects ? images_.tops[0] : *predictions;
      layers.push_back(synthetic_labels_layer(blob, kind, class_axis(scorer), model, entry->second,
                                              scorer.location()));
      is_optional.push_back(false);
    }
    blob = entry->second;
  }

  const LayerSpec& images_;
  std::set<std::string> labels_;  // the blobs that come from the data and are not the images
  std::map<std::string, std::string> synthetic_;  // the names of their replacements
};

// What takes the place of one top of a source: a second input, a second image, or else a label map.
LayerSpec placeholder(const LayerSpec& source, const std::string& top, const Shape& images,
                      const NetDescription& net) {
  if (is_generator(source) && source.tops.size() == 1) return source;
  if (is_input(source))
    return input_layer(source.name, top, declared_shape(source, top), source.location());
  const bool is_colour_image =
      loads_images(source) && top == source.tops[0] && feeds_weights(top, net) &&
      properties_of(source).read_config(source, MeanFile::kSkip).pixels != Pixels::kGrey;
  return input_layer(source.name, top, is_colour_image ? images : images.with(1, 1),
                     source.location());
}

}  // namespace

NetDescription with_synthetic_data(NetDescription net, const Shape& images) {
  const LayerSpec main = image_source(net);
  LabelReplacer replacer(main);
  for (const LayerSpec& layer : net.layers) replacer.add(without_image_list(layer));

  std::vector<LayerSpec> layers;  // from the last to the first
  std::set<std::string> needed;
  for (std::size_t i = replacer.layers.size(); i-- > 0;) {
    const LayerSpec& layer = replacer.layers[i];
    bool is_read = false;
    for (const std::string& top : layer.tops) {
      if (needed.erase(top) == 0) continue;
      is_read = true;
      if (is_source(layer) && top != main.tops[0])
        layers.push_back(placeholder(layer, top, images, net));
    }
    if (is_source(layer) || (replacer.is_optional[i] && !is_read)) continue;
    needed.insert(layer.bottoms.begin(), layer.bottoms.end());
    layers.push_back(layer);
  }
  layers.push_back(input_layer(main.name, main.tops[0], images, main.location()));
  net.layers.assign(layers.rbegin(), layers.rend());
  return net;
}

}  // namespace caffe
