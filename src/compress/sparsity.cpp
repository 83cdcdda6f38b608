#include "compress/sparsity.hpp"

#include <glog/logging.h>

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <set>

namespace caffe {
namespace {

constexpr double kNextToNothing = 0.02;

bool precedes_softmax(const Graph& graph, const Node& node) {
  const auto next =
      std::find_if(graph.nodes.begin() + node.index + 1, graph.nodes.end(), [](const Node& later) {
        return !later.is_inserted && category_of(later.spec) != Category::kSplit;
      });
  return next != graph.nodes.end() && properties_of(next->spec).applies_softmax;
}

void log_multiply_adds(const Executor& net) {
  const Graph& graph = net.plan().unoptimized;
  double all = 0;
  double needed = 0;
  for (const Node& node : graph.nodes) {
    const double products = node.layer->multiply_adds(graph.shapes(node.bottoms)) /
                            static_cast<double>(net.batch_size());
    const double skipped =
        node.is_linear() ? count_zeros(net.device(), node.params[0]->values()).fraction() : 0;
    all += products;
    needed += products * (1 - skipped);
  }
  LOG(INFO) << "Non-zero multiply-adds for each sample = " << std::llround(needed) << " of "
            << std::llround(all);
}

}  // namespace

std::vector<ConvWeights> conv_weights(const Graph& graph) {
  std::vector<ConvWeights> convs;
  std::set<const Parameter*> seen;
  for (const Node& node : graph.nodes) {
    if (category_of(node.spec) != Category::kConvolution ||
        !seen.insert(node.params[0].get()).second)
      continue;
    const LinearShape shape = graph.linear_shape(node);
    convs.push_back({&node, shape.outputs, shape.inputs, !precedes_softmax(graph, node)});
  }
  return convs;
}

ZeroCount count_zeros(Device& device, const Tensor& weights) {
  return {std::ranges::count(read(device, weights).values, 0.0F), weights.count()};
}

ZeroCount count_zeros(Device& device, const std::vector<ConvWeights>& convs) {
  ZeroCount total;
  for (const ConvWeights& conv : convs) {
    if (!conv.counts) continue;
    total.zeros += count_zeros(device, conv.weights()).zeros;
    total.weights += conv.weights().count();
  }
  return total;
}

void log_sparsity(const Executor& net) {
  std::vector<ConvWeights> convs = conv_weights(net.graph());
  std::erase_if(convs, [](const ConvWeights& conv) { return !conv.counts; });
  std::ranges::sort(convs, {}, [](const ConvWeights& conv) { return conv.node->spec.name; });
  LOG(INFO) << "Num Params(" << convs.size() << "), Sparsity (zero_weights/count):";
  for (const ConvWeights& conv : convs) {
    LOG(INFO) << conv.node->spec.name << "_param_0(" << std::setprecision(3)
              << count_zeros(net.device(), conv.weights()).fraction() << ")";
  }
  const ZeroCount total = count_zeros(net.device(), convs);
  LOG(INFO) << "Total Sparsity (zero_weights/count) =  (" << total.zeros << "/" << total.weights
            << ") " << std::setprecision(3) << total.fraction();
  log_multiply_adds(net);
}

void prune(std::span<float> weights, float fraction, PruningCaps caps) {
  std::vector<float> magnitudes(weights.size());
  std::ranges::transform(weights, magnitudes.begin(), [](float w) { return std::abs(w); });
  const auto count = static_cast<float>(magnitudes.size());
  // The comparison is made in float32, as caffe-jacinto's is.
  auto rank = min(static_cast<Index>(fraction * count) + 1, std::ssize(magnitudes) - 1);
  while (rank > 0 && static_cast<float>(rank) / count > fraction) --rank;
  std::ranges::nth_element(magnitudes, magnitudes.begin() + rank);
  const float threshold =
      std::min({magnitudes[rank], caps.value, caps.ratio * std::ranges::max(magnitudes)});
  std::ranges::replace_if(
      weights, [threshold](float w) { return std::abs(w) < threshold; }, 0.0F);
}

void prune_layers(const Executor& net, const Thresholds& thresholds) {
  const std::vector<ConvWeights> convs = conv_weights(net.graph());
  const ZeroCount before = count_zeros(net.device(), convs);
  std::vector<std::string> capped;
  bool has_any = false;
  for (const ConvWeights& conv : convs) {
    if (conv.is_narrow() || conv.is_depthwise()) continue;
    has_any = true;
    float fraction = conv.is_wide() ? thresholds.mid : thresholds.low;
    if (conv.inputs >= 256 && conv.outputs >= 512) fraction = thresholds.high;
    std::vector<float> weights = read(net.device(), conv.weights()).values;
    prune(weights, fraction, thresholds.caps);
    write(net.device(), weights, conv.mutable_weights());
    if (count_zeros(net.device(), conv.weights()).fraction() < fraction - 0.01)
      capped.push_back(conv.node->spec.name);
  }
  LOG_IF(WARNING, !capped.empty())
      << "-threshold_value_max and -threshold_value_maxratio keep these layers below their "
      << "fractions: " << quote_some(capped, 5) << "; 0.2 is usual for both";
  const ZeroCount pruned{count_zeros(net.device(), convs).zeros - before.zeros, before.weights};
  if (pruned.fraction() >= kNextToNothing) return;
  const char* cause =
      "the fractions are low, or reached already, for the layers that can be pruned";
  if (!capped.empty()) cause = "the two limits on their values keep the rest";
  if (!has_any) cause = "no convolution has 32 or more inputs or outputs without being depthwise";
  LOG(WARNING) << "Next to nothing was pruned: " << pruned.zeros << " of " << pruned.weights
               << " weights, because " << cause;
}

}  // namespace caffe
