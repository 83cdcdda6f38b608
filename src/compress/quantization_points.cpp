#include "compress/quantization_points.hpp"

#include <algorithm>

#include "compress/linear_layers.hpp"

namespace caffe {
namespace {

// A graph's layers and their neighbours, as if it had no Split layers.
class Neighbours {
 public:
  explicit Neighbours(const Graph& graph)
      : graph_(graph), readers_(graph.values.size()), is_label_(graph.values.size()) {
    for (std::size_t position = graph.nodes.size(); position-- > 0;) {
      const Node* node = &graph.nodes[position];
      const bool splits = node->spec.type == "Split";
      const bool passes_labels =
          node->params.empty() &&
          std::ranges::all_of(node->tops, [&](ValueId top) { return is_label_[top]; });
      for (std::size_t i = 0; i < node->bottoms.size(); ++i) {
        const ValueId bottom = node->bottoms[i];
        const Role role = node->layer->role(i);
        readers_[bottom] = splits ? readers_[node->tops[0]] : node;
        if (role == Role::kLabels || (role == Role::kData && passes_labels && !node->tops.empty()))
          is_label_[bottom] = true;
      }
    }
  }

  bool is_quantized(const Node& node, std::size_t top) const {
    const std::string& type = node.spec.type;
    if (is_label_[node.tops[top]] || (top > 0 && !linear_kind(node))) return false;
    const Node* reader = readers_[node.tops[top]];
    const std::string next = reader != nullptr ? reader->spec.type : "";
    if (linear_kind(node)) return next != "BatchNorm" && next != "Scale" && next != "ReLU";
    if (type == "BatchNorm")
      return next != "Scale" && next != "ReLU" &&
             (next != "Convolution" || follows_convolution(node, 1));
    if (type == "Scale")
      return next != "ReLU" && (next != "Convolution" || follows_convolution(node, 2));
    if (node.bottoms.empty()) return type.find("Data") != std::string::npos;
    const std::set<std::string> always{"ReLU", "PReLU", "Eltwise", "Concat", "Bias", "Pooling"};
    return always.contains(type);
  }

 private:
  bool follows_convolution(const Node& node, int within) const {
    if (within == 0 || node.bottoms.empty()) return false;
    const Node& producer = graph_.nodes[graph_.values[node.bottoms[0]].producer];
    return producer.spec.type == "Convolution" ||
           follows_convolution(producer, producer.spec.type == "Split" ? within : within - 1);
  }

  const Graph& graph_;
  std::vector<const Node*> readers_;  // the first of each value
  std::vector<bool> is_label_;
};

// Appends a node that reads `from`, and returns its top.
ValueId append_layer(Graph& graph, ValueId from, LayerPointer layer, LayerSpec spec,
                     const std::string& top) {
  const auto index = static_cast<int>(graph.nodes.size());
  const auto id = static_cast<ValueId>(graph.values.size());
  spec.bottoms = {graph.values[from].name};
  spec.tops = {top};
  graph.values.push_back({top, graph.values[from].shape, index});
  graph.nodes.push_back({.index = index,
                         .spec = std::move(spec),
                         .layer = std::move(layer),
                         .bottoms = {from},
                         .tops = {id},
                         .propagates = {false},
                         .is_inserted = true});
  return id;
}

}  // namespace

std::set<ValueId> quantization_points(const Graph& graph,
                                      const std::vector<std::string>& ignored_layers) {
  const Neighbours neighbours(graph);
  std::set<ValueId> values;
  for (const Node& node : graph.nodes) {
    if (std::ranges::count(ignored_layers, node.spec.name) > 0) continue;
    for (std::size_t top = 0; top < node.tops.size(); ++top) {
      if (neighbours.is_quantized(node, top)) values.insert(node.tops[top]);
    }
  }
  return values;
}

void insert_layers(Graph& graph, const Insertions& insertions) {
  Graph result{graph.name, graph.location};
  std::vector<ValueId> renumbered(graph.values.size());
  for (const Node& original : graph.nodes) {
    Node node = original;
    const auto spec = [&](const char* side, std::size_t i) {
      return LayerSpec::make(concat(original.spec.name, '/', lower_case(insertions.type), side,
                                    i > 0 ? concat('_', i) : ""),
                             insertions.type, "", original.spec.location());
    };
    for (std::size_t i = 0; i < node.bottoms.size(); ++i) {
      ValueId& bottom = node.bottoms[i] = renumbered[node.bottoms[i]];
      if (const auto found = insertions.before.find({node.index, i});
          found != insertions.before.end())
        bottom = append_layer(result, bottom, found->second, spec("_in", i), spec("_in", i).name);
    }
    node.index = static_cast<int>(result.nodes.size());
    for (ValueId& top : node.tops) {
      result.values.push_back(graph.values[top]);
      result.values.back().producer = node.index;
      top = renumbered[top] = static_cast<ValueId>(result.values.size()) - 1;
    }
    result.nodes.push_back(node);
    for (std::size_t i = 0; i < node.tops.size(); ++i) {
      const auto found = insertions.after.find(original.tops[i]);
      if (found == insertions.after.end()) continue;
      const ValueId raw = node.tops[i];
      const ValueId top = renumbered[original.tops[i]] = append_layer(
          result, raw, found->second, spec("", i), graph.values[original.tops[i]].name);
      std::swap(result.values[top].is_output, result.values[raw].is_output);
      std::swap(result.values[top].loss_weight, result.values[raw].loss_weight);
    }
  }
  graph = std::move(result);
}

}  // namespace caffe
