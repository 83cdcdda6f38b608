#include "convert/deployment.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "graph/build.hpp"
#include "graph/shapes.hpp"
#include "graph/weights.hpp"
#include "transform/deploy_preprocessing.hpp"

namespace caffe {
namespace {

constexpr int kAssumedSide = 256;

// The shape of one sample, found by building the data layer.
Shape sample_shape(const Subgraph::Feed& feed, const NetContext& context) {
  const Graph source = build_graph({.layers = {feed.source}}, context, Random());
  const Shape shape = std::ranges::find(source.values, feed.blob, &Value::name)->shape;
  return shape.rank() > 0 ? shape.with(0, 1) : shape;
}

bool takes_larger_images(Graph graph) {
  Shape& input = graph.values[0].shape;
  input = input.with(2, 3 * input[2]).with(3, 3 * input[3]);
  return accepts_shapes(graph);
}

}  // namespace

Deployment::Deployment(const NetDescription& description, const NetContext& context,
                       const DeployOptions& options) {
  const Subgraph subgraph(description, options.blobs);
  std::vector<Shape> shapes;
  shapes.reserve(subgraph.feeds.size());
  for (std::size_t i = 0; i < subgraph.feeds.size(); ++i)
    shapes.push_back(feed_shape(subgraph, i, context, options));
  net_.emplace(subgraph.fed_with(shapes), context, ExecutorOptions{.plan_only = true});
  load_weights(graph(), context.device, options.weights, MissingWeights::kFail);
  for (const Node& node : graph().nodes) {
    if (node.is_input()) inputs_.push_back(node.tops[0]);
  }
  for (const std::string& blob : subgraph.outputs) outputs_.push_back(net_->find(blob));
  if (images_ && images_->size.empty() && (options.input_shape || !takes_larger_images(graph())))
    images_->size = spatial_size(shapes[0]);
}

Shape Deployment::feed_shape(const Subgraph& subgraph, std::size_t feed, const NetContext& context,
                             const DeployOptions& options) {
  const auto& [blob, source] = subgraph.feeds[feed];
  try {
    if ((loads_images(source) || has_preprocessing(source)) && subgraph.feeds.size() == 1)
      images_.emplace(subgraph, Preprocessing{}, options.weights);
  } catch (const MissingMeanImage&) {
    source.location().warn(
        "its preprocessing is not passed on, since the weights lack its mean image");
  }
  if (feed == 0 && options.input_shape) return *options.input_shape;
  if (is_input(source)) return declared_shape(source, blob);
  if (images_ && !images_->size.empty()) return images_->shape(images_->size);
  try {
    return sample_shape(subgraph.feeds[feed], context);
  } catch (const Error& error) {
    if (!images_)
      throw LocatedError(concat(error.what(), "; give the input's shape with -input_shape"));
    source.location().warn("the size of its images is unknown, so ", kAssumedSide, "x",
                           kAssumedSide, " is assumed; see -input_shape");
    return images_->shape({kAssumedSide, kAssumedSide});
  }
}

std::string Deployment::describe_input() const {
  return images_ ? concat("The input is ", describe_preprocessing(*images_), '.') : "";
}

std::vector<Array> Deployment::parameters(const Node& node) const {
  std::vector<Array> arrays;
  arrays.reserve(node.params.size());
  for (std::size_t i = 0; i < node.params.size(); ++i)
    arrays.push_back({node.param_shapes[i], read(net_->device(), node.params[i]->values()).values});
  return arrays;
}

std::vector<std::string> Deployment::name_values(
    const std::function<bool(const Node&)>& in_place) const {
  const std::vector<Value>& values = graph().values;
  std::vector<ValueId> first(values.size());  // of the values that share a name
  std::iota(first.begin(), first.end(), 0);
  for (const Node& node : graph().nodes) {
    if (node.bottoms.empty() || node.tops.empty() ||
        values[node.tops[0]].name != values[node.bottoms[0]].name)
      continue;
    if (in_place(node)) first[node.tops[0]] = first[node.bottoms[0]];
  }

  // If several values have the same name, an input keeps it, or else the last of them.
  std::vector<ValueId> by_priority = inputs_;
  by_priority.insert(by_priority.end(), first.rbegin(), first.rend());
  std::vector<std::string> names(values.size());
  std::set<std::string> taken;
  for (const ValueId id : by_priority) {
    if (names[id].empty() && taken.insert(values[id].name).second) names[id] = values[id].name;
  }
  for (ValueId id = 0; id < std::ssize(values); ++id) {
    if (first[id] != id) names[id] = names[first[id]];
    const std::string& layer = graph().nodes[values[id].producer].spec.name;
    const std::string stem = layer.starts_with(values[id].name) && layer != values[id].name
                                 ? layer
                                 : concat(values[id].name, '/', layer);
    for (int copy = 1; names[id].empty(); ++copy) {
      const std::string name = copy == 1 ? stem : concat(stem, '_', copy);
      if (taken.insert(name).second) names[id] = name;
    }
  }
  return names;
}

}  // namespace caffe
