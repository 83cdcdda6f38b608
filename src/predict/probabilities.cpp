#include "predict/probabilities.hpp"

#include <algorithm>

namespace caffe {

bool holds_probabilities(const Graph& graph, ValueId id) {
  const Node& node = graph.written_producer(id);
  const auto holds = [&](ValueId bottom) { return holds_probabilities(graph, bottom); };
  switch (category_of(node.spec)) {
    case Category::kSplit:
    case Category::kReshape:
    case Category::kIndexing:
    case Category::kDropout:
    case Category::kPooling:
      return holds(node.bottoms[0]);
    case Category::kMerge:
      return std::ranges::all_of(node.bottoms, holds);
    default:
      return properties_of(node.spec).gives_probabilities;
  }
}

}  // namespace caffe
