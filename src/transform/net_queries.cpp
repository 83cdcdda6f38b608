#include "transform/net_queries.hpp"

#include <algorithm>
#include <limits>
#include <set>

namespace caffe {
namespace {

// A layer's priority as the main scorer; nothing if it is neither a loss nor a metric.
std::optional<float> scorer_rank(const LayerSpec& layer) {
  if (layer.bottoms.size() < 2) return std::nullopt;
  const LayerType& type = layer_type(layer.type);
  if (type.category == Category::kMetric) return std::numeric_limits<float>::max();
  const std::vector<float> weights = layer.settings.numbers("loss_weight");
  if (type.category == Category::kLoss) return weights.empty() ? 1 : weights[0];
  // A user's own layer is a loss by its weight. It may be a mere regularizer, so it comes last.
  if (type.create == nullptr && !weights.empty() && weights[0] != 0)
    return std::numeric_limits<float>::lowest();
  return std::nullopt;
}

// Whether the blob is a source's top, or is made of such tops by layers that only prepare labels.
bool is_given(const std::string& blob, const LayerSpec* reader, const NetDescription& net) {
  for (const LayerSpec* layer = reader; layer-- != net.layers.data();) {
    if (std::ranges::count(layer->tops, blob) == 0) continue;
    return layer->bottoms.empty() ||
           (prepares_labels(*layer) && is_given(layer->bottoms[0], layer, net));
  }
  return false;
}

}  // namespace

bool prepares_labels(const LayerSpec& layer) {
  using enum Category;
  const Category category = category_of(layer);
  return category == kSplit || category == kReshape || category == kIndexing ||
         category == kActivation || properties_of(layer).only_resizes;
}

bool feeds_weights(const std::string& blob, const NetDescription& net) {
  using enum Category;
  std::set<std::string> derived{blob};
  for (const LayerSpec& layer : net.layers) {
    const Category category = category_of(layer);
    const auto end = layer.bottoms.end() -
                     (properties_of(layer).has_shape_reference && layer.bottoms.size() > 1 ? 1 : 0);
    const auto reads = [&](const std::string& bottom) { return derived.contains(bottom); };
    if (std::none_of(layer.bottoms.begin(), end, reads)) continue;
    if (category == kConvolution || category == kDeconvolution || category == kInnerProduct ||
        category == kRecurrent)
      return true;
    derived.insert(layer.tops.begin(), layer.tops.end());
  }
  return false;
}

const LayerSpec& image_source(const NetDescription& net) {
  const auto is_data = [](const LayerSpec& layer) {
    return is_source(layer) && !is_generator(layer);
  };
  auto found = std::ranges::find_if(net.layers, [&](const LayerSpec& layer) {
    return is_data(layer) && feeds_weights(layer.tops[0], net);
  });
  if (found == net.layers.end()) found = std::ranges::find_if(net.layers, is_data);
  if (found == net.layers.end()) {
    found = std::ranges::find_if(
        net.layers, [](const LayerSpec& layer) { return properties_of(layer).stands_in_for_data; });
  }
  if (found == net.layers.end() || found->tops.empty())
    net.location.fail("the net has no Input or data layer in this phase", net.data_left_out);
  return *found;
}

Shape declared_shape(const LayerSpec& input, const std::string& top) {
  const std::vector<Shape> shapes = read_shapes(input.settings.block("input_param"), "shape");
  if (shapes.empty()) input.location().fail("shape is missing");
  const std::size_t position = std::ranges::find(input.tops, top) - input.tops.begin();
  return shapes[std::min(position, shapes.size() - 1)];
}

const LayerSpec* main_scorer(const NetDescription& net) {
  const LayerSpec* best = nullptr;
  for (const LayerSpec& layer : net.layers) {
    const std::optional<float> rank = scorer_rank(layer);
    if (rank && (best == nullptr || rank >= scorer_rank(*best))) best = &layer;
  }
  return best;
}

// A distance is symmetric, so some nets put the targets first.
const std::string& predictions_of(const LayerSpec& scorer, const NetDescription& net) {
  const bool swapped = properties_of(scorer).labels.kind == LabelBottom::kValues &&
                       is_given(scorer.bottoms[0], &scorer, net) &&
                       !is_given(scorer.bottoms[1], &scorer, net);
  return scorer.bottoms[swapped ? 1 : 0];
}

std::vector<std::string> label_map_files(const NetDescription& net) {
  std::vector<std::string> paths;
  for (const LayerSpec& layer : net.layers) {
    if (layer.settings.has("annotated_data_param"))
      paths.push_back(layer.settings.block("annotated_data_param").text("label_map_file"));
    if (category_of(layer) != Category::kDetectionOutput) continue;
    const Settings settings = layer.settings.block("detection_output_param");
    paths.push_back(settings.block("save_output_param").text("label_map_file"));
  }
  std::erase(paths, "");
  return paths;
}

void drop_valid_lengths(LayerSpec& layer, const LayerSpec& source) {
  if (properties_of(source).gives_valid_lengths && source.tops.size() > 2 &&
      layer.bottoms.size() > 1 && layer.bottoms.back() == source.tops[2])
    layer.bottoms.pop_back();
}

}  // namespace caffe
