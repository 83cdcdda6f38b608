#include "graph/probabilities.hpp"

#include <algorithm>

namespace caffe {

bool derives_from_probabilities(const Graph& graph, ValueId id) {
  const Node& node = graph.producer_in_prototxt(id);
  if (properties_of(node.spec).gives_probabilities) return true;
  const auto derives = [&](ValueId bottom) { return derives_from_probabilities(graph, bottom); };
  switch (category_of(node.spec)) {
    case Category::kSplit:
    case Category::kReshape:
    case Category::kIndexing:
    case Category::kActivation:
    case Category::kDropout:
    case Category::kPooling:
      return derives(node.bottoms[0]);
    case Category::kMerge:
      return std::ranges::all_of(node.bottoms, derives);
    default:
      return false;
  }
}

}  // namespace caffe
