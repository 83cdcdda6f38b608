#include "transform/subgraph.hpp"

#include <algorithm>
#include <limits>
#include <set>

namespace caffe {
namespace {

float importance(const LayerSpec& layer) {
  if (is_metric(layer)) return std::numeric_limits<float>::max();
  const std::vector<float> weights = layer.settings.numbers("loss_weight");
  return weights.empty() ? 1 : weights[0];
}

const LayerSpec* main_judge(const NetDescription& net) {
  const LayerSpec* best = nullptr;
  for (const LayerSpec& layer : net.layers) {
    if (layer.bottoms.size() < 2 || !(is_metric(layer) || layer.type.ends_with("Loss"))) continue;
    if (best == nullptr || importance(layer) >= importance(*best)) best = &layer;
  }
  return best;
}

std::vector<std::string> default_outputs(const NetDescription& net) {
  if (const LayerSpec* judge = main_judge(net)) return {judge->bottoms[0]};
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

// Cropping to the labels is cropping to the image.
void crop_to_image(LayerSpec& layer, const NetDescription& net, const std::string& image) {
  if (layer.type != "Crop" || layer.bottoms.size() != 2) return;
  const auto loads_it = [&](const LayerSpec& other) {
    return is_source(other) && !is_made_up(other) && other.type != "Input" &&
           std::ranges::count(other.tops, layer.bottoms[1]) > 0;
  };
  if (std::ranges::any_of(net.layers, loads_it)) layer.bottoms[1] = image;
}

// Flags made for the training's batch size would not fit another, so it gets its own.
std::optional<LayerSpec> own_continuation(LayerSpec& layer, const NetDescription& net) {
  if (layer.bottoms.size() < 2 ||
      !(layer.type == "LSTM" || layer.type == "Lstm" || layer.type == "RNN"))
    return std::nullopt;
  const auto makes_it = [&](const LayerSpec& other) {
    return other.type == "ContinuationIndicator" && is_source(other) &&
           other.tops[0] == layer.bottoms[1];
  };
  if (std::ranges::none_of(net.layers, makes_it)) return std::nullopt;
  LayerSpec flags =
      LayerSpec::make(layer.name + "/cont", "ContinuationIndicator", "", layer.location());
  flags.bottoms = {layer.bottoms[0]};
  flags.tops = {layer.bottoms[1] = flags.name};
  return flags;
}

}  // namespace

bool is_source(const LayerSpec& layer) { return layer.bottoms.empty() && !layer.tops.empty(); }
bool is_made_up(const LayerSpec& source) {
  return source.type == "DummyData" || source.type == "Parameter" ||
         source.type == "ContinuationIndicator";
}
bool is_metric(const LayerSpec& layer) {
  return layer.type.ends_with("Accuracy") || layer.type == "CTCGreedyDecoder";
}

void drop_valid_lengths(LayerSpec& layer, const LayerSpec& source) {
  if (source.type == "TextLineData" && source.tops.size() > 2 && layer.bottoms.size() > 1 &&
      layer.bottoms.back() == source.tops[2])
    layer.bottoms.pop_back();
}

const LayerSpec& image_source(const NetDescription& net) {
  const auto real = [](const LayerSpec& layer) { return is_source(layer) && !is_made_up(layer); };
  auto found = std::ranges::find_if(net.layers, real);
  if (found == net.layers.end())
    found = std::ranges::find(net.layers, "DummyData", &LayerSpec::type);
  if (found == net.layers.end() || found->tops.empty())
    net.location.fail("the net has no Input or data layer in this phase");
  return *found;
}

Shape declared_shape(const LayerSpec& input, const std::string& top) {
  const std::vector<Shape> shapes = read_shapes(input.settings.block("input_param"), "shape");
  if (shapes.empty()) input.location().fail("shape is missing");
  const std::size_t position = std::ranges::find(input.tops, top) - input.tops.begin();
  return shapes[std::min(position, shapes.size() - 1)];
}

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
    const bool feeds_it = is_source(*layer) && (!is_made_up(*layer) || &*layer == &main);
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
        LayerSpec::input(source.name, {blob}, {shapes[i]}, source.location(),
                         fake_quantized ? source.settings.print("quantization_param") : ""));
  }
  return result;
}

NetDescription with_confusion_matrix(NetDescription net) {
  if (std::ranges::count(net.layers, "SegmentationAccuracy", &LayerSpec::type) > 0) return net;
  const LayerSpec* judge = main_judge(net);
  if (judge == nullptr)
    net.location.fail("no loss or metric tells which are its scores and labels");
  const Settings rule = judge->settings.block(is_metric(*judge) ? "accuracy_param" : "loss_param");
  LayerSpec matrix = LayerSpec::make(
      "segmentation", "SegmentationAccuracy",
      concat("accuracy_param {", rule.has("ignore_label") ? rule.print("ignore_label") : "", "}"),
      judge->location());
  matrix.bottoms = {judge->bottoms[0], judge->bottoms[1]};
  matrix.tops = {"(all classes)"};
  net.layers.push_back(std::move(matrix));
  return net;
}

std::string main_output(const NetDescription& net) {
  const LayerSpec& last = net.layers.back();
  if (main_judge(net) == nullptr && (last.type == "ArgMax" || is_metric(last)) &&
      !last.bottoms.empty())
    return last.bottoms[0];
  if (main_judge(net) == nullptr && !last.tops.empty() && !last.bottoms.empty())
    return last.tops[0];
  return default_outputs(net).back();
}

}  // namespace caffe
