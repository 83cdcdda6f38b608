#include "judge/whole_images.hpp"

#include <mutex>
#include <set>

#include "graph/build.hpp"
#include "graph/framing.hpp"
#include "layers/inserted_layers.hpp"
#include "transform/image_input.hpp"
#include "transform/subgraph.hpp"

namespace caffe {
namespace {

constexpr ValueId kImage = 0;

bool scores_classes(const LayerSpec& layer) {
  return properties_of(layer).labels.kind == LabelBottom::kClasses && layer.bottoms.size() > 1;
}

// The net from the image to the scores, which is only asked for shapes.
class ShapeProbe {
 public:
  ShapeProbe(const NetDescription& net, NetContext context) : location_(net.location) {
    context.problems = nullptr;
    context.rewrites.clear();
    std::vector<std::string> blobs{main_output(net)};
    for (const LayerSpec& layer : net.layers) {
      if (scores_classes(layer)) blobs.push_back(layer.bottoms[0]);
    }
    const Subgraph body(net, blobs);
    if (body.feeds.size() != 1)
      location_.fail("whole images need a net whose scores depend on the image alone");
    const Shape batch =
        build_graph({.layers = {body.feeds[0].source}}, context, Random()).values[0].shape;
    build_at_some_size(spatial_size(batch), [&](cv::Size size) {
      graph_ =
          build_graph(body.fed_with({{1, batch[1], size.height, size.width}}), context, Random());
    });
    output_ = find(blobs[0]);
    strides_ = {strides_of(graph_, kImage, 2), strides_of(graph_, kImage, 3)};
    if (strides_[0].empty() || strides_[1].empty() || strides(blobs[0])[0] == 0)
      location_.fail("whole images need a segmentation net whose scores follow the image's size");
  }

  std::array<double, 2> strides(const std::string& blob) const {
    return {strides_[0][find(blob)], strides_[1][find(blob)]};
  }

  Frame frame(int axis, int length) {
    const std::scoped_lock lock(mutex_);
    const auto [entry, fresh] = frames_.try_emplace({axis, length});
    if (fresh) entry->second = choose_frame(graph_, kImage, output_, axis, length);
    if (!entry->second) fail("no padding makes a side of ", length, " fit ", location_.file);
    return *entry->second;
  }

 private:
  ValueId find(const std::string& blob) const {
    auto id = static_cast<ValueId>(graph_.values.size()) - 1;
    while (graph_.values[id].name != blob) --id;
    return id;
  }

  SourceLocation location_;
  Graph graph_;
  ValueId output_ = 0;
  std::array<std::vector<double>, 2> strides_;
  std::mutex mutex_;
  std::map<std::pair<int, int>, std::optional<Frame>> frames_;
};

// The net may shrink or crop its labels to the size of its scores. Here the scores come to them.
void keep_labels_whole(NetDescription& net, const std::string& image, const std::string& labels) {
  std::map<std::string, std::string> whole{{labels, labels}};  // what stands in for each blob
  std::vector<LayerSpec> kept;
  for (LayerSpec& layer : net.layers) {
    const TypeProperties& type = properties_of(layer);
    const bool fits_labels = !layer.bottoms.empty() && whole.contains(layer.bottoms[0]) &&
                             (type.only_resizes || category_of(layer) == Category::kIndexing);
    if (fits_labels) {
      whole[layer.tops[0]] = whole[layer.bottoms[0]];
      continue;
    }
    for (std::string& bottom : layer.bottoms) {
      if (whole.contains(bottom)) bottom = type.has_shape_reference ? image : whole[bottom];
    }
    kept.push_back(std::move(layer));
  }
  net.layers = std::move(kept);
}

NetDescription with_whole_images(NetDescription net, const NetContext& context) {
  const LayerSpec source = image_source(net);
  if (!loads_images(source) || source.tops.size() < 2 ||
      std::ranges::none_of(net.layers, scores_classes))
    source.location().fail(
        "whole images need a layer that loads images with their label maps, and one that scores "
        "them");
  keep_labels_whole(net, source.tops[0], source.tops[1]);
  const auto probe = std::make_shared<ShapeProbe>(net, context);

  std::vector<LayerSpec> layers;
  std::set<std::string> fitted;
  for (LayerSpec& layer : net.layers) {
    if (layer.tops == source.tops) layer.framing = std::bind_front(&ShapeProbe::frame, probe);
    if (scores_classes(layer) && probe->strides(layer.bottoms[0])[0] > 0) {
      std::string scores = layer.bottoms[0];
      const std::array<double, 2> strides = probe->strides(scores);
      layer.bottoms[0] += " (whole)";
      if (fitted.insert(scores).second) {
        if (strides != std::array{1.0, 1.0}) {
          layers.push_back(
              repeating_layer(concat(scores, " (enlarged)"), scores, strides, layer.location()));
          scores = layers.back().name;
        }
        layers.push_back(
            cropping_layer(layer.bottoms[0], scores, layer.bottoms[1], layer.location()));
      }
    }
    layers.push_back(std::move(layer));
  }
  net.layers = std::move(layers);
  return net;
}

}  // namespace

void score_whole_images(NetContext& context) {
  context.transform = [plain = context](NetDescription net) {
    net = with_whole_images(std::move(net), plain);
    return plain.transform ? plain.transform(std::move(net)) : net;
  };
}

}  // namespace caffe
