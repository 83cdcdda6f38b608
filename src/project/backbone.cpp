#include "project/backbone.hpp"

#include <glog/logging.h>

#include <boost/algorithm/string/replace.hpp>

#include "exec/executor.hpp"
#include "graph/build.hpp"
#include "graph/shapes.hpp"
#include "graph/weights.hpp"
#include "transform/deploy_preprocessing.hpp"

namespace caffe {
namespace {

constexpr ValueId kImageValue = 0;
constexpr int kUsualSide = 224;

std::string residual_block(NetWriter& net, const std::string& name, const std::string& x,
                           int channels) {
  const std::string branch =
      net.normalized(name + "b", net.unit(name + "a", x, channels, 3), channels, 3);
  return net.relu(net.add(name, "Eltwise", {branch, x}));
}

// Only the last value of a name can be asked for.
bool is_last_of_its_name(const Graph& graph, ValueId id) {
  return std::ranges::count(graph.values.begin() + id, graph.values.end(), graph.values[id].name,
                            &Value::name) == 1;
}

// The values that all paths from the image to `last` go through, such as the ends of blocks.
std::vector<ValueId> trunk_to(const Graph& graph, ValueId last) {
  std::vector<ValueId> trunk;
  for (std::set<ValueId> open{last}; !open.empty();) {
    const ValueId id = *open.rbegin();
    if (open.size() == 1) trunk.push_back(id);
    open.erase(id);
    for (const ValueId bottom : graph.producer(id).bottoms) {
      if (graph.origin(bottom).tops[0] == kImageValue) open.insert(bottom);
    }
  }
  return trunk;
}

class FeatureFinder {
 public:
  explicit FeatureFinder(const Graph& graph) : graph_(graph) {}

  /// 0 unless it is an image whose sides are the input's, divided by a power of two.
  int stride_of(ValueId id) const {
    const Shape& shape = graph_.values[id].shape;
    if (shape.rank() != 4 || shape[2] < 2 || shape[3] < 2 || shape[0] != 1) return 0;
    const auto stride = [&](int axis) {
      const double ratio = static_cast<double>(graph_.values[kImageValue].shape[axis]) /
                           static_cast<double>(shape[axis]);
      return ratio < 1.5 ? 0 : 1 << std::lround(std::log2(ratio));
    };
    return stride(2) == stride(3) ? stride(2) : 0;
  }

  FeatureMaps named(const std::vector<std::string>& blobs) const {
    FeatureMaps features;
    for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
      const std::string& name = graph_.values[id].name;
      if (std::ranges::count(blobs, name) > 0 && is_last_of_its_name(graph_, id) &&
          stride_of(id) > 0)
        features[stride_of(id)] = name;
    }
    return features;
  }

  /// The last at each stride on the way to the deepest. A final convolution that gives scores, or a
  /// block's padding, is passed over.
  FeatureMaps on_trunk() const {
    ValueId deepest = kImageValue;
    for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
      if (stride_of(id) >= stride_of(deepest)) deepest = id;
    }
    FeatureMaps features;
    for (const ValueId id : trunk_to(graph_, deepest)) {
      const bool gives_scores =
          graph_.values[id].producer >= last_linear().index && !is_spatial(graph_.nodes.back());
      if (stride_of(id) > 0 && is_last_of_its_name(graph_, id) && !gives_scores &&
          category_of(graph_.producer(id).spec) != Category::kIndexing)
        features.emplace(stride_of(id), graph_.values[id].name);
    }
    return features;
  }

  /// The input of the last linear layer, if that is one vector for an image.
  std::string pooled() const {
    const ValueId id = last_linear().bottoms[0];
    const Shape& shape = graph_.values[id].shape;
    const bool is_vector = shape.rank() > 1 && shape.count() == shape[1];
    return is_vector && is_last_of_its_name(graph_, id) && !is_spatial(graph_.nodes.back())
               ? graph_.values[id].name
               : "";
  }

 private:
  bool is_spatial(const Node& node) const {
    return !node.tops.empty() && stride_of(node.tops[0]) > 0;
  }

  const Node& last_linear() const {
    const auto found = std::find_if(graph_.nodes.rbegin(), graph_.nodes.rend(),
                                    [](const Node& node) { return node.is_linear(); });
    if (found == graph_.nodes.rend())
      graph_.location.fail("it has no convolution, so it cannot be a backbone");
    return *found;
  }

  const Graph& graph_;
};

