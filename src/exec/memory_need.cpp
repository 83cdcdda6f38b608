#include "exec/memory_need.hpp"

#include <algorithm>
#include <unordered_set>

#include "core/host_limits.hpp"

namespace caffe {

void require_memory(const Graph& graph, std::optional<std::size_t> arena_bytes,
                    const Device& device) {
  std::size_t weights = 0;
  std::size_t gradients = 0;
  std::unordered_set<const Tensor*> counted;
  const auto missing = [&](const Tensor& tensor, const Parameter& of) {
    return !tensor && counted.insert(&tensor).second ? of.values().bytes() : 0;
  };
  std::size_t activations = arena_bytes.value_or(0);
  const Node* largest = nullptr;
  std::size_t max_bytes = 0;
  for (const Node& node : graph.nodes) {
    std::size_t own = 0;
    for (std::size_t i = 0; i < node.params.size(); ++i) {
      const Parameter& parameter = *node.params[i];
      weights += missing(parameter.values(), parameter);
      if (node.learns[i]) gradients += missing(parameter.gradient, parameter);
      own += parameter.values().bytes();
    }
    for (const ValueId top : node.tops) own += TensorType{graph.values[top].shape}.bytes();
    for (const ValueId top : node.tops)
      activations += arena_bytes && graph.values[top].is_input
                         ? TensorType{graph.values[top].shape}.bytes()
                         : 0;
    if (own > max_bytes) std::tie(largest, max_bytes) = std::tuple(&node, own);
  }
  const std::size_t needed = weights + gradients + activations;
  const std::size_t spare = device.free_bytes();
  if (needed <= spare) return;
  graph.location.fail(
      "out of memory: the net needs ", format_bytes(needed), " (weights ", format_bytes(weights),
      ", their gradients ", format_bytes(gradients), ", activations ", format_bytes(activations),
      "), and ", format_bytes(spare), " are free; ",
      activations > weights ? "reduce batch_size or the image size, or set -memory_limit; " : "",
      "layer ", quote(largest != nullptr ? largest->spec.name : ""), " needs the most memory",
      device.has_host_memory() ? memory_limit_advice() : "");
}

}  // namespace caffe
