#include "transform/subgraph.hpp"

#include <algorithm>
#include <set>
#include <span>

#include "layers/inserted_layers.hpp"

namespace caffe {
namespace {

// A detector's loss reads offsets, scores and priors, which are its outputs only if no layer makes
// detections of them.
std::vector<std::string> detector_outputs(const LayerSpec& scorer, const NetDescription& net) {
  const auto detector = std::ranges::find(net.layers, Category::kDetectionOutput, category_of);
  if (category_of(scorer) == Category::kLoss && detector != net.layers.end()) return detector->tops;
  return {scorer.bottoms.begin(), scorer.bottoms.end() - 1};
}

// A deploy net may end by moving its scores' channels last, picking classes, and reshaping those.
std::string scores_behind(std::span<const LayerSpec> layers) {
  std::string blob = layers.back().tops[0];
  const auto step_back = [&](bool only_presents) {
    if (!only_presents || layers.back().bottoms.empty() || layers.back().tops != std::vector{blob})
      return;
    blob = layers.back().bottoms[0];
    if (layers.size() > 1) layers = layers.first(layers.size() - 1);
  };
  step_back(properties_of(layers.back()).only_rearranges && layers.size() > 1 &&
            properties_of(layers.end()[-2]).picks_classes &&
            layers.end()[-2].tops == layers.back().bottoms);
  step_back(properties_of(layers.back()).picks_classes);
  step_back(properties_of(layers.back()).only_rearranges &&
            layers.back().settings.has("permute_param") &&
            layers.back().settings.block("permute_param").integers("order") ==
                std::vector<Index>{0, 2, 3, 1});
  return blob;
}

std::vector<std::string> default_outputs(const NetDescription& net) {
  const LayerSpec* scorer = main_scorer(net);
  if (scorer != nullptr && properties_of(*scorer).labels.kind == LabelBottom::kObjects)
    return detector_outputs(*scorer, net);
  if (scorer != nullptr) return {predictions_of(*scorer, net)};
  std::vector<std::string> unread;
  for (const LayerSpec& layer : net.layers) {
    for (const std::string& bottom : layer.bottoms) std::erase(unread, bottom);
    if (!is_source(layer)) unread.insert(unread.end(), layer.tops.begin(), layer.tops.end());
  }
  if (unread.empty()) net.location.fail("the net computes no output");
  return unread;
}

void require_blobs(const NetDescription& net, const std::vector<std::string>& wanted) {
  std::vector<std::string> names;
  for (const LayerSpec& layer : net.layers)
    names.insert(names.end(), layer.tops.begin(), layer.tops.end());
  for (const std::string& blob : wanted) {
    if (std::ranges::count(names, blob) == 0)
      net.location.fail("the net has no blob ", quote(blob), did_you_mean(blob, names));
  }
}

// A layer that crops to the size of the labels can crop to the size of the image instead.
void crop_to_image(LayerSpec& layer, const NetDescription& net, const std::string& image) {
  if (!properties_of(layer).has_shape_reference || layer.bottoms.size() != 2) return;
  const auto loads_it = [&](const LayerSpec& other) {
    return is_source(other) && !is_generator(other) && !is_input(other) &&
           std::ranges::count(other.tops, layer.bottoms[1]) > 0;
  };
  if (std::ranges::any_of(net.layers, loads_it)) layer.bottoms[1] = image;
}

// `cont` flags made for the training batch size would not fit another, so the layer gets its own
// generator, which takes its sizes from the layer's bottom.
std::optional<LayerSpec> own_continuation(LayerSpec& layer, const NetDescription& net) {
  if (layer.bottoms.size() < 2 || category_of(layer) != Category::kRecurrent) return std::nullopt;
  const auto makes_it = [&](const LayerSpec& other) {
    return properties_of(other).gives_sequence_starts && is_source(other) &&
           other.tops[0] == layer.bottoms[1];
  };
  const auto source = std::ranges::find_if(net.layers, makes_it);
  if (source == net.layers.end()) return std::nullopt;
  LayerSpec flags = LayerSpec::make(layer.name + "/cont", source->type, "", layer.location());
  flags.bottoms = {layer.bottoms[0]};
  flags.tops = {layer.bottoms[1] = flags.name};
  return flags;
}

}  // namespace

Subgraph::Subgraph(const NetDescription& whole, const std::vector<std::string>& blobs)
    : net{.name = whole.name,
          .location = whole.location,
          .half_precision = whole.half_precision,
          .quantization = whole.quantization} {
  require_blobs(whole, blobs);
  for (const std::string& blob : blobs.empty() ? default_outputs(whole) : blobs) {
    if (std::ranges::count(outputs, blob) == 0) outputs.push_back(blob);
  }
  const LayerSpec& main = image_source(whole);
  std::set<std::string> needed(outputs.begin(), outputs.end());
  for (auto layer = whole.layers.rbegin(); layer != whole.layers.rend(); ++layer) {
    const bool feeds_it = is_source(*layer) && (!is_generator(*layer) || &*layer == &main);
    bool wanted = false;
    for (auto top = layer->tops.rbegin(); top != layer->tops.rend(); ++top) {
      if (needed.erase(*top) == 0) continue;
      wanted = true;
      if (feeds_it) feeds.push_back({*top, *layer});
    }
    if (!wanted || feeds_it) continue;
    LayerSpec& kept = net.layers.emplace_back(*layer);
    crop_to_image(kept, whole, main.tops[0]);
    drop_valid_lengths(kept, main);
    std::optional<LayerSpec> flags = own_continuation(kept, whole);
    needed.insert(kept.bottoms.begin(), kept.bottoms.end());
    if (flags) net.layers.push_back(std::move(*flags));
  }
  std::ranges::reverse(net.layers);
  std::ranges::reverse(feeds);
}

NetDescription Subgraph::fed_with(const std::vector<Shape>& shapes) const {
  NetDescription result = net;
  for (std::size_t i = feeds.size(); i-- > 0;) {
    const auto& [blob, source] = feeds[i];
    const bool fake_quantized = blob == source.tops[0] && source.settings.has("quantization_param");
    result.layers.insert(
        result.layers.begin(),
        input_layer(source.name, blob, shapes[i], source.location(),
                    fake_quantized ? source.settings.print("quantization_param") : ""));
  }
  return result;
}

NetDescription with_confusion_matrix(NetDescription net) {
  if (std::ranges::any_of(net.layers, is_confusion_matrix_layer)) return net;
  const LayerSpec* scorer = main_scorer(net);
  if (scorer == nullptr)
    net.location.fail("no loss or metric tells which are its scores and labels");
  if (properties_of(*scorer).labels.kind == LabelBottom::kObjects)
    scorer->location().fail("this net is a detector, so score it with test_detection");
  net.layers.push_back(confusion_matrix_layer(*scorer));
  return net;
}

std::string main_output(const NetDescription& net) {
  const LayerSpec* scorer = main_scorer(net);
  if (scorer != nullptr && properties_of(*scorer).labels.kind == LabelBottom::kObjects &&
      detector_outputs(*scorer, net).size() > 1)
    scorer->location().fail(
        "no layer makes detections of what this loss reads; give the test or deploy net");
  const LayerSpec& last = net.layers.back();
  if (scorer == nullptr && !last.bottoms.empty() && !last.tops.empty())
    return scores_behind(net.layers);
  return default_outputs(net).back();
}

}  // namespace caffe