std::string normalization_fields(const ImageInput& input) {
  const auto& [mean_values, mean_image, scale, channel_scales] = input.config.normalization;
  return concat(
      "mean_value: [", join(mean_image ? channel_averages(*mean_image) : mean_values, ", "),
      "] scale: ", exactly(scale),
      channel_scales.empty() ? "" : concat(" channel_scale: [", join(channel_scales, ", "), ']'));
}

// Tries the net on an odd size.
void study_sizes(Graph graph, Backbone& backbone) {
  constexpr Index kOddSide = 32 * 9 + 1;
  Shape& input = graph.values[kImageValue].shape;
  input = input.with(2, kOddSide).with(3, kOddSide);
  backbone.takes_any_size = backbone.rounds_up = accepts_shapes(graph);
  for (const auto& [stride, name] : backbone.features) {
    const auto value =
        std::ranges::find(graph.values.rbegin(), graph.values.rend(), name, &Value::name);
    backbone.rounds_up &=
        value != graph.values.rend() && value->shape[2] == divide_up(kOddSide, stride);
  }
}

}  // namespace

Backbone Backbone::from_scratch(int deepest_stride) {
  Backbone backbone{.input = "data", .normalization = "mean_value: 128 scale: 0.015625"};
  NetWriter net;
  std::string x = backbone.input;
  for (const auto& [stride, channels] :
       {std::pair{2, 16}, {4, 32}, {8, 64}, {16, 128}, {32, 160}}) {
    if (stride > deepest_stride) break;
    const std::string name = concat("stride", stride);
    net.append("\n");
    x = net.unit(name, x, channels, 3, 2);
    for (int block = 1; block <= (stride == 2 ? 0 : 1 + static_cast<int>(stride == 16)); ++block)
      x = residual_block(net, concat(name, "/res", block), x, channels);
    backbone.features[stride] = x;
  }
  backbone.layers = net.text();
  return backbone;
}

Backbone Backbone::from_net(const NetDescription& net, const std::vector<std::string>& weights,
                            const std::vector<std::string>& blobs, bool for_classifier,
                            const NetContext& context) {
  const Subgraph whole(net, blobs);
  const ImageInput input(whole, {}, weights);
  if (input.channels != 3)
    net.location.fail("a backbone must take 3 channels, and this takes ", input.channels);
  const cv::Size size = input.size.empty() ? cv::Size(kUsualSide, kUsualSide) : input.size;
  const Graph graph = build_graph(whole.fed_with({input.shape(size)}), context, Random());
  const FeatureFinder finder(graph);
  Backbone backbone{.input = whole.feeds[0].blob,
                    .normalization = normalization_fields(input),
                    .trained_size = size};
  backbone.features = finder.named(whole.outputs);
  if (blobs.empty() && backbone.features.size() < 2) backbone.features = finder.on_trunk();
  if (for_classifier)
    backbone.pooled = blobs.size() == 1 && backbone.features.empty() ? blobs[0] : finder.pooled();
  if (backbone.pooled.empty() && backbone.features.size() < (for_classifier ? 1U : 2U)) {
    net.location.fail("it has ", counted(backbone.features.size(), "feature map"),
                      " at strides of 2, 4, 8 and so on, which is too few; ",
                      "name some with -blobs, or use a convolutional net");
  }
  if (for_classifier && backbone.pooled.empty()) backbone.features = {*backbone.features.rbegin()};

  std::vector<std::string> ends{backbone.pooled};
  if (backbone.pooled.empty()) {
    ends.clear();
    for (const auto& [stride, name] : backbone.features) ends.push_back(name);
  } else {
    backbone.features.clear();
  }
  LOG(INFO) << "The backbone ends at " << quote_some(ends, ends.size()) << '.';
  const Subgraph part(net, ends);
  const Executor built(part.fed_with({input.shape(size)}), context, {.plan_only = true});
  load_weights(built.graph(), context.device, weights, MissingWeights::kFail);
  backbone.weights = stored_weights(built.graph(), context.device);
  study_sizes(built.graph(), backbone);
  backbone.names = {backbone.input};
  for (const LayerSpec& layer : part.net.layers) {
    const std::string fields =
        layer.settings.with("", {"blobs", "include", "exclude", "quantization_param"})
            .print_lines();
    backbone.layers +=
        concat("layer {\n  ",
               boost::replace_all_copy(std::string(trim(fields, "\n")), "\n", "\n  "), "\n}\n");
    backbone.names.push_back(layer.name);
    std::ranges::copy(layer.tops, std::back_inserter(backbone.names));
  }
  return backbone;
}

void Backbone::reserve_names(NetWriter& net) const {
  for (const std::string& name : names) net.reserve(name);
}

}  // namespace caffe
