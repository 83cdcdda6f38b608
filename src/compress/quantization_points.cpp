#include "compress/quantization_points.hpp"

#include <algorithm>

namespace caffe {
namespace {

// A graph's layers and their neighbours, as if it had no Split layers.
class Neighbours {
 public:
  explicit Neighbours(const Graph& graph)
      : graph_(graph),
        readers_(graph.values.size()),
        is_label_(graph.values.size()),
        is_boxes_(graph.values.size()) {
    for (const Node& node : graph.nodes) mark_boxes(node);
    for (std::size_t position = graph.nodes.size(); position-- > 0;) {
      const Node* node = &graph.nodes[position];
      const bool splits = category_of(node->spec) == Category::kSplit;
      const bool forwards_labels =
          node->params.empty() &&
          std::ranges::all_of(node->tops, [&](ValueId top) { return is_label_[top]; });
      for (std::size_t i = 0; i < node->bottoms.size(); ++i) {
        const ValueId bottom = node->bottoms[i];
        const Role role = node->layer->role(i);
        readers_[bottom] = splits ? readers_[node->tops[0]] : node;
        if (role == Role::kLabels ||
            (role == Role::kData && forwards_labels && !node->tops.empty()))
          is_label_[bottom] = true;
      }
    }
  }

  bool is_quantized(const Node& node, std::size_t top) const {
    using enum Category;
    if (is_label_[node.tops[top]] || is_boxes_[node.tops[top]] || (top > 0 && !node.is_linear()))
      return false;
    const Category own = category_of(node.spec);
    if (node.bottoms.empty()) return own == kData || properties_of(node.spec).stands_in_for_data;
    if (!node.is_linear() && own != kBatchNorm && own != kScale)
      return properties_of(node.spec).quantized_output;

    // The target chip fuses a linear layer with its BatchNorm, Scale and ReLU.
    const Node* reader = readers_[node.tops[top]];
    if (reader == nullptr) return true;
    if (properties_of(reader->spec).fused_on_chip) return false;
    const Category next = category_of(reader->spec);
    if (node.is_linear()) return next != kBatchNorm && next != kScale;
    if (own == kBatchNorm && next == kScale) return false;
    // With no convolution before them, BatchNorm and Scale fold into the one after them.
    return next != kConvolution || follows_convolution(node, own == kBatchNorm ? 1 : 2);
  }

 private:
  // Priors, which depend on shapes alone, and lists of boxes are not activations. Nor is anything
  // that is made of only those.
  void mark_boxes(const Node& node) {
    bool of_boxes = !node.bottoms.empty() && node.params.empty();
    for (std::size_t i = 0; i < node.bottoms.size(); ++i)
      of_boxes &= node.layer->role(i) == Role::kShapeOnly || is_boxes_[node.bottoms[i]];
    for (const ValueId top : node.tops)
      is_boxes_[top] = of_boxes || graph_.padding_of(top) != nullptr;
  }

  bool follows_convolution(const Node& node, int within) const {
    if (within == 0 || node.bottoms.empty()) return false;
    const Node& producer = graph_.nodes[graph_.values[node.bottoms[0]].producer];
    const Category category = category_of(producer.spec);
    return category == Category::kConvolution ||
           follows_convolution(producer, category == Category::kSplit ? within : within - 1);
  }

  const Graph& graph_;
  std::vector<const Node*> readers_;  // the first reader of each value
  std::vector<bool> is_label_, is_boxes_;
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
